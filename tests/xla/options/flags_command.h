// Running `stridewise flags` with nothing inherited from the tester's shell.
#pragma once

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "support/program.h"

namespace stridewise::testing {

struct Variables {
  std::string libtpu;
  std::string xla;
};

inline ProgramResult flags_with_plugins(const Arguments& arguments, const Variables& variables = {}) {
  return run_program(Arguments{"flags"} + arguments, {.environment = {{"LIBTPU_INIT_ARGS", variables.libtpu},
                                                                      {"XLA_FLAGS", variables.xla},
                                                                      {"TPU_TYPE", ""},
                                                                      {"NUM_TPU_SLICES", ""}}});
}

inline ProgramResult flags_by_catalogue(const Arguments& arguments, const Variables& variables = {}) {
  return flags_with_plugins(Arguments{"--no-plugin"} + arguments, variables);
}

/// The `problem` of each entry of a check's `faults` or `warnings`.
inline std::vector<std::string> problems_in(const Json& findings) {
  std::vector<std::string> problems;
  for (const Json& finding : findings) problems.push_back(finding.at("problem"));
  return problems;
}

inline const std::vector<std::string> kSevenTristates = {
    "xla_enable_async_all_gather",
    "xla_tpu_enable_async_collective_fusion_fuse_all_gather",
    "xla_tpu_enable_scheduler_memory_pressure_tracking",
    "xla_tpu_aggressive_opt_barrier_removal",
    "xla_lhs_prioritize_async_depth_over_stall",
    "xla_should_allow_loop_variant_parameter_in_chain",
    "xla_should_add_loop_invariant_op_in_chain"};

inline std::string seven_tristates_as_one() { return "--" + join(kSevenTristates, "=1 --") + "=1"; }

inline constexpr const char* kOldGpuRecipe =
    "--xla_gpu_enable_async_all_gather=true --xla_gpu_graph_level=0 --xla_gpu_enable_triton_gemm-false";

}  // namespace stridewise::testing
