#include "jobs/delivery/merge.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/bucket.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/worker_rows.h"
#include "lab/rows/build.h"
#include "lab/rows/old_names.h"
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
void restore_places(Row& row, const Job& job) {
  for (auto& [name, value] : row.dimensions) value = without_worker_paths(value);
  const std::string run = job.run_name + row.dimension("run_name").substr(kWorkerRunName.size());
  row.set_dimension("base_output_directory", job.base_output_directory);
  row.set_dimension("run_name", run);
  Json config = row.config();
  if (config.empty()) return;
  const std::string folder = address_below(job.base_output_directory, run);
  config.update({{"base_output_directory", job.base_output_directory},
                 {"run_name", run},
                 {"tensorboard_dir", folder + "/tensorboard/"},
                 {"checkpoint_dir", folder + "/checkpoints/"},
                 {"metrics_dir", folder + "/metrics/"},
                 {kShardKey, ""}});
  row.set_dimension(kConfigDimension, dump_json(config));
}

void add_worker(Merged& merged, const Job& job, const Attempt& attempt, const Worker& worker,
                const std::vector<SweepPoint>& points) {
  WorkerRows read = read_worker_rows(job, attempt, worker);
  const std::string host = worker_fact(job, attempt, worker, "host");
  const std::string commit = worker_fact(job, attempt, worker, "commit");
  const auto adopt = [&](Row& row) {
    if (job.own_sweep) restore_places(row, job);
    row.set_dimension(kShardKey, fmt::format("{}/{}", worker.part, job.parts));
    row.set_dimension("worker_id", job.site == SiteKind::ssh ? attempt.place : host);
    if (!commit.empty()) row.add_dimensions({{"commit", commit}});
    label_row(row, job);
  };
  for (Row& row : read.rows) {
    adopt(row);
    if (job.own_sweep) {
      const SweepPlace place = row.place().value();
      const size_t index = shard_range(job.points, worker.part, job.parts).first + place.point;
      if (row.dimension("run_tag") != points.at(index).run_tag)
        merged.fault = fmt::format("point {} is {} on the workers; use the same build here", index,
                                   row.dimension("run_tag"));
      row.set_place({job.uuid, place.pass, index});
      merged.sweep.points.push_back(points[index]);
    }
    merged.sweep.rows.push_back(std::move(row));
  }
  if (!read.common) return;
  adopt(*read.common);
  merged.speeds.push_back(
      {worker.part, read.common->dimension("worker_id"), *read.common, tokens_per_second(*read.common)});
}

// Of the rows that were measured.
Words distinct_values(const std::vector<Row>& rows, const std::string& key) {
  std::set<std::string> values;
  for (const Row& row : rows) {
    if (!row.metrics.empty()) values.insert(row.dimension(key));
  }
  return {values.begin(), values.end()};
}

bool ratios_disagree(const std::vector<Row>& common_rows) {
  double highest_low = 0;
  double lowest_high = std::numeric_limits<double>::infinity();
  for (const Standing& standing : rank_rows(common_rows)) {
    if (!standing.score) continue;
    highest_low = std::max(highest_low, standing.score->low);
    lowest_high = std::min(lowest_high, standing.score->high);
  }
  return highest_low > lowest_high * kLargestEqualRatio;
}

void compare_workers(Merged& merged, const Job& job) {
  std::vector<double> rates;
  std::vector<Row> common_rows;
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
    for (Row& row : merged.sweep.rows) {
      if (speed.ratio > 0 && !row.metrics.empty() &&
          row.dimension(kShardKey) == speed.common.dimension(kShardKey))
        row.set_metric({"common_point_ratio", speed.ratio});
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
  const std::vector<Row>& rows = merged.sweep.rows;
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

void label_row(Row& row, const Job& job) {
  const std::string build =
      row.dimension("build").empty() ? std::string(build_name()) : row.dimension("build");
  for (const auto& [key, value] : job.labels) row.add_dimensions({{key, value}});
  if (job.gpus > 0) row.add_dimensions({{"device_count", std::to_string(job.gpus)}});
  row.add_dimensions({{"run_name", job.run_name},
                      {"job_name", job.name},
                      {"job_id", job.id},
                      {"stridewise_commit_hash", build.substr(build.find('+') + 1)}});
}

double tokens_per_second(Row row) {
  row.metrics = with_current_names(row.metrics);
  return speed_of(row).rate.value_or(0);
}

}  // namespace stridewise::jobs
