// The ranking of a sweep for a target, for people and as data.
#pragma once

#include <string>
#include <vector>

#include "lab/search/shortlist.h"

namespace stridewise {

std::string target_ranking_text(const SweepResult& result, const TargetRanking& ranking,
                                const std::vector<ShortlistFile>& shortlist);

Json target_ranking_json(const SweepResult& result, const TargetRanking& ranking);

}  // namespace stridewise
