// Running `stridewise fusion`.
#pragma once

#include <fmt/format.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/program.h"

namespace stridewise::testing {

inline ProgramResult run_fusion(const Arguments& arguments, ProgramOptions options = {}) {
  for (const char* variable : {"XLA_FLAGS", "BASE_XLA_FLAGS", "BASE_XLA_FLAGS_FMHA"})
    options.environment.emplace(variable, "");
  return run_program(Arguments{"fusion", "--json"} + arguments, options);
}

/// "0 fused 1 1 0": the exit status, the verdict, then the fused forward, fused backward and unfused sites.
inline std::string outcome(const ProgramResult& result) {
  const Json document = result.json();
  if (!document.contains("verdict")) return result.err;
  return fmt::format("{} {} {} {} {}", result.status, document["verdict"].get<std::string>(),
                     document["fused_forward"].get<int>(), document["fused_backward"].get<int>(),
                     document["unfused"].get<int>());
}

inline std::string sample_path(std::string_view name) { return data_path(fmt::format("hlo/{}.txt", name)); }
inline std::string sample_text(std::string_view name) { return read_bytes(sample_path(name)); }

}  // namespace stridewise::testing
