// A sweep's ranking, for people and for programs.
#pragma once

#include <string>
#include <vector>

#include "lab/search/ranking.h"
#include "lab/search/sweep.h"

namespace stridewise {

/// The table, what its marks mean, the settings to copy and where the files are.
std::string ranking_text(const SweepResult& result, const std::vector<Standing>& standings);

Json ranking_json(const SweepResult& result, const std::vector<Standing>& standings);

}  // namespace stridewise
