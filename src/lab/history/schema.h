// The history's tables, and opening it.
#pragma once

#include <cstdint>

#include "base/files.h"
#include "lab/history/database.h"

namespace stridewise {

/// An element of `points.timings`, in the machine's little-endian bytes.
struct StoredTiming {
  uint32_t metric;  ///< in `timing_keys`
  float value;
};

/// Makes the file, its folder and its tables if need be. Throws InputError for a newer or foreign database.
Database open_history_to_write(const fs::path& path);

/// A history that does not exist reads as an empty one, and is not made.
Database open_history_to_read(const fs::path& path);

}  // namespace stridewise
