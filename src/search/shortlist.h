// The settings that a target's compiler expects to be fastest. They are estimates: only a run ranks them.
#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "config/config.h"
#include "search/target_ranking.h"

namespace stridewise {

struct Candidate {
  Overrides settings;  ///< the swept keys
  /// Of one decode step; only a TPU's compiler gives them.
  std::optional<int64_t> estimated_cycles;
  int64_t estimated_bytes = 0;  ///< on each device
  /// Other points that compile to the same program, and so need no run of their own.
  std::vector<Overrides> same_program;
};

/// Compiles the config's sweep for its `target`, as `sweep` does, and gives the best few distinct programs
/// that fit, best first. It compiles in child processes, so call it before any plugin is loaded in this one.
std::vector<Candidate> target_shortlist(const Config& config);

/// A metadata file lists only pairs of orders, so each choice of the other swept keys has one of its own.
struct ShortlistFile {
  std::filesystem::path path;
  Overrides settings;  ///< those other keys, less `target`: the arguments to sweep the file with
  std::string target;
  int pairs = 0;
};

/// Writes `shortlist.json`, which has the best point, then `shortlist-2.json` and so on, in the sweep's
/// folder.
std::vector<ShortlistFile> write_shortlist(const SweepResult& result, const TargetRanking& ranking);

}  // namespace stridewise
