// What the other commands need of the history. `history_file` is that key's value: empty for the default
// place.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "lab/history/run.h"
#include "lab/history/xlml_tables.h"

namespace stridewise {

/// `history_file`, else `$STRIDEWISE_HISTORY`, else `stridewise/history.sqlite` below `$XDG_DATA_HOME`.
fs::path history_path(std::string_view history_file);

/// Records the rows of this process as one run of `command`, named by their `run_name`. Rows that are there
/// already add nothing, and new ones join their run. A failure is a warning. With `job`, xlml's tables get
/// the same ids, owner, name and status as in BigQuery.
void record_run(std::string_view history_file, std::string_view command, std::span<const Row> rows,
                const std::optional<XlmlJob>& job = std::nullopt) noexcept;

/// The runs that a word stands for, oldest first and never none: those of a result file or a run's folder,
/// or, from the history, of a run name, an id or a commit. `latest` or an empty word is the last run
/// recorded, and `previous` the one before. Throws InputError for any other word.
std::vector<Run> find_runs(std::string_view history_file, const std::string& word);

struct PastFigure {
  RunInfo run;
  double value = 0;  ///< the mean, where the run repeats the point
};

/// `metric` in every recorded run that measured the row's settings on its machine, oldest first: the row's
/// own too, if it is recorded. Empty without a history; a failure is a warning.
std::vector<PastFigure> past_figures(std::string_view history_file, const Row& row,
                                     const std::string& metric);

}  // namespace stridewise
