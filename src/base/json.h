// JSON documents. This header only declares the type: include <nlohmann/json.hpp> where values are used.
//
// Every reader here refuses, with an InputError that names `source`, a text past the limits on depth and
// counts.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <string>
#include <string_view>

#include "base/files.h"

namespace stridewise {

/// Keeps keys in the order given, as MaxText's files do. Finding a key takes linear time.
using Json = nlohmann::ordered_json;

inline constexpr size_t kLargestJsonFile = 128'000'000;
inline constexpr size_t kLargestJsonSettings = 4'000'000;  ///< for a file that holds settings, not data
inline constexpr size_t kDeepestJson = 64;  ///< values are copied, compared and printed recursively
inline constexpr size_t kMostJsonValues = 8'000'000;
inline constexpr size_t kMostJsonKeys = 10'000;  ///< in one object of a `Json`

/// Python's `True`, `False` and `None` are read as JSON's words, NaN and the infinities as strings, and
/// comments are passed over.
Json parse_json(std::string_view text, std::string_view source);
Json read_json(const fs::path& path, size_t largest = kLargestJsonFile);

/// Strict JSON. Anything else gives a value that `is_discarded`.
Json try_parse_json(std::string_view text, std::string_view source);

/// Likewise, but NaN and the infinities that Python's `json.dumps` writes become null.
Json parse_python_json(std::string_view text, std::string_view source);

/// For objects with a key for each tensor or token, which are sorted and so may have any number.
nlohmann::json read_sorted_json(const fs::path& path);
nlohmann::json try_parse_sorted_json(std::string_view text, std::string_view source);

/// Null if it is absent, or `object` is no object.
const Json& field_of(const Json& object, std::string_view name);

/// A string as it is, and any other value as JSON.
std::string plain_text(const Json& value);

/// One line, or indented. Bytes that are not UTF-8 become U+FFFD.
std::string dump_json(const Json& value, int indent = -1);

}  // namespace stridewise
