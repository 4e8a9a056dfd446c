// What `bench` prints.
#pragma once

#include <string>

#include "base/json.h"
#include "lab/measure/lab.h"

namespace stridewise {

/// MaxText's lines for the groups of `result_groups`. Scripts scrape them, so their wording is fixed.
std::string maxtext_lines(const Json& groups);

/// Each stage's interval and share of its limit, then the output check, quality and memory.
std::string bench_summary(const Json& groups, const Measurement& measurement);

/// Warns if the measurement's lossy settings, which `subject` names, cost much.
void warn_of_large_loss(const Measurement& measurement, std::string_view subject);

}  // namespace stridewise
