// The command line of `stridewise fusion`.
#pragma once

#include <filesystem>
#include <string>
#include <vector>

#include "xla/fusion/judgement.h"
#include "xla/fusion/probe_plan.h"

namespace stridewise {

enum class FusionSubject { dumps, command, model };

struct FusionRequest {
  FusionSubject subject = FusionSubject::dumps;
  std::vector<std::string> words;  ///< the paths, the command, or the model's config
  xla::FusionRules rules;
  xla::ProbeOptions probe;
  bool enable_fmha = true;
  bool save_hlo = false;
  std::filesystem::path output;
};

/// Throws InputError for an option that is unknown, or that would have no effect on the subject.
FusionRequest parse_fusion_request(std::vector<std::string> words);

std::string fusion_options_help();

}  // namespace stridewise
