#include "base/json.h"

#include <array>
#include <nlohmann/json.hpp>
#include <span>
#include <vector>

#include "base/error.h"

template class nlohmann::basic_json<nlohmann::ordered_map>;  // see cmake/precompiled.h

namespace stridewise {
namespace {

using Respelling = std::pair<std::string_view, std::string_view>;  // Python's word, then JSON's

// Each pair is of one length, so an error's line and column still fit the user's file.
// What is not finite becomes a value that no reader takes, and not null, which would stand for a default.
constexpr std::array<Respelling, 6> kLiterals = {{{"True", "true"},
                                                  {"False", "false"},
                                                  {"None", "null"},
                                                  {"NaN", R"("?")"},
                                                  {"Infinity", R"("inf"   )"},
                                                  {"-Infinity", R"("-inf"   )"}}};
constexpr std::array<Respelling, 4> kNonFinite = {
    {{"NaN", "null"}, {"-NaN", "null"}, {"Infinity", "null"}, {"-Infinity", "null"}}};

// Replaces the words wherever they stand outside strings.
std::string respelled(std::string_view text, std::span<const Respelling> words) {
  std::string result;
  size_t copied = 0;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const char c = text[i];
    if (c == '"') in_string = !in_string;
    if (in_string && c == '\\') ++i;
    if (in_string || i < copied || (c != '-' && (c < 'A' || c > 'Z'))) continue;
    for (const auto& [python, json] : words) {
      if (!text.substr(i).starts_with(python)) continue;
      result.append(text.substr(copied, i - copied)).append(json);
      copied = i + python.size();
    }
  }
  result += text.substr(copied);
  return result;
}

// Reads a text once without keeping anything, so that one past a limit costs no memory.
class JsonChecker final : public Json::json_sax_t {
 public:
  JsonChecker(std::string_view source, size_t most_keys) : source_(source), most_keys_(most_keys) {}

  /// Why the text is not JSON; empty if it is.
  std::string syntax_fault(std::string_view text, bool with_comments) {
    Json::sax_parse(text, this, Json::input_format_t::json, /*strict=*/true, with_comments);
    return fault_;
  }

  bool null() override { return count_value(); }
  bool boolean(bool /*value*/) override { return count_value(); }
  bool number_integer(int64_t /*value*/) override { return count_value(); }
  bool number_unsigned(uint64_t /*value*/) override { return count_value(); }
  bool number_float(double /*value*/, const std::string& /*text*/) override { return count_value(); }
  bool string(std::string& /*value*/) override { return count_value(); }
  bool binary(binary_t& /*value*/) override { return count_value(); }
  bool start_array(size_t size) override { return start_object(size); }
  bool end_array() override { return end_object(); }

  bool start_object(size_t /*size*/) override {
    keys_.push_back(0);
    require_within(keys_.size(), kDeepestJson, "levels of nesting");
    return count_value();
  }

  bool key(std::string& /*name*/) override {
    // Each key of an ordered object is compared with all before it.
    constexpr size_t kMostComparisons = 500'000'000;
    if (most_keys_ == kMostJsonKeys) comparisons_ += keys_.back();
    require_within(comparisons_, kMostComparisons, "pairs of keys within objects");
    return require_within(++keys_.back(), most_keys_, "keys in one object");
  }

  bool end_object() override {
    keys_.pop_back();
    return true;
  }

  bool parse_error(size_t /*position*/, const std::string& /*token*/, const Json::exception& error) override {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    fault_ = message.substr(message.find("] ") + 2, 200);
    return false;
  }

 private:
  bool count_value() { return require_within(++values_, kMostJsonValues, "values"); }

  bool require_within(size_t count, size_t most, std::string_view what) const {
    if (count <= most) return true;
    throw InputError("{} has more than {} {}, the limit for JSON; check that it is the right file", source_,
                     most, what);
  }

  std::string_view source_;
  size_t most_keys_;
  std::vector<size_t> keys_;  // so far, of each container that is open
  size_t values_ = 0;
  size_t comparisons_ = 0;
  std::string fault_;
};

constexpr size_t kLargestListFile = 32'000'000;

template <typename Document>
constexpr size_t kMostKeysOf = std::is_same_v<Document, Json> ? kMostJsonKeys : kMostJsonValues;

template <typename Document>
Document parse_leniently(std::string_view original, std::string_view source) {
  const std::string plain = respelled(original, kLiterals);
  const std::string_view text = plain;
  const std::string fault = JsonChecker(source, kMostKeysOf<Document>).syntax_fault(text, true);
  if (!fault.empty()) throw InputError("{} is not valid JSON: {}", source, fault);
  return Document::parse(text, nullptr, /*allow_exceptions=*/true, /*ignore_comments=*/true);
}

template <typename Document>
Document parse_strictly(std::string_view text, std::string_view source) {
  const bool is_json = JsonChecker(source, kMostKeysOf<Document>).syntax_fault(text, false).empty();
  return is_json ? Document::parse(text) : Document(Document::value_t::discarded);
}

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  return parse_leniently<Json>(text, source);
}

Json read_json(const fs::path& path, size_t largest) {
  return parse_json(read_text(path, largest), path.string());
}

Json try_parse_json(std::string_view text, std::string_view source) {
  return parse_strictly<Json>(text, source);
}

Json parse_python_json(std::string_view text, std::string_view source) {
  Json document = try_parse_json(text, source);
  // Most texts are strict, and are spared the copy.
  if (document.is_discarded()) return try_parse_json(respelled(text, kNonFinite), source);
  return document;
}

nlohmann::json read_sorted_json(const fs::path& path) {
  return parse_leniently<nlohmann::json>(read_text(path, kLargestListFile), path.string());
}

nlohmann::json try_parse_sorted_json(std::string_view text, std::string_view source) {
  return parse_strictly<nlohmann::json>(text, source);
}

const Json& field_of(const Json& object, std::string_view name) {
  static const Json null;
  const auto found = object.find(std::string(name));
  return found == object.end() ? null : *found;
}

std::string plain_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace stridewise
