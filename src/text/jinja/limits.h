// A template comes with a model's files and its input from anyone, so both are held to limits.
#pragma once

#include <cstdint>

namespace stridewise::jinja {

inline constexpr int64_t kLargestTemplate = 1'000'000;
inline constexpr int64_t kLargestValue = 64'000'000;  ///< in bytes; an item of a list counts as 32
inline constexpr int kDeepestValue = 100;
inline constexpr int kDeepestSyntax = 300;  ///< brackets, blocks and the links of a chain such as a + b + c
inline constexpr int kDeepestCall = 700;    ///< expressions and blocks under way at once
inline constexpr int64_t kMostSteps = 10'000'000;
inline constexpr int64_t kBytesPerStep = 100;

/// Starts this thread's count of work anew.
void reset_work();

/// Counts work, and throws InputError past `kMostSteps`.
void spend_bytes(int64_t bytes);
inline void spend_steps(int64_t steps) { spend_bytes(steps * kBytesPerStep); }

/// Counts one step, and one level of `kDeepestCall` for as long as it lives.
class NestedStep {
 public:
  NestedStep();
  ~NestedStep();
  NestedStep(const NestedStep&) = delete;
  NestedStep& operator=(const NestedStep&) = delete;
};

/// Throws InputError past `kLargestValue`. Call it before building something of that size.
void require_size(double bytes);

}  // namespace stridewise::jinja
