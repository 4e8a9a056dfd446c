#include "jobs/delivery/merge.h"

#include <algorithm>
#include <set>

#include "base/bucket.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/worker_rows.h"
#include "lab/history/run.h"
#include "lab/rows/build.h"
#include "lab/search/ranking.h"
#include "lab/search/shard.h"

namespace stridewise::jobs {
namespace {

constexpr double kLargestEqualRatio = 1.1;

fs::path points_file(const Job& job) { return fs::path(job.folder) / "points.json"; }

std::vector<SweepPoint> saved_points(const Job& job) {
  std::vector<SweepPoint> points;
  for (const Json& point : read_json(points_file(job)))
    points.push_back({.settings = point.at("settings").get<Overrides>(), .run_tag = point.at("run_tag")});
  return points;
}

std::string without_worker_paths(std::string text) {
  for (size_t at = text.find(kWorkerFiles); at != std::string::npos; at = text.find(kWorkerFiles, at))
    text.erase(at, kWorkerFiles.size());
  return text;
}

// The names and paths that the row would have had on this machine.
void restore_places(Json& row, const Job& job) {
  Json& dimensions = row["dimensions"];
  for (Json& value : dimensions) value = without_worker_paths(value);
  const std::string run = job.run_name + dimension_of(row, "run_name").substr(kWorkerRunName.size());
  dimensions["base_output_directory"] = job.base_output_directory;
  dimensions["run_name"] = run;
  Json config = try_parse_json(dimension_of(row, "config_json_string"), "a row's config");
  if (!config.is_object()) return;
  const std::string folder = address_below(job.base_output_directory, run);
  config.update({{"base_output_directory", job.base_output_directory},
                 {"run_name", run},
                 {"tensorboard_dir", folder + "/tensorboard/"},
                 {"checkpoint_dir", folder + "/checkpoints/"},
                 {"metrics_dir", folder + "/metrics/"},
                 {kShardKey, ""}});
  dimensions["config_json_string"] = dump_json(config);
}

void add_worker(Merged& merged, const Job& job, const Attempt& attempt, const Worker& worker,
                const std::vector<SweepPoint>& points) {
  WorkerRows read = read_worker_rows(job, attempt, worker);
  const std::string host = worker_fact(job, attempt, worker, "host");
  const std::string commit = worker_fact(job, attempt, worker, "commit");
  const auto adopt = [&](Json& row) {
    if (job.own_sweep) restore_places(row, job);
    Json& dimensions = row["dimensions"];
    dimensions[kShardKey] = fmt::format("{}/{}", worker.part, job.parts);
    dimensions["worker_id"] = job.site == SiteKind::ssh ? attempt.place : host;
    if (!commit.empty()) dimensions.emplace("commit", commit);
    label_row(row, job);
  };
  for (Json& row : read.rows) {
    adopt(row);
    if (job.own_sweep) {
      const size_t index = shard_range(job.points, worker.part, job.parts).first +
                           std::stoul(dimension_of(row, "sweep_point"));
      if (dimension_of(row, "run_tag") != points.at(index).run_tag)
        merged.fault = fmt::format("point {} is {} on the workers; use the same build here", index,
                                   dimension_of(row, "run_tag"));
      row["dimensions"].update({{"sweep_id", job.uuid}, {"sweep_point", std::to_string(index)}});
      merged.sweep.points.push_back(points[index]);
    }
    merged.sweep.rows.push_back(std::move(row));
  }
  if (!read.common) return;
  adopt(*read.common);
  merged.speeds.push_back({worker.part, dimension_of(*read.common, "worker_id"), *read.common,
                           rank_rows({*read.common}).front().tokens_per_second});
}

// Of the rows that were measured.
Words distinct_values(const std::vector<Json>& rows, const std::string& key) {
  std::set<std::string> values;
  for (const Json& row : rows) {
    if (!row["metrics"].empty()) values.insert(dimension_of(row, key));
  }
  return {values.begin(), values.end()};
}

bool ratios_disagree(const std::vector<Json>& common_rows) {
  double highest_low = 0;
  double lowest_high = std::numeric_limits<double>::infinity();
  for (const Standing& standing : rank_rows(common_rows)) {
    if (!standing.speedup) continue;
    highest_low = std::max(highest_low, standing.speedup->low);
    lowest_high = std::min(lowest_high, standing.speedup->high);
  }
  return highest_low > lowest_high * kLargestEqualRatio;
}

void compare_workers(Merged& merged, const Job& job) {
  std::vector<double> rates;
  std::vector<Json> common_rows;
  for (const WorkerSpeed& speed : merged.speeds) {
    if (speed.tokens_per_second > 0) rates.push_back(speed.tokens_per_second);
    common_rows.push_back(speed.common);
  }
  if (rates.size() < 2 || distinct_values(common_rows, "run_tag").size() > 1) {
    if (job.parts > 1 && !merged.sweep.rows.empty())
      merged.warnings.emplace_back(
          "the workers measured no point in common, so their speeds cannot be compared");
    return;
  }
  std::ranges::sort(rates);
  const double middle = median_interval(rates).value;
  for (WorkerSpeed& speed : merged.speeds) {
    speed.ratio = speed.tokens_per_second / middle;
    for (Json& row : merged.sweep.rows) {
      if (speed.ratio > 0 && !row["metrics"].empty() &&
          dimension_of(row, kShardKey) == dimension_of(speed.common, kShardKey))
        row["metrics"]["common_point_ratio"] = speed.ratio;
    }
  }
  if (rates.back() > rates.front() * kLargestEqualRatio) {
    merged.warnings.push_back(fmt::format(
        "the workers are unequal: the fastest ran the common point at {:.2f} times the slowest's speed, so "
        "compare "
        "rows by {}, and not by tokens/s",
        rates.back() / rates.front(), job.own_sweep ? "speedup" : "tokens/s over common_point_ratio"));
  }
  if (ratios_disagree(common_rows)) {
    merged.warnings.emplace_back(
        "the workers disagree on the common point's speedup, so confirm the best points on one machine");
  }
}

void check_one_sweep(Merged& merged, const Job& job) {
  const std::vector<Json>& rows = merged.sweep.rows;
  for (const char* key : {"device", "build", "commit", "maxtext_commit_hash"}) {
    if (const Words values = distinct_values(rows, key); values.size() > 1)
      merged.warnings.push_back(fmt::format("the rows differ in {}: {}", key, join(values, "; ")));
  }
  if (!job.own_sweep) {
    if (job.points > 0 && !rows.empty() && rows.size() != job.points)
      merged.warnings.push_back(
          fmt::format("run_model_cmds left {} rows for {} pairs of layouts", rows.size(), job.points));
    return;
  }
  const Words anchors = distinct_values(rows, "anchor");
  if (!anchors.empty()) merged.sweep.anchor = parse_json(anchors.front(), "a row's anchor").get<Overrides>();
  if (anchors.size() > 1)
    merged.fault =
        "the workers could not all run the same anchor, so their speedups do not compare; use equal machines";
  if (rows.size() < job.points)
    merged.fault = fmt::format("{} of {} points are missing", job.points - rows.size(), job.points);
}

}  // namespace

void save_points(const Job& job, const std::vector<SweepPoint>& points) {
  Json list = Json::array();
  for (const SweepPoint& point : points)
    list.push_back({{"run_tag", point.run_tag}, {"settings", point.settings}});
  write_file(points_file(job), dump_json(list) + '\n');
}

std::vector<Attempt> best_attempts(const JobState& state) {
  std::map<int, std::pair<size_t, Attempt>> best;
  for (const Attempt& attempt : state.attempts) {
    size_t rows = 0;
    for (const Worker& worker : workers_of(state.job, attempt.shard))
      rows += read_worker_rows(state.job, attempt, worker).rows.size();
    if (attempt.outcome == Outcome::done || rows >= best[attempt.shard].first)
      best[attempt.shard] = {rows, attempt};
  }
  std::vector<Attempt> attempts;
  attempts.reserve(best.size());
  for (const auto& [shard, entry] : best) attempts.push_back(entry.second);
  return attempts;
}

Merged merge_rows(const JobState& state) {
  const Job& job = state.job;
  const std::vector<SweepPoint> points = saved_points(job);
  Merged merged{.sweep = {.folder = job.run_folder}};
  for (const Attempt& attempt : best_attempts(state)) {
    for (const Worker& worker : workers_of(job, attempt.shard))
      add_worker(merged, job, attempt, worker, points);
  }
  compare_workers(merged, job);
  check_one_sweep(merged, job);
  return merged;
}

void label_row(Json& row, const Job& job) {
  const std::string build =
      dimension_of(row, "build").empty() ? std::string(build_name()) : dimension_of(row, "build");
  Json& dimensions = row["dimensions"];
  for (const auto& [key, value] : job.labels) dimensions.emplace(key, value);
  if (job.gpus > 0) dimensions.emplace("device_count", std::to_string(job.gpus));
  dimensions.emplace("run_name", job.run_name);
  dimensions.emplace("job_name", job.name);
  dimensions.emplace("job_id", job.id);
  dimensions.emplace("stridewise_commit_hash", build.substr(build.find('+') + 1));
}

}  // namespace stridewise::jobs
