// One HTML page about a run. It holds no script and refers to no other file, so it reads the same anywhere.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "base/files.h"
#include "lab/history/run.h"

namespace stridewise {

inline constexpr const char* kReportFile = "report.html";

struct ReportSource {
  Run run;          ///< at least one row: ours, MaxText's or a compiler's estimates
  fs::path folder;  ///< with the run's other files; empty if there is none
  std::string history_file;
};

/// The run that `find_runs` gives last. MaxText's rows are taken all together, since it cuts a sweep into
/// runs.
ReportSource find_report_source(const std::string& word, const std::string& history_file);

std::string report_page(const ReportSource& source);

/// For a command that has just recorded these rows: writes `report.html` in the run's folder and returns its
/// path. A failure is a warning.
std::optional<fs::path> write_run_report(const fs::path& folder, std::span<const Row> rows,
                                         std::string_view history_file) noexcept;

}  // namespace stridewise
