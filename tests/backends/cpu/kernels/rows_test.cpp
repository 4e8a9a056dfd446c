// The kernels that work on one row.
#include <bit>

#include "kernel_test.h"

namespace stridewise::cpu {
namespace {

STRIDEWISE_KERNEL_SUITE(RowKernels);

TEST_P(RowKernels, NormsMatchTheirDefinitions) {
  for (const int count : {1, 7, 32, 45}) {
    std::vector<float> x = normal(count);
    for (float& value : x) value += 3;
    const std::vector<float> weight = normal(count);
    const std::vector<float> bias = normal(count);
    std::vector<float> out(count);
    kernels->normalize(x.data(), {weight.data()}, 1e-2F, count, out.data());
    EXPECT_TRUE(all_near(out.data(), plain::normalize(widened(x), widened(weight), {}, 1e-2), 1e-5));
    kernels->normalize(x.data(), {weight.data(), bias.data()}, 1e-2F, count, out.data());
    EXPECT_TRUE(
        all_near(out.data(), plain::normalize(widened(x), widened(weight), widened(bias), 1e-2), 1e-5));
  }
}

TEST_P(RowKernels, RopeTurnsEachPair) {
  for (const int dims : {2, 10, 64, 70}) {
    const plain::Vector angles = widened(normal(dims / 2));
    std::vector<float> turns(dims);
    for (int i = 0; i < dims / 2; ++i) {
      turns[i] = static_cast<float>(std::cos(angles[i]));
      turns[dims / 2 + i] = static_cast<float>(std::sin(angles[i]));
    }
    const std::vector<float> before = normal(3 * dims);
    std::vector<float> after = before;
    kernels->rotate(after.data(), turns.data(), dims / 2, 3, dims);
    for (int first = 0; first < 3 * dims; first += dims) {
      EXPECT_TRUE(all_near(&after[first], plain::rotate(widened(&before[first], dims), angles), 1e-6));
    }
  }
}

TEST_P(RowKernels, ActivationsHoldOverTheirWholeRange) {
  std::vector<float> inputs = normal(301, 3);
  inputs.insert(inputs.end(), {0, 1e-20F, -30, 30, -200, 200, -1e6F, 1e6F});
  const std::vector<float> factors = normal(inputs.size());
  for (const Activation activation :
       {Activation::silu, Activation::gelu_tanh, Activation::gelu_erf, Activation::relu}) {
    std::vector<float> out = inputs;
    kernels->activate(activation, out.data(), factors.data(), static_cast<int>(out.size()));
    for (size_t i = 0; i < out.size(); ++i) {
      const double expected = plain::activate(activation, inputs[i]) * factors[i];
      EXPECT_NEAR(out[i], expected, 2e-6 * (1 + std::abs(expected))) << inputs[i];
    }
  }
}

TEST_P(RowKernels, SoftCapIsAScaledTanh) {
  const std::vector<float> inputs = normal(101, 100);
  for (const ScoreRule rule : {ScoreRule{0.5F, 0}, ScoreRule{0.5F, 30}, ScoreRule{0.5F, 1e8F}}) {
    std::vector<float> out = inputs;
    kernels->scale_and_cap(out.data(), rule, 101);
    for (size_t i = 0; i < out.size(); ++i) EXPECT_NEAR(out[i], plain::scale_and_cap(inputs[i], rule), 2e-5);
  }
}

TEST_P(RowKernels, HadamardIsSylvestersMatrix) {
  for (const auto& [dims, run] : {std::pair{2U, 2U}, {12U, 4U}, {64U, 64U}, {96U, 32U}}) {
    const std::vector<float> before = normal(3 * dims);
    plain::Vector expected(before.size());
    for (unsigned i = 0; i < before.size(); ++i) {
      for (unsigned j = 0; j < run; ++j) {
        expected[i] +=
            (std::popcount(i % run & j) % 2 == 0 ? 1.0 : -1.0) * before[i - i % run + j] / std::sqrt(run);
      }
    }
    std::vector<float> after = before;
    kernels->hadamard(after.data(), 3, static_cast<int>(dims));
    EXPECT_TRUE(all_near(after.data(), expected, 1e-5)) << dims;
  }
}

}  // namespace
}  // namespace stridewise::cpu
