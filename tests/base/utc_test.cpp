#include "base/utc.h"

#include <gmock/gmock.h>

namespace stridewise::testing {
namespace {

TEST(Dates, EverySpellingOfOneMomentGivesThatMoment) {
  for (const char* text :
       {"2025-03-15T10:15:00Z", "20250315.101500", "2025_03_15_10_15_00", "2025-03-15 02:15:00 PST",
        "Sat Mar 15 03:15:00 PDT 2025", "Sat Mar 15 10:15:00 AM UTC 2025", "Sat 15 Mar 2025 10:15:00 AM UTC",
        "Sat, 15 Mar 2025 10:15:00 GMT", "2025-03-15 12:15 CEST", "3/15/25 10:15", "15-Mar-25 10:15",
        "1742033700", "1742033700000000000"})
    EXPECT_EQ(utc_time_of(text), "2025-03-15 10:15:00") << text;
  for (const char* text : {"2025-02-30", "12.5", "2025-03-15 noon"}) EXPECT_EQ(utc_time_of(text), "") << text;
}

}  // namespace
}  // namespace stridewise::testing
