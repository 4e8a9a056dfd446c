// A comparison for people and for programs.
#pragma once

#include <string>

#include "lab/history/comparison.h"

namespace stridewise {

std::string comparison_text(const Comparison& comparison, double threshold);

Json comparison_json(const Comparison& comparison, double threshold);

}  // namespace stridewise
