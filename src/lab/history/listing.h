// What `history` prints.
#pragma once

#include <cstdint>
#include <string>

#include "lab/history/check.h"
#include "lab/history/queries.h"

namespace stridewise {

/// One answer, for people and for programs.
struct Listing {
  std::string text;
  Json document;
};

/// The latest `limit` runs, or all for 0.
Listing run_listing(const Database& database, const PointFilter& filter, int64_t limit);

/// Likewise for points, each with the time of every call.
Listing point_listing(const Database& database, const PointFilter& filter, int64_t limit);

Listing check_listing(const Database& database, const HistoryCheck& check, double threshold);

}  // namespace stridewise
