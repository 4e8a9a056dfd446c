// Reading results that Stridewise, or MaxText of any era, wrote.
#pragma once

#include <filesystem>
#include <functional>
#include <optional>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace stridewise {

/// JSON as Python writes it: `NaN` and the infinities become null. Discarded if the text is not JSON.
Json parse_python_json(std::string_view text, std::string_view source);

/// A row, or bench's result object, as a row with finite numbers under today's lower-case keys, strings for
/// dimensions, and no secrets. Nothing if it is neither.
std::optional<Json> clean_row(const Json& document);

/// The file itself; for a folder its `results.jsonl`, or else all `.jsonl` files below it, in natural order.
std::vector<std::filesystem::path> result_files(const std::filesystem::path& path);

/// Visits the clean rows of a file of JSON lines, an array of rows, or bench's log. A line that is no row is
/// passed over with a warning. Throws InputError if there is no row at all.
void read_result_rows(const std::filesystem::path& file, const std::function<void(Json)>& visit);

}  // namespace stridewise
