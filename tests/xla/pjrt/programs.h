// Small StableHLO programs, written out by hand.
#pragma once

#include <fmt/core.h>

#include <string>

namespace stridewise::testing {

/// Doubles a donated f32[rows, 8] whose rows are split over the devices, and also sums it over them.
inline std::string doubling_program(int devices, int64_t rows = 4) {
  return fmt::format(R"(
module @doubling attributes {{mhlo.num_partitions = {0} : i32, mhlo.num_replicas = 1 : i32}} {{
  func.func public @main(%x: tensor<{1}x8xf32> {{mhlo.sharding = "{2}", tf.aliasing_output = 0 : i32}})
      -> (tensor<{1}x8xf32> {{mhlo.sharding = "{2}"}}, tensor<8xf32> {{mhlo.sharding = "{{replicated}}"}}) {{
    %twice = stablehlo.add %x, %x : tensor<{1}x8xf32>
    %zero = stablehlo.constant dense<0.0> : tensor<f32>
    %sum = stablehlo.reduce(%twice init: %zero) applies stablehlo.add across dimensions = [0]
        : (tensor<{1}x8xf32>, tensor<f32>) -> tensor<8xf32>
    return %twice, %sum : tensor<{1}x8xf32>, tensor<8xf32>
  }}
}})",
                     devices, rows,
                     devices == 1 ? "{replicated}" : fmt::format("{{devices=[{0},1]<=[{0}]}}", devices));
}

/// One operation from `from` to `to`, on one device.
inline std::string unary_program(std::string_view operation, std::string_view from, std::string_view to) {
  return fmt::format(R"(
func.func public @main(%x: tensor<{1}>) -> tensor<{2}> {{
  %y = stablehlo.{0} %x : (tensor<{1}>) -> tensor<{2}>
  return %y : tensor<{2}>
}})",
                     operation, from, to);
}

}  // namespace stridewise::testing
