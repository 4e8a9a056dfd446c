#include "jobs/launchers/worker_rows.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"
#include "lab/rows/clean_row.h"
#include "lab/rows/row_json.h"
#include "lab/rows/row_log.h"
#include "lab/search/shard.h"

namespace stridewise::jobs {
namespace {

fs::path commands_report(const Job& job, const Attempt& attempt, const Worker& worker) {
  return worker_folder(job, attempt, worker.index) / "out/metric_report.jsonl";
}

WorkerRows rows_of_sweep(const fs::path& folder, size_t points) {
  std::map<size_t, Row> by_point;
  read_rows(folder / kRowsFile, [&](Row row) {
    if (const std::optional<SweepPlace> place = row.place(); place && place->point < points)
      by_point[place->point] = std::move(row);
  });
  WorkerRows worker;
  for (auto& [index, row] : by_point) worker.rows.push_back(std::move(row));
  read_rows(folder / kCommonPointFile, [&](Row row) { worker.common = std::move(row); });
  return worker;
}

// The sweep's first pair stands first in every part's list, and is the first part's own.
WorkerRows rows_of_commands(const fs::path& report, const Job& job, int part) {
  WorkerRows worker;
  read_rows(report, [&](Row row) { worker.rows.push_back(std::move(row)); });
  if (job.points == 0 || job.parts == 1 || worker.rows.empty()) return worker;
  const Json lists = read_json(fs::path(job.folder) / "scripts/metadata-0.json");
  for (const auto& list : lists.items()) {
    if (!list.key().ends_with("_axis_order_list")) continue;
    const std::string& order = worker.rows.front().dimension(list.key().substr(0, list.key().rfind('_')));
    // MaxText's first sweep states no orders in its rows.
    if (order.empty() ? !lists.contains(kKeyValueIdsKey)
                      : order != split(plain_text(list.value()), ':').front())
      return worker;
  }
  worker.common = worker.rows.front();
  if (part > 0) worker.rows.erase(worker.rows.begin());
  return worker;
}

// Flat numbers keep the names that their program gave them.
std::optional<Row> tidy_row(std::string_view line, const Secrets& secrets) {
  std::optional<Row> row = row_from_json(parse_python_json(line, "a worker's row"));
  if (!row) return row;
  for (auto& [name, value] : row->dimensions) value = secrets.hide(value);
  return without_secrets(*row);
}

void tidy_report(const fs::path& report, const Secrets& secrets) {
  std::vector<Row> rows;
  int others = 0;
  each_line(read_text(report), [&](std::string_view line) {
    if (std::optional<Row> row = tidy_row(line, secrets)) {
      rows.push_back(std::move(*row));
    } else if (!line.empty()) {
      ++others;
    }
  });
  if (others > 0) warn("{} lines of {} lack metrics or dimensions and are left out", others, report.string());
  write_file(report, rows_text(rows));
}

}  // namespace

WorkerRows read_worker_rows(const Job& job, const Attempt& attempt, const Worker& worker) {
  if (job.own_sweep) {
    return rows_of_sweep(worker_folder(job, attempt, worker.index) / "out" / kWorkerRunName,
                         shard_range(job.points, worker.part, job.parts).size());
  }
  return worker.index == 0 ? rows_of_commands(commands_report(job, attempt, worker), job, worker.part)
                           : WorkerRows{};
}

bool has_all_rows(const Job& job, const Attempt& attempt) {
  const std::vector<Worker> workers = workers_of(job, attempt.shard);
  if (!job.own_sweep) return !read_worker_rows(job, attempt, workers.front()).rows.empty();
  return std::ranges::all_of(workers, [&](const Worker& worker) {
    return read_worker_rows(job, attempt, worker).rows.size() ==
           shard_range(job.points, worker.part, job.parts).size();
  });
}

void remove_secrets(const Job& job, const Attempt& attempt, const Worker& worker, const Secrets& secrets) {
  if (const fs::path report = commands_report(job, attempt, worker); fs::exists(report))
    tidy_report(report, secrets);
  secrets.hide_in_files(worker_folder(job, attempt, worker.index));
}

std::string worker_fact(const Job& job, const Attempt& attempt, const Worker& worker,
                        const std::string& name) {
  const fs::path file = worker_folder(job, attempt, worker.index) / "out" / name;
  return fs::exists(file) ? split(read_bytes(file) + '\n', '\n').front() : "";
}

}  // namespace stridewise::jobs
