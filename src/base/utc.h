// Times in UTC, written as `2025-01-28 17:05:00`.
#pragma once

#include <cstdint>
#include <string>

namespace stridewise {

/// From an ISO 8601 date, with or without a time and a zone; empty for any other text.
std::string utc_time_of(const std::string& text);

std::string utc_time_now();

/// Since 1970.
int64_t utc_seconds(const std::string& time);

}  // namespace stridewise
