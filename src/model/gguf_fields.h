// Typed access to the keys of a GGUF file that describe its model.
#pragma once

#include <set>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "model/gguf_file.h"
#include "model/stated_shape.h"

namespace stridewise {

/// The keys below the architecture's name. It remembers which were read, so that none passes unseen.
class GgufFields {
 public:
  GgufFields(const GgufFile& file, std::string_view architecture)
      : file_(file), prefix_(std::string(architecture) + "."), source_(file.path().string()) {}

  const std::string& source() const { return source_; }
  bool has(std::string_view key) { return file_.has(full(key)); }
  std::string text_or(std::string_view key, const char* absent) {
    return file_.text(full(key)).value_or(absent);
  }
  const std::vector<int64_t>& integers(std::string_view key) { return file_.integers(full(key)); }

  NamedSize size_or(std::string_view key, int64_t absent) {
    return {key, file_.integer(full(key)).value_or(absent)};
  }
  NamedSize size(std::string_view key) {
    require(key);
    return size_or(key, 0);
  }

  /// For a key that may list a value for each layer.
  NamedSize size_in_layer(std::string_view key, int layer, int64_t absent) {
    const std::vector<int64_t>& values = integers(key);
    return std::ssize(values) > std::max(layer, 1) ? NamedSize{key, values[layer]} : size_or(key, absent);
  }

  int positions_or(std::string_view key, int absent) {
    return checked_size(size_or(key, absent), 0, kMostPositions, source_);
  }

  /// llama.cpp writes 0 for "not set".
  float positive_or(std::string_view key, float absent) {
    const double value = file_.number(full(key)).value_or(0);
    return value == 0 ? absent : checked_positive(key, value, source_);
  }

  void require(std::string_view key) {
    if (!has(key)) throw InputError("{}: {} is missing; convert the model again", source_, full(key));
  }

  /// Refuses a key that has a value other than the one that is built.
  void expect(std::string_view key, double built) {
    const double value = file_.number(full(key)).value_or(built);
    if (value == built) return;
    throw InputError("{}: {} = {} is not supported; use a model in which it is {}", source_, full(key), value,
                     built);
  }

  void warn_of_unread() const {
    for (const std::string& key : file_.keys()) {
      if (key.starts_with(prefix_) && !read_.contains(key)) warn("{}: {} is not used", source_, key);
    }
  }

 private:
  const std::string& full(std::string_view key) { return *read_.insert(prefix_ + std::string(key)).first; }

  const GgufFile& file_;
  std::string prefix_;
  std::string source_;
  std::set<std::string> read_;
};

}  // namespace stridewise
