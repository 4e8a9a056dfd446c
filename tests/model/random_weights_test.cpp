#include "model/random_weights.h"

#include <algorithm>
#include <cmath>

#include "base/numbers.h"
#include "helpers.h"

namespace stridewise::testing {
namespace {

constexpr int kOddWidth = 203;

std::vector<float> random_rows(const TensorId& id, int first, int count, uint64_t seed = 0) {
  const Architecture model = {.width = kOddWidth, .layers = {2, {.mlp_width = 100}}};
  std::vector<float> values(static_cast<size_t>(count) * kOddWidth);
  random_weights(model, ElementType::bf16, seed)->read_rows(id, first, count, values.data());
  return values;
}

TEST(RandomWeights, DependOnSeedAndPlaceButNotOnHowRowsAreRequested) {
  const std::vector<float> all = random_rows({Role::up}, 0, 10);
  EXPECT_TRUE(
      std::ranges::equal(random_rows({Role::up}, 7, 3), std::span(all).subspan(size_t{7} * kOddWidth)));
  EXPECT_NE(random_rows({Role::up}, 0, 10, 1), all);
  EXPECT_NE(random_rows({Role::gate}, 0, 10), all);
  EXPECT_NE(random_rows({Role::up, 1}, 0, 10), all);
}

TEST(RandomWeights, AreScaledByFanInAndExactInBoth16BitTypes) {
  const auto is_exact = [](float value) {
    return bf16_to_float(float_to_bf16(value)) == value && f16_to_float(float_to_f16(value)) == value;
  };
  const std::vector<float> matrix = random_rows({Role::up}, 0, 100);
  float sum = 0;
  float squares = 0;
  for (const float value : matrix) {
    sum += value;
    squares += value * value;
  }
  EXPECT_NEAR(sum / 100, 0, 0.5);
  EXPECT_NEAR(std::log2(squares / 100), 0, 1.05);
  EXPECT_TRUE(std::ranges::all_of(matrix, is_exact));

  const std::vector<float> norm = random_rows({Role::mlp_norm}, 0, 1);
  EXPECT_THAT(norm, ::testing::Each(FloatNear(1, 0.13F)));
  EXPECT_TRUE(std::ranges::all_of(norm, is_exact));
}

}  // namespace
}  // namespace stridewise::testing
