#include <limits>

#include "kernel_test.h"
#include "panel.h"

namespace stridewise::cpu {
namespace {

STRIDEWISE_KERNEL_SUITE(MatrixKernels);

std::vector<MatrixFormat> all_formats() {
  std::vector<MatrixFormat> formats = {{WeightFormat::f32},
                                       {WeightFormat::f16},
                                       {WeightFormat::bf16},
                                       {WeightFormat::q8, false, true, true},
                                       {WeightFormat::q8, false, false, true, true, 2},
                                       {WeightFormat::q8, false, true, true, true, 2}};
  for (const WeightFormat type : {WeightFormat::q8, WeightFormat::q4}) {
    for (const bool offsets : {false, true}) {
      formats.push_back({type, offsets});
      if (type == WeightFormat::q4 || !offsets) formats.push_back({type, offsets, false, true});
    }
  }
  return formats;
}

double rms_error(const TestPanel& panel, const std::vector<float>& weights) {
  double squares = 0;
  for (int i = 0; i < std::ssize(weights); ++i)
    squares += std::pow(plain::weight(panel.matrix, i % 32, i / 32) - weights[i], 2);
  return std::sqrt(squares / static_cast<double>(weights.size()));
}

TEST_P(MatrixKernels, PackingLosesNoMoreThanItsStep) {
  const std::vector<float> weights = normal(8 * 1024);
  // Uniform rounding errs by step / sqrt(12), and the largest of 32 normal values is about 2.4.
  const double step_error = 2.4 / std::sqrt(12.0);
  EXPECT_EQ(rms_error({*kernels, {WeightFormat::f32}, weights}, weights), 0);
  EXPECT_LT(rms_error({*kernels, {WeightFormat::f16}, weights}, weights), 0x1p-12);
  EXPECT_LT(rms_error({*kernels, {WeightFormat::bf16}, weights}, weights), 0x1p-9);
  EXPECT_LT(rms_error({*kernels, {WeightFormat::q8}, weights}, weights), step_error / 127);
  EXPECT_LT(rms_error({*kernels, {WeightFormat::q8, false, true}, weights}, weights),
            1.45 * step_error / 127);
  EXPECT_LT(rms_error({*kernels, {WeightFormat::q4}, weights}, weights), step_error / 8);
  for (const WeightFormat type : {WeightFormat::q8, WeightFormat::q4}) {
    EXPECT_LT(rms_error({*kernels, {type}, weights}, weights),
              rms_error({*kernels, {type}, weights, {.search = false}}, weights));
  }
}

TEST_P(MatrixKernels, PackingKeepsZerosAndRefusesWhatItCannotHold) {
  std::vector<float> weights(2048);
  for (const MatrixFormat& format : all_formats()) {
    weights[77] = 0;
    EXPECT_EQ(rms_error({*kernels, format, weights}, weights), 0);
    weights[77] = std::numeric_limits<float>::quiet_NaN();
    EXPECT_FALSE(TestPanel(*kernels, format, weights).packed);
    weights[77] = 1e5F;
    EXPECT_EQ(TestPanel(*kernels, format, weights).packed,
              format.type == WeightFormat::f32 || format.type == WeightFormat::bf16);
  }
}

TEST_P(MatrixKernels, ActivationsRoundToTheNearestCode) {
  const std::vector<float> values = normal(320);
  const TestInput input(*kernels, {.format = {WeightFormat::q4}, .blocks = 10}, values);
  EXPECT_EQ(input.floats, values);
  for (size_t i = 0; i < values.size(); ++i)
    EXPECT_NEAR(input.dequantized(i), values[i], 0.5001 * input.blocks[i / 32].scale);
  for (const ActivationBlock& block : input.blocks) {
    EXPECT_EQ(std::max(+*std::ranges::max_element(block.codes), -*std::ranges::min_element(block.codes)),
              127);
  }
}

TEST_P(MatrixKernels, RotationKeepsTheProductAndTamesAnOutlier) {
  constexpr int kColumns = 8 * 32;
  std::vector<float> weights = normal(kColumns * 32);
  std::vector<float> values = normal(kColumns);
  for (int column = 5; column < kColumns; column += 64) values[column] = 100;
  plain::Vector expected(32);
  for (int i = 0; i < kColumns * 32; ++i) expected[i % 32] += double{weights[i]} * values[i / 32];
  for (const auto& [norm_limited, bodies] : {std::pair{false, 1}, {true, 1}, {false, 2}, {true, 2}}) {
    const TestPanel panel(*kernels, {WeightFormat::q8, false, norm_limited, true, /*rotated=*/true, bodies},
                          weights);
    const TestInput input(*kernels, panel.matrix, values);
    EXPECT_LT(input.blocks[0].scale, 100.0 / 127 / 1.5);
    std::vector<float> out(32);
    kernels->product_for(panel.matrix.format)(panel.matrix, 0, input.activations, 1, {{out.data(), 32}});
    EXPECT_TRUE(all_near(out.data(), expected, 8));  // the products are about 200
  }
}

TEST_P(MatrixKernels, EveryFormatAndTileMatchesThePlainProduct) {
  constexpr int kColumns = 6 * 32;
  constexpr int kStride = 40;
  for (const MatrixFormat& format : all_formats()) {
    TestPanel panel(*kernels, format, normal(kColumns * 32));
    for (int i = 0; format.has_offsets && i < kColumns; ++i) {
      const uint16_t offset = float_to_f16(normal(1)[0]);
      std::memcpy(&panel.bytes[i / 32 * format.block_bytes() + kScaleBytes + i % 32 * 2], &offset, 2);
    }
    for (const int tokens : {1, 2, 3, 4, 5, 6, 7, 8, 19}) {
      const bool accumulate = tokens % 2 == static_cast<int>(format.integer);
      const TestInput input(*kernels, panel.matrix, normal(tokens * kColumns));
      std::vector<float> out = normal(tokens * kStride);
      plain::Vector expected = widened(out);
      for (int token = 0; token < tokens; ++token) {
        for (int row = 0; row < 32; ++row) {
          double& sum = expected[token * kStride + row];
          if (!accumulate) sum = 0;
          for (int column = 0; column < kColumns; ++column) {
            const int index = token * kColumns + column;
            sum += plain::weight(panel.matrix, row, column) *
                   (format.integer ? input.dequantized(index) : input.floats[index]);
          }
        }
      }
      kernels->product_for(panel.matrix.format)(panel.matrix, 0, input.activations, tokens,
                                                {{out.data(), kStride}, accumulate});
      ASSERT_TRUE(all_near(out.data(), expected, 1e-4))
          << bits_of(format.type) << " bits, " << tokens << " tokens";
    }
  }
}

TEST_P(MatrixKernels, ATokenHasTheSameBitsInAnyCompany) {
  constexpr int kBlocks = 38;  // more than one slice
  constexpr int kColumns = kBlocks * 32;
  constexpr int kTokens = 7;
  constexpr int kStride = 80;
  constexpr int kSecond = 40;
  for (const MatrixFormat& format : all_formats()) {
    const TestPanel both(*kernels, format, normal(2 * kColumns * 32));
    const PackedMatrix matrix = {format, both.matrix.data, 2, kBlocks};
    const TestInput input(*kernels, matrix, normal(kTokens * kColumns));
    std::vector<float> alone = normal(kTokens * kStride);
    std::vector<float> together = alone;
    std::vector<float> as_a_pair = alone;
    const auto multiply = kernels->product_for(format);
    multiply(matrix, 0, input.activations, kTokens, {{as_a_pair.data(), kStride}, true, 2, kSecond});
    for (int panel = 0; panel < 2; ++panel) {
      multiply(matrix, panel, input.activations, kTokens, {{&together[panel * kSecond], kStride}, true});
      for (int token = 0; token < kTokens; ++token)
        multiply(matrix, panel, input.activations.from_token(token), 1,
                 {{&alone[token * kStride + panel * kSecond]}, true});
    }
    ASSERT_EQ(together, alone) << bits_of(format.type) << " bits";
    ASSERT_EQ(as_a_pair, alone) << bits_of(format.type) << " bits";
  }
}

}  // namespace
}  // namespace stridewise::cpu
