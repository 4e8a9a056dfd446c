#include "lab/measure/statistics.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <numeric>
#include <tuple>

#include "base/numbers.h"
#include "lab/measure/turns.h"

namespace stridewise {
namespace {

// The ranks are those of the published tables of 95% confidence limits for a median.
TEST(MedianInterval, UsesTheTabulatedOrderStatistics) {
  for (const auto& [count, low, high] :
       {std::tuple{1, 1, 1}, {5, 1, 5}, {6, 1, 6}, {10, 2, 9}, {20, 6, 15}, {100, 40, 61}}) {
    std::vector<double> values(count);
    std::iota(values.rbegin(), values.rend(), 1);
    const Interval interval = median_interval(values);
    EXPECT_EQ(interval.value, (count + 1) / 2.0);
    EXPECT_EQ(interval.low, low) << count;
    EXPECT_EQ(interval.high, high) << count;
  }
}

TEST(MedianInterval, FollowsTheNormalApproximationForManyValues) {
  std::vector<double> values(10'000);
  std::iota(values.begin(), values.end(), 1);
  EXPECT_NEAR(median_interval(values).low, 5000 - 1.96 * 50, 1);
}

TEST(Noise, OneStallIsNotNoiseButAWideSpreadIs) {
  EXPECT_FALSE(is_noisy(Samples{10, 10.1, 9.9, 10, 80, 10, 10.2, 10, 9.8, 10}));
  EXPECT_TRUE(is_noisy(Samples{10, 13, 8, 12, 9, 14, 10, 8, 11, 13}));
  EXPECT_TRUE(is_noisy(Samples{10}));
}

struct TurnTaking : ::testing::Test {
  Contender contender(char name, const std::function<double()>& seconds, double tokens = 1) {
    return {[this, name, seconds] {
              order += name;
              const double taken = seconds();
              now += taken;
              return taken;
            },
            tokens};
  }
  double now = 0;
  Clock clock = [this] { return now; };
  std::string order;
};

TEST_F(TurnTaking, GoesABBAAndComparesTokensASecond) {
  const Turns turns = time_in_turns(contender(
                                        'p', [] { return 0.04; }, 4),
                                    contender('a', [] { return 0.02; }), {.least_samples = 6}, clock);
  EXPECT_EQ(order, "paappaappaap");
  EXPECT_DOUBLE_EQ(speedup_interval(turns.ratios).value, 2);
}

TEST_F(TurnTaking, LeavesOutAShortCallThatFindsColdCaches) {
  const auto cold_after_switch = [this] {
    return order.size() > 2 && order.back() != order[order.size() - 2] ? 0.003 : 0.001;
  };
  const Turns turns =
      time_in_turns(contender('p', cold_after_switch), contender('a', cold_after_switch), {}, clock);
  EXPECT_EQ(std::ranges::max(turns.point), 0.001);
  EXPECT_EQ(std::ranges::max(turns.anchor), 0.001);
}

TEST_F(TurnTaking, TakesMoreRoundsUnderNoiseButStopsInTime) {
  uint64_t counter = 0;
  const auto noisy = [&] { return 0.02 + 1e-5 * static_cast<double>(mix_bits(counter++) % 1000); };
  const Turns turns = time_in_turns(contender('p', noisy), contender('a', noisy), {.seconds = 2}, clock);
  EXPECT_GT(turns.ratios.size(), 30);
  EXPECT_LT(now, 2.1);
}

TEST_F(TurnTaking, BlocksSwitchSeldom) {
  const auto steady = [] { return 0.02; };
  time_in_turns(contender('p', steady), contender('a', steady), {.least_samples = 8, .in_blocks = true},
                clock);
  EXPECT_EQ(order, "ppaaaappppaaaapp");
}

TEST_F(TurnTaking, OneUnluckyAllocationMakesNoWinner) {
  int allocation = 0;
  const Turns turns = time_in_turns(contender('p', [] { return 0.001; }),
                                    contender('a', [&] { return allocation == 0 ? 0.0012 : 0.001; }),
                                    {.allocate_anew = [&] { ++allocation; }}, clock);
  EXPECT_DOUBLE_EQ(speedup_interval(turns.ratios).value, 1);
}

}  // namespace
}  // namespace stridewise
