// The sections of the page, in its order. One without data is empty.
#pragma once

#include <string>

#include "lab/report/points.h"

namespace stridewise::report {

std::string recommendation_section(const Points& points);
std::string latency_sections(const Points& points);
std::string prefill_section(const Points& points);
std::string heat_map_section(const Points& points);
std::string ranking_section(const Points& points);
std::string quality_section(const Points& points);
std::string roofline_section(const Points& points);
std::string operations_section(const Points& points, const fs::path& folder);
std::string history_section(const Points& points, const std::string& history_file);

}  // namespace stridewise::report
