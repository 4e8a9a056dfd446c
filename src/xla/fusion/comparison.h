// Running compiled attention on a device, against the unfused form in float32.
#pragma once

#include <array>
#include <string_view>
#include <vector>

#include "xla/fusion/attention_programs.h"

namespace stridewise::xla {

inline constexpr std::array<std::string_view, 4> kAttentionResultNames = {"output", "query_gradient",
                                                                          "key_gradient", "value_gradient"};

struct AttentionComparison {
  int steps = 0;
  double tolerance = 0;
  /// For each result, the worst step's distance relative to the norm. Infinite if a value was not a number.
  std::vector<double> distances;

  /// Takes in the steps of another layer.
  void merge(const AttentionComparison& other);
  /// The result that is furthest off, if it is beyond the tolerance; else empty.
  std::string_view mismatch() const;
};

/// Each step has new random inputs. `attention` takes and gives what `attention_program(spec)` does.
AttentionComparison compare_with_unfused(Client& client, Executable& attention, const ProbedAttention& spec,
                                         int steps, const CompileOptions& options);

}  // namespace stridewise::xla
