#include "base/json.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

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

}  // namespace

Json parse_json(std::string_view text, std::string_view source) {
  try {
    return Json::parse(with_json_literals(text), nullptr, /*allow_exceptions=*/true,
                       /*ignore_comments=*/true);
  } catch (const Json::exception& error) {
    const std::string_view message = error.what();  // "[json.exception.parse_error.101] parse error at ..."
    throw InputError("{} is not valid JSON: {}", source, message.substr(message.find("] ") + 2, 200));
  }
}

Json read_json(const std::filesystem::path& path) { return parse_json(read_text(path), path.string()); }

std::string dump_json(const Json& value, int indent) {
  return value.dump(indent, ' ', /*ensure_ascii=*/false, Json::error_handler_t::replace);
}

}  // namespace stridewise
