#include "jobs/delivery/conclusion.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/utc.h"
#include "jobs/delivery/merge.h"
#include "jobs/launchers/payload.h"
#include "lab/history/xlml_tables.h"
#include "lab/rows/row_json.h"
#include "lab/rows/row_log.h"
#include "lab/search/ranking.h"
#include "lab/search/ranking_text.h"
#include "lab/search/shard.h"

namespace stridewise::jobs {
namespace {

struct Verdict {
  JobStatus status = JobStatus::success;
  int exit_status = 0;
  std::string reason;
};

Verdict verdict_of_shards(const JobState& state) {
  std::map<int, Attempt> last;
  for (const Attempt& attempt : state.attempts) last[attempt.shard] = attempt;
  std::erase_if(last, [](const auto& entry) { return entry.second.outcome == Outcome::done; });
  if (state.attempts.empty()) return {JobStatus::missed, 1, "it was cancelled before it started"};
  if (last.empty()) return {};
  const auto telling = [](const auto& entry) {
    return std::pair(entry.second.outcome == Outcome::bad_config, !entry.second.reason.empty());
  };
  const Attempt& worst = std::ranges::max_element(last, {}, telling)->second;
  const bool accepted = std::ranges::any_of(state.attempts, &Attempt::accepted);
  return {accepted ? JobStatus::failed : JobStatus::missed, worst.outcome == Outcome::bad_config ? 2 : 1,
          fmt::format("shard {} {}{}{}{}", worst.shard, outcome_text(worst.outcome),
                      worst.number > 1 ? fmt::format(" on try {}", worst.number) : "",
                      worst.reason.empty() ? "" : ": ", worst.reason)};
}

Verdict verdict_of(const JobState& state, const Merged& merged) {
  if (Verdict verdict = verdict_of_shards(state); verdict.exit_status != 0) return verdict;
  if (!merged.fault.empty()) return {JobStatus::failed, 1, merged.fault};
  try {
    if (state.job.own_sweep) require_sound_points(merged.sweep.rows);
  } catch (const RunError& error) {
    return {JobStatus::failed, 1, error.what()};
  }
  return {};
}

// Other programs' rows have no anchor, so the common point is all that makes workers comparable.
std::string fastest_rows_text(const std::vector<Row>& rows) {
  constexpr size_t kShown = 10;
  std::vector<std::pair<double, std::string>> rates;
  for (size_t index = 0; index < rows.size(); ++index) {
    const std::string& tag = rows[index].dimension("run_tag");
    const double rate = tokens_per_second(rows[index]) / rows[index].metric("common_point_ratio").value_or(1);
    if (rate > 0) rates.emplace_back(rate, tag.empty() ? fmt::format("row {}", index) : tag);
  }
  std::ranges::sort(rates, std::greater{});
  rates.resize(std::min(rates.size(), kShown));
  std::string text = fmt::format("run_model_cmds left {} rows.{}\n", rows.size(),
                                 rates.empty() ? "" : " The most tokens/s, scaled to the median worker:");
  for (const auto& [rate, tag] : rates) text += fmt::format("{:>12.1f}  {}\n", rate, tag);
  return text;
}

std::string summary_text(const Job& job, const Merged& merged) {
  const std::vector<Row>& rows = merged.sweep.rows;
  if (rows.empty()) return "";
  std::string text = job.own_sweep ? ranking_text(merged.sweep, rank_rows(rows)) : fastest_rows_text(rows);
  if (!merged.speeds.empty())
    text += fmt::format("\nThe common point, {}:\nshard    tokens/s  ratio  worker\n",
                        merged.speeds.front().common.dimension("run_tag"));
  for (const WorkerSpeed& speed : merged.speeds)
    text += fmt::format("{:>5}{:>12.1f}{:>7.2f}  {}\n", speed.part, speed.tokens_per_second, speed.ratio,
                        speed.host);
  for (const std::string& warning : merged.warnings) text += fmt::format("warning: {}\n", warning);
  return text;
}

// Each point's folder goes where a local sweep would have left it.
void gather_point_files(const JobState& state) {
  const Job& job = state.job;
  fs::create_directories(job.run_folder);
  for (const Attempt& attempt : best_attempts(state)) {
    for (const Worker& worker : workers_of(job, attempt.shard)) {
      const fs::path run = worker_folder(job, attempt, worker.index) / "out" / kWorkerRunName;
      if (!fs::exists(run)) continue;
      for (const fs::path& entry : std::vector<fs::path>(fs::directory_iterator(run), {})) {
        if (!fs::is_directory(entry) && !entry.string().ends_with("_results.txt")) continue;
        fs::copy(entry, job.run_folder / entry.filename(),
                 fs::copy_options::recursive | fs::copy_options::overwrite_existing);
        fs::remove_all(entry);
      }
    }
  }
}

Row failure_row(const Job& job, const std::string& reason) {
  Row row;
  row.set_outcome(Fault{Status::failed, reason});
  label_row(row, job);
  return row;
}

void write_results(const JobState& state, const Merged& merged, const std::string& reason) {
  const Job& job = state.job;
  const fs::path folder = job.folder;
  const std::vector<Row>& rows = merged.sweep.rows;
  const std::string lines = rows_text(rows.empty() ? std::vector{failure_row(job, reason)} : rows);
  write_file(report_file(job), lines);
  write_file(folder / kRowsFile, lines);  // the name that `report` and `compare` look for
  write_file(summary_file(job), summary_text(job, merged));
  std::vector<Row> common;
  std::ranges::transform(merged.speeds, std::back_inserter(common), &WorkerSpeed::common);
  if (!common.empty()) write_file(folder / kCommonPointFile, rows_text(common));
  if (!job.own_sweep || rows.empty()) return;
  write_file(folder / "ranking.json", dump_json(ranking_json(merged.sweep, rank_rows(rows)), 2) + '\n');
  gather_point_files(state);
}

}  // namespace

fs::path report_file(const Job& job) { return fs::path(job.folder) / "metric_report.jsonl"; }

fs::path summary_file(const Job& job) { return fs::path(job.folder) / "summary.txt"; }

void conclude(LaunchRecord& record, const std::string& failure) {
  const JobState state = record.state();
  if (!state.ended_at.empty()) return;
  const Merged merged = merge_rows(state);
  const Verdict verdict =
      failure.empty() ? verdict_of(state, merged) : Verdict{JobStatus::missed, 1, failure};
  write_results(state, merged, verdict.reason);
  record.change([&](JobState& ended) {
    ended.ended_at = utc_time_now();
    ended.status = static_cast<int>(verdict.status);
    ended.exit_status = verdict.exit_status;
    ended.reason = verdict.reason;
  });
}

}  // namespace stridewise::jobs
