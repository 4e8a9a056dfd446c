#include "base/json.h"

#include <nlohmann/json.hpp>
#include <vector>

#include "base/error.h"
#include "base/files.h"

template class nlohmann::basic_json<nlohmann::ordered_map>;  // see cmake/precompiled.h

namespace stridewise {
namespace {

// Each replacement has its original's length, so an error's line and column still fit the user's file.
std::string with_json_literals(std::string_view original) {
  std::string text(original);
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    if (text[i] == '"') {
      in_string = !in_string;
    } else if (in_string) {
      if (text[i] == '\\') ++i;
    } else if (text.compare(i, 4, "True") == 0) {
      text[i] = 't';
    } else if (text.compare(i, 5, "False") == 0) {
      text[i] = 'f';
    } else if (text.compare(i, 4, "None") == 0) {
      text.replace(i, 4, "null");
    }
  }
  return text;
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
  const std::string plain = with_json_literals(original);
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

Json read_json(const std::filesystem::path& path, size_t largest) {
  return parse_json(read_text(path, largest), path.string());
}

Json try_parse_json(std::string_view text, std::string_view source) {
  return parse_strictly<Json>(text, source);
}

nlohmann::json read_sorted_json(const std::filesystem::path& path) {
  return parse_leniently<nlohmann::json>(read_text(path, kLargestListFile), path.string());
}

nlohmann::json try_parse_sorted_json(std::string_view text, std::string_view source) {
  return parse_strictly<nlohmann::json>(text, source);
}

std::string plain_text(const Json& value) {
  return value.is_string() ? value.get<std::string>() : dump_json(value);
}

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace stridewise
