// Building a model's attention, compiling it for a target or the device present, and running it there.
#pragma once

#include <optional>
#include <string>

#include "base/files.h"
#include "xla/fusion/comparison.h"
#include "xla/fusion/judgement.h"
#include "xla/fusion/probe_plan.h"

namespace stridewise::xla {

struct ProbeResult {
  ProbePlan plan;
  std::string device;
  std::string compiler;
  ProcessDump compiled;
  std::optional<AttentionComparison> comparison;  ///< empty if nothing ran
};

/// The compiler dumps the attention modules into `dump_folder`. Throws InputError if there is neither a
/// device nor a target.
ProbeResult run_probe(const Config& config, const ProbeOptions& options, const fs::path& dump_folder);

/// The verdict on the modules, unless the numbers were off: then "mismatch".
Verdict judge_probe(const ProbeResult& probe, const FusionRules& rules);

std::string probe_text(const ProbeResult& probe);
Json probe_json(const ProbeResult& probe);

}  // namespace stridewise::xla
