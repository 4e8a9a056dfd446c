#include <gmock/gmock.h>

#include <cmath>

#include "base/numbers.h"
#include "base/text.h"

namespace stridewise {
namespace {

TEST(Text, SplitTrimsAndKeepsEmptyPieces) {
  EXPECT_THAT(split(":a : b\r\n:", ':'), ::testing::ElementsAre("", "a", "b", ""));
  EXPECT_THAT(split("", ':'), ::testing::ElementsAre(""));
  EXPECT_EQ(join(split("a,b", ','), " + "), "a + b");
  EXPECT_EQ(to_lower("TrÜe"), "trÜe");
}

TEST(Text, NearestCountsEdits) {
  EXPECT_EQ(nearest("kitten", split("sitting,mitten,kit", ',')), "mitten");
  EXPECT_EQ(nearest("kitten", {}), "");
}

TEST(Text, BytesAreInPowersOfAThousand) {
  EXPECT_EQ(bytes_text(16'060'522'496), "16.06 GB");
  EXPECT_EQ(bytes_text(143e6), "143.0 MB");
}

TEST(Numbers, SizesRoundUpAndSaturate) {
  EXPECT_EQ(ceil_div(33, 16), 3);
  EXPECT_EQ(round_up(32, 16), 32);
  EXPECT_EQ(saturating_product({3, 5, 7}), 105);
  EXPECT_EQ(saturating_product({1 << 30, 1 << 30, 1 << 30}), int64_t{1} << 58);
}

TEST(Numbers, MixedBitsAreSplitMix64s) { EXPECT_EQ(mix_bits(0), 0xE220A8397B1DCDAF); }

TEST(Numbers, EveryFiniteHalfFollowsTheStandardsFormula) {
  for (uint16_t bits = 0; bits < 0x7C00; ++bits) {
    const int exponent = bits >> 10;
    const auto fraction = static_cast<float>(bits & 1023);
    const float value =
        exponent == 0 ? std::ldexp(fraction, -24) : std::ldexp(1024 + fraction, exponent - 25);
    ASSERT_EQ(f16_to_float(bits), value);
    ASSERT_EQ(float_to_f16(-value), bits | 0x8000);
  }
}

TEST(Numbers, TiesRoundToEven) {
  for (uint16_t bits = 0; bits < 0x7BFF; ++bits) {
    const int even = bits + (bits & 1);
    ASSERT_EQ(float_to_f16((f16_to_float(bits) + f16_to_float(bits + 1)) / 2), even);
    ASSERT_EQ(float_to_bf16((bf16_to_float(bits) + bf16_to_float(bits + 1)) / 2), even);
  }
}

TEST(Numbers, OverflowAndNanSurvive) {
  EXPECT_EQ(f16_to_float(float_to_f16(65519)), kLargestF16);
  EXPECT_TRUE(std::isinf(f16_to_float(float_to_f16(65520))));
  EXPECT_TRUE(std::isnan(f16_to_float(float_to_f16(std::nanf("")))));
  EXPECT_TRUE(std::isnan(bf16_to_float(float_to_bf16(std::bit_cast<float>(0x7F800001)))));
}

}  // namespace
}  // namespace stridewise
