#include "config/yaml_limits.h"

#include <yaml-cpp/eventhandler.h>
#include <yaml-cpp/yaml.h>

#include <algorithm>
#include <map>
#include <sstream>
#include <vector>

#include "base/error.h"

namespace stridewise {
namespace {

constexpr size_t kDeepestYaml = 32;
constexpr size_t kMostYamlValues = 100'000;
constexpr size_t kMostYamlKeys = 5'000;  // in one map
constexpr size_t kMostYamlBytes = 16'000'000;

// A value with every alias in it written out.
struct Extent {
  size_t values = 1;
  size_t bytes = 0;
  size_t depth = 0;
};

class YamlChecker final : public YAML::EventHandler {
 public:
  explicit YamlChecker(std::string_view source) : source_(source) {}

  void OnDocumentStart(const YAML::Mark& /*mark*/) override { ++documents_; }
  void OnDocumentEnd() override {}
  void OnNull(const YAML::Mark& /*mark*/, YAML::anchor_t anchor) override { add({}, anchor); }

  void OnAlias(const YAML::Mark& mark, YAML::anchor_t anchor) override {
    const auto closed = anchored_.find(anchor);
    if (closed == anchored_.end())
      throw InputError("{}: the value around line {} contains itself; remove that alias", source_,
                       mark.line + 1);
    add(closed->second, YAML::NullAnchor);
  }

  void OnScalar(const YAML::Mark& mark, const std::string& /*tag*/, YAML::anchor_t anchor,
                const std::string& value) override {
    if (documents_ > 1) {
      throw InputError("{}: line {} is in a second YAML document, which would not be read; make them one",
                       source_, mark.line + 1);
    }
    add({.bytes = value.size()}, anchor);
  }

  void OnSequenceStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t anchor,
                       YAML::EmitterStyle::value /*style*/) override {
    open({.anchor = anchor});
  }

  void OnMapStart(const YAML::Mark& /*mark*/, const std::string& /*tag*/, YAML::anchor_t anchor,
                  YAML::EmitterStyle::value /*style*/) override {
    open({.anchor = anchor, .is_map = true});
  }

  void OnSequenceEnd() override { close(); }
  void OnMapEnd() override { close(); }

 private:
  struct Container {
    YAML::anchor_t anchor = YAML::NullAnchor;
    bool is_map = false;
    size_t items = 0;  // a map's keys and values both count
    Extent extent{.depth = 1};
  };

  void open(const Container& container) {
    open_.push_back(container);
    require_within(open_.size(), kDeepestYaml, "levels of nesting");
  }

  void close() {
    const Container closed = open_.back();
    open_.pop_back();
    add(closed.extent, closed.anchor);
  }

  void add(Extent extent, YAML::anchor_t anchor) {
    if (anchor != YAML::NullAnchor) anchored_[anchor] = extent;
    if (open_.empty()) return;
    Container& parent = open_.back();
    Extent& whole = parent.extent;
    whole = {whole.values + extent.values, whole.bytes + extent.bytes,
             std::max(whole.depth, extent.depth + 1)};
    require_within(whole.depth, kDeepestYaml, "levels of nesting");
    require_within(whole.values, kMostYamlValues, "values");
    require_within(whole.bytes, kMostYamlBytes, "bytes");
    if (parent.is_map) require_within(++parent.items / 2, kMostYamlKeys, "keys in one map");
  }

  void require_within(size_t count, size_t most, std::string_view what) const {
    if (count <= most) return;
    throw InputError(
        "{} has more than {} {} once its aliases are written out, the limit for YAML; shorten it", source_,
        most, what);
  }

  std::string_view source_;
  std::vector<Container> open_;
  std::map<YAML::anchor_t, Extent> anchored_;
  int documents_ = 0;
};

}  // namespace

void check_yaml_limits(const std::string& text, std::string_view source) {
  // Not until the end: yaml-cpp finds empty documents without end after a stray comma.
  constexpr int kDocumentsRead = 4;
  std::istringstream stream(text);
  YAML::Parser parser(stream);
  YamlChecker checker(source);
  for (int read = 0; read < kDocumentsRead && parser.HandleNextDocument(checker);) ++read;
}

}  // namespace stridewise
