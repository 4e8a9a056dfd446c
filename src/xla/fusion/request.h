// The command line of `stridewise fusion`.
#pragma once

#include <filesystem>
#include <span>
#include <string>
#include <vector>

#include "xla/fusion/judgement.h"
#include "xla/fusion/probe_plan.h"

namespace stridewise::xla {

enum class FusionSubject { dumps, command, model };

struct FusionRequest {
  FusionSubject subject = FusionSubject::dumps;
  std::vector<std::string> words;  ///< the paths, the command, or the model's config
  FusionRules rules;
  ProbeOptions probe;
  bool enable_fmha = true;
  bool save_hlo = false;
  std::filesystem::path output;
};

/// Throws InputError for an option that is unknown, or that would have no effect on the subject.
FusionRequest parse_fusion_request(std::span<const std::string> words);

std::string fusion_options_help();

}  // namespace stridewise::xla
