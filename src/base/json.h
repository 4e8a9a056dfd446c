// JSON documents. This header only declares the type: include <nlohmann/json.hpp> where values are used.
#pragma once

#include <filesystem>
#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

namespace stridewise {

/// Keeps keys in the order given, as MaxText's files do. Finding a key takes linear time.
using Json = nlohmann::ordered_json;

/// `source` names the text in errors. Python's `True`, `False` and `None` are read as JSON's words.
Json parse_json(std::string_view text, std::string_view source);

Json read_json(const std::filesystem::path& path);

/// One line, or indented. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace stridewise
