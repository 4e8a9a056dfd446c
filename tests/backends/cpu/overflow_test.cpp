// No input can overflow an integer sum: the kernels' results equal the same sums in double precision.
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include "backends/cpu/kernels/panel.h"

namespace stridewise::cpu {
namespace {

// Blocks near the bounds: few distinct magnitudes, often all equal, at any exponent.
std::vector<float> hard_block(int least_exponent, int most_exponent) {
  const auto magnitude =
      rc::gen::weightedOneOf<int>({{4, rc::gen::just(1000)}, {1, rc::gen::inRange(0, 1001)}});
  const auto palette = *rc::gen::container<std::vector<int>>(*rc::gen::inRange(1, 5), magnitude);
  const int sign_pattern = *rc::gen::inRange(0, 4);
  const int filled = *rc::gen::element(1, 2, 3, 4, 8, 32, 32);
  const int exponent = *rc::gen::inRange(least_exponent, most_exponent);
  std::vector<float> block(kBlockColumns);
  for (int i = 0; i < filled; ++i) {
    const bool negative = sign_pattern == 3   ? *rc::gen::arbitrary<bool>()
                          : sign_pattern == 2 ? i % 2 == 0
                                              : sign_pattern == 1;
    block[i] =
        std::ldexp(static_cast<float>(*rc::gen::elementOf(palette)) / (negative ? -1000 : 1000), exponent);
  }
  return block;
}

// Rows parallel and antiparallel to the input make each sum as large as it can be.
std::vector<float> hard_weights(const std::vector<float>& input) {
  const float largest =
      std::max({*std::ranges::max_element(input), -*std::ranges::min_element(input), 1e-38F});
  std::vector<float> weights(1024);
  for (int row = 0; row < kPanelRows; ++row) {
    const std::vector<float> other = row >= 2 && row < 8 ? hard_block(-8, 8) : input;
    for (int column = 0; column < kBlockColumns; ++column) {
      const float aligned = row < 2              ? input[column] / largest
                            : input[column] == 0 ? 0
                                                 : std::copysign(1.0F, input[column]);
      weights[column * kPanelRows + row] = row >= 2 && row < 8 ? other[column]
                                           : row % 2 == 0      ? aligned
                                                               : -aligned;
    }
  }
  return weights;
}

std::vector<float> twice(const std::vector<float>& once) {
  std::vector<float> both = once;
  both.insert(both.end(), once.begin(), once.end());
  return both;
}

void check_exact(const Kernels& kernels, const PackedMatrix& matrix, const std::vector<float>& values) {
  const TestInput input(kernels, matrix, values);
  std::vector<float> out(kPanelRows);
  kernels.multiply_int8(matrix, 0, input.activations, 1, {{out.data(), kPanelRows}});
  for (int row = 0; row < kPanelRows; ++row) {
    double expected = 0;
    double size = 0;
    for (int block = 0; block < matrix.blocks; ++block) {
      double sum = 0;
      for (int column = block * kBlockColumns; column < (block + 1) * kBlockColumns; ++column)
        sum += plain::weight(matrix, row, column) * input.dequantized(column);
      expected += sum;
      size += std::abs(sum);
    }
    RC_ASSERT(std::abs(out[row] - expected) <= 1e-6 * size + 1e-9 * input.blocks[0].scale);
  }
}

RC_GTEST_PROP(IntegerSums, AreExactForQuantizedWeights, (bool search)) {
  for (int round = 0; round < 10; ++round) {
    const std::vector<float> values = hard_block(-120, 55);
    const std::vector<float> weights = hard_weights(values);
    for (const Kernels* kernels : available_kernels()) {
      for (const MatrixFormat& format : {MatrixFormat{WeightFormat::q8, false, true, true},
                                         MatrixFormat{WeightFormat::q8, false, true, true, true},
                                         MatrixFormat{WeightFormat::q8, false, false, true},
                                         MatrixFormat{WeightFormat::q4, false, false, true}}) {
        check_exact(*kernels, TestPanel(*kernels, format, weights, {.search = search}).matrix, values);
      }
      for (const bool norm_limited : {false, true}) {
        const MatrixFormat pairs = {WeightFormat::q8, false, norm_limited, true, true, 2};
        check_exact(*kernels, TestPanel(*kernels, pairs, twice(weights), {.search = search}).matrix,
                    twice(values));
      }
    }
  }
}

// A file's codes are copied as they are, and may be any bytes at all.
RC_GTEST_PROP(IntegerSums, AreExactForAnyStoredCodes, (bool four_bits)) {
  const MatrixFormat format = {four_bits ? WeightFormat::q4 : WeightFormat::q8, false, false, true};
  const auto byte = rc::gen::oneOf(rc::gen::element<uint8_t>(0, 255), rc::gen::arbitrary<uint8_t>());
  const std::vector<float> values = hard_block(-20, 20);
  TestPanel panel(*available_kernels()[0], format, std::vector<float>(1024, 1));
  const uint8_t common = *byte;
  for (size_t i = kScaleBytes; i < panel.bytes.size(); ++i) panel.bytes[i] = i % 128 < 16 ? *byte : common;
  for (const Kernels* kernels : available_kernels()) check_exact(*kernels, panel.matrix, values);
}

}  // namespace
}  // namespace stridewise::cpu
