// Times in UTC, written as `2025-01-28 17:05:00`.
#pragma once

#include <cstdint>
#include <string>

namespace stridewise {

/// How to read 01/02/2025.
enum class DateOrder { unknown, day_first, month_first };

/// From a date in any usual spelling, with or without a time and a zone, or from seconds or milliseconds
/// since 1970. Empty for any other text. Throws InputError for one that can be read as two dates.
std::string utc_time_of(const std::string& typed, DateOrder order = DateOrder::unknown);

std::string utc_time_now();

/// Since 1970.
int64_t utc_seconds(const std::string& time);

}  // namespace stridewise
