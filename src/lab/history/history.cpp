#include "lab/history/history.h"

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/history/queries.h"
#include "lab/history/recorder.h"
#include "lab/rows/clean_row.h"
#include "lab/rows/result_files.h"

namespace stridewise {
namespace {

std::vector<Run> runs_in_files(const fs::path& path) {
  std::vector<Run> runs;
  for (const fs::path& file : result_files(path)) {
    const size_t first = runs.size();
    RunSplitter splitter(file.stem());
    read_result_rows(file, [&](Row row) {
      const size_t index = first + splitter.place(row);
      if (index == runs.size()) runs.emplace_back();
      runs[index].rows.push_back(std::move(row));
    });
    for (size_t i = first; i < runs.size(); ++i) runs[i].info = splitter.runs()[i - first];
  }
  return runs;
}

std::vector<StoredRun> stored_runs_for(const Database& database, const std::string& word) {
  std::vector<StoredRun> runs = list_runs(database, point_filter(database, {{"run", word}}));
  if (!runs.empty()) return runs;
  if (word == "latest" || word == "previous") {
    const int64_t back = word == "latest" ? 1 : 2;
    runs = list_runs(database, {}, back);
    runs.resize(std::ssize(runs) == back ? 1 : 0);
    return runs;
  }
  // A few letters are the start of too many commits to stand for one.
  constexpr size_t kShortestCommit = 7;
  if (word.size() < kShortestCommit) return list_runs(database, {"build = ?", {word}});
  return list_runs(database, point_filter(database, {{"build", word}}));
}

[[noreturn]] void refuse_run_word(const Database& database, const fs::path& path, const std::string& word) {
  constexpr int64_t kNamesToTry = 1000;
  std::vector<std::string> names;
  for (const StoredRun& run : list_runs(database, {}, kNamesToTry)) names.push_back(run.info.name);
  if (names.empty())
    throw InputError("{} is no file or folder, and the history {} is empty; name a result file", word,
                     path.string());
  throw InputError(
      "{} is no file, folder or recorded run; did you mean {}? `stridewise history` lists the runs", word,
      nearest(word, names));
}

}  // namespace

fs::path history_path(std::string_view history_file) {
  for (const std::string& given : {std::string(history_file), environment_value("M_HISTORY_FILE"),
                                   environment_value("STRIDEWISE_HISTORY")}) {
    if (!given.empty()) return fs::absolute(expand_home(given));
  }
  fs::path data = environment_value("XDG_DATA_HOME");
  if (!data.is_absolute()) data = expand_home("~/.local/share");
  if (!data.is_absolute())
    throw InputError("HOME is not set, so the history has no place; give history_file");
  return data / "stridewise" / "history.sqlite";
}

void record_run(std::string_view history_file, std::string_view command, std::span<const Row> rows,
                const std::optional<XlmlJob>& job) noexcept {
  try {
    std::vector<Row> clean;
    RunSplitter splitter{std::string(command)};
    for (const Row& row : rows) splitter.place(clean.emplace_back(clean_row(row)));
    if (clean.empty()) return;
    RunInfo run = splitter.runs().front();
    run.one_process = true;
    if (job) run.time = job->timestamp;
    const Database database = open_history_to_write(history_path(history_file));
    Recorder(database, std::string(command), job).add(clean, std::vector<size_t>(clean.size()), {&run, 1});
  } catch (const std::exception& error) {
    warn("this run is not in the history: {}", error.what());
  }
}

std::vector<Run> find_runs(std::string_view history_file, const std::string& word) {
  if (is_present(expand_home(word))) return runs_in_files(expand_home(word));
  const fs::path path = history_path(history_file);
  const Database database = open_history_to_read(path);
  const std::string name = word.empty() ? "latest" : word;
  std::vector<Run> runs;
  for (const StoredRun& stored : stored_runs_for(database, name)) {
    Run& run = runs.emplace_back(Run{stored.info});
    visit_rows(database, list_points(database, {"run = ?", {stored.number}}),
               [&](const StoredPoint& /*point*/, Row row) { run.rows.push_back(std::move(row)); });
  }
  if (runs.empty()) refuse_run_word(database, path, name);
  return runs;
}

std::vector<PastFigure> past_figures(std::string_view history_file, const Row& row,
                                     const std::string& metric) {
  std::vector<PastFigure> figures;
  try {
    const Database database = open_history_to_read(history_path(history_file));
    const int64_t own =
        database.prepare("SELECT id FROM series WHERE digest = ?").run({series_digest(settings_of_row(row))});
    const std::map<int64_t, int64_t> successors = series_successors(database);
    std::vector<int64_t> same;
    for (const auto& [series, successor] : successors) {
      if (successors.contains(own) && successor == successors.at(own)) same.push_back(series);
    }
    Statement found = database.prepare(
        fmt::format(
            "SELECT run, avg(metric_value) FROM points JOIN runs ON runs.id = run JOIN metric_history "
            "USING (job_uuid) WHERE series IN ({}) AND metric_key = ? AND status = 'ok' GROUP BY run ORDER "
            "BY time, run",
            fmt::join(same, ",")),
        {metric});
    while (found.next()) figures.push_back({stored_run(database, found.integer(0)).info, found.number(1)});
  } catch (const Error& error) {
    warn("earlier runs are left out: {}", error.what());
  }
  return figures;
}

}  // namespace stridewise
