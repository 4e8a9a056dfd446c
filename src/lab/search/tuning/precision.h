// Which ways of rounding the tuner may try.
#pragma once

#include <string>
#include <vector>

#include "lab/search/tuning/aim.h"
#include "lab/search/tuning/choices.h"

namespace stridewise {

bool sets_precision(const Choice& choice);

/// The given choices of precision, crossed. With a limit on KL, the usual weight and cache types stand in for
/// those that are not given; without it, options that lose more than the start are left out, with a note.
Choice precision_choice(const Config& start, const std::vector<Choice>& given, bool has_limit,
                        std::vector<std::string>& notes);

/// Tells `aim` the quality of the start and, until the deadline, that of each option.
void judge_precisions(const Config& start, const Choice& choice, Lab& lab, const Clock& clock,
                      double deadline, Aim& aim, std::vector<std::string>& notes);

}  // namespace stridewise
