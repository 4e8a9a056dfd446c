// The fixture of the kernel tests, which run once for each instruction set that the processor has.
#pragma once

#include <gtest/gtest.h>

#include <random>
#include <string>

#include "emulator.h"
#include "plain.h"

namespace stridewise::cpu {

class KernelTest : public ::testing::TestWithParam<std::string> {
 protected:
  void SetUp() override {
    for (const auto& [candidate, runs_here] : built_kernels()) {
      if (candidate->isa == GetParam() && (runs_here || emulate(GetParam()))) kernels = candidate;
    }
    if (kernels == nullptr) GTEST_SKIP() << "this processor lacks " << GetParam();
  }

  std::vector<float> normal(size_t count, float size = 1) {
    std::normal_distribution<float> distribution(0, size);
    std::vector<float> values(count);
    for (float& value : values) value = distribution(random);
    return values;
  }

  const Kernels* kernels = nullptr;
  std::mt19937 random{7};  // NOLINT(cert-msc51-cpp): the tests must repeat
};

inline plain::Vector widened(const float* values, size_t count) { return {values, values + count}; }
inline plain::Vector widened(const std::vector<float>& values) {
  return widened(values.data(), values.size());
}

inline ::testing::AssertionResult all_near(const float* actual, const plain::Vector& expected,
                                           double tolerance) {
  for (size_t i = 0; i < expected.size(); ++i) {
    if (!(std::abs(actual[i] - expected[i]) <= tolerance)) {
      return ::testing::AssertionFailure()
             << "element " << i << " is " << actual[i] << ", not " << expected[i];
    }
  }
  return ::testing::AssertionSuccess();
}

#if defined(__aarch64__)
#define STRIDEWISE_BUILT_ISAS "i8mm", "neon", "portable"
#else
#define STRIDEWISE_BUILT_ISAS "avx512", "avx512bw", "avxvnni", "avx2", "portable"
#endif

// NOLINTBEGIN(bugprone-macro-parentheses): the argument is a name to declare
#define STRIDEWISE_KERNEL_SUITE(Suite)                                          \
  using Suite = KernelTest;                                                     \
  INSTANTIATE_TEST_SUITE_P(On, Suite, ::testing::Values(STRIDEWISE_BUILT_ISAS), \
                           [](const auto& isa) { return isa.param; })
// NOLINTEND(bugprone-macro-parentheses)

}  // namespace stridewise::cpu
