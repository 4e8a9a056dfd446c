// Reading results that Stridewise, or MaxText of any era, wrote.
#pragma once

#include <functional>
#include <vector>

#include "base/files.h"
#include "lab/rows/row.h"

namespace stridewise {

/// The file itself; for a folder its `results.jsonl`, or else all `.jsonl` files below it, in natural order.
std::vector<fs::path> result_files(const fs::path& path);

/// Visits the clean rows of a file of JSON lines, an array of rows, or bench's log. A line that is no row is
/// passed over with a warning. Throws InputError if there is no row at all.
void read_result_rows(const fs::path& file, const std::function<void(Row)>& visit);

}  // namespace stridewise
