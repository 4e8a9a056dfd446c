// The settings that a target's compiler expects to be fastest. They are estimates: only a run ranks them.
#pragma once

#include <vector>

#include "base/files.h"
#include "config/config.h"
#include "lab/search/target_ranking.h"

namespace stridewise {

/// A metadata file lists only pairs of orders, so each choice of the other swept keys has one of its own.
struct ShortlistFile {
  fs::path path;
  Overrides settings;  ///< those other keys, less `target`: the arguments to sweep the file with
  std::string target;
  int pairs = 0;
};

/// Writes `shortlist.json`, which has the best point, then `shortlist-2.json` and so on, in the sweep's
/// folder.
std::vector<ShortlistFile> write_shortlist(const SweepResult& result, const TargetRanking& ranking);

}  // namespace stridewise
