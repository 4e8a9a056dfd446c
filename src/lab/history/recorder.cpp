#include "lab/history/recorder.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "base/digest.h"
#include "base/process.h"
#include "base/utc.h"
#include "lab/history/schema.h"
#include "lab/history/timings.h"
#include "lab/rows/ids.h"
#include "lab/rows/result_files.h"

namespace stridewise {
namespace {

// Neither the order of keys nor `1` against `1.0` changes it.
std::string row_digest(const Row& row) {
  std::vector<std::string> entries;
  entries.reserve(row.metrics.size());
  for (const Metric& metric : row.metrics) entries.push_back(fmt::format("{}:{}", metric.name, metric.value));
  for (const auto& [name, value] : row.dimensions) entries.push_back(fmt::format("{}={}", name, value));
  std::ranges::sort(entries);
  std::string text;
  for (const std::string& entry : entries) text += entry + '\0';
  return sha256_text(text);
}

std::string current_owner() {
  for (const char* variable : {"USER", "LOGNAME"}) {
    if (std::string name = environment_value(variable); !name.empty()) return name;
  }
  return "unknown";
}

// What can be worked out for a row before the history is locked.
struct PreparedPoint {
  const Row& row;
  size_t run;
  std::string fingerprint;
  PointSettings settings = settings_of_row(row);
  std::vector<Timing> timings = timings_among(row.metrics);
};

// The statements of one transaction.
class PointWriter {
 public:
  PointWriter(const Database& database, const std::optional<XlmlJob>& job) : database_(database), job_(job) {}

  int64_t add_run(const RunInfo& run, const std::string& command) {
    return add_run_.run({job_ ? job_->uuid : random_uuid(), run.name,
                         run.time.empty() ? utc_time_now() : run.time, run.build, run.machine,
                         int64_t{run.one_process}, command});
  }

  void add_point(int64_t run, const PreparedPoint& point) {
    const auto [entry, is_new] = open_runs_.try_emplace(run);
    OpenJob& open = entry->second;
    if (is_new) open = job_of(run);
    const XlmlJob job = job_of_line(open.job, open.lines++);
    add_job_.run({job.uuid, job.timestamp, job.owner, job.name, static_cast<int64_t>(job.status)});
    for (const Metric& metric : point.row.metrics) add_metric_.run({job.uuid, metric.name, metric.value});
    for (const auto& [key, value] : point.row.dimensions) add_metadata_.run({job.uuid, key, value});

    const int64_t id = add_point_.run({run, series_of(point), status_name(recorded_status(point.row)),
                                       packed_timings(point), job.uuid, point.fingerprint});
    for (const auto& [key, value] : point.row.dimensions) {
      if (key != kConfigDimension) add_point_label_.run({label_of(key, value), id});
    }
    for (const auto& [key, value] : point.settings) {
      if (point.row.dimension(key) != value) add_point_label_.run({label_of(key, value), id});
    }
  }

 private:
  struct OpenJob {
    XlmlJob job;
    int64_t lines = 0;
  };

  OpenJob job_of(int64_t run) {
    read_run_.with({run}).next();
    OpenJob open{{read_run_.text(0), read_run_.text(1), current_owner(), read_run_.text(2)},
                 read_run_.integer(3)};
    read_run_.next();
    if (job_) open.job = *job_;
    return open;
  }

  int64_t series_of(const PreparedPoint& point) {
    return add_series_.run(
        {series_digest(point.settings), machine_of_row(point.row), dump_json(point.settings)});
  }

  int64_t label_of(const std::string& key, const std::string& value) {
    int64_t& id = labels_[key + '\0' + value];
    if (id == 0) id = add_label_.run({key, value});
    return id;
  }

  // Each call's most direct timing.
  SqlBlob packed_timings(const PreparedPoint& point) {
    SqlBlob blob;
    const std::string* last_call = nullptr;
    for (const Timing& timing : point.timings) {
      if (last_call != nullptr && timing.call == *last_call) continue;
      last_call = &timing.call;
      int64_t& id = timing_keys_[timing.key];
      if (id == 0) id = add_timing_key_.run({timing.key});
      const StoredTiming stored{static_cast<uint32_t>(id),
                                static_cast<float>(point.row.metric(timing.key).value())};
      blob.bytes.append(reinterpret_cast<const char*>(&stored), sizeof stored);
    }
    return blob;
  }

  const Database& database_;
  const std::optional<XlmlJob>& job_;
  std::map<int64_t, OpenJob> open_runs_;
  std::unordered_map<std::string, int64_t> labels_;
  std::unordered_map<std::string, int64_t> timing_keys_;

  Statement add_run_ = database_.prepare("INSERT INTO runs VALUES (NULL, ?, ?, ?, ?, ?, ?, ?) RETURNING id");
  Statement read_run_ = database_.prepare(
      "SELECT uuid, time, name, (SELECT count(*) FROM points WHERE run = ?1) FROM runs WHERE id = ?1");
  Statement add_job_ = database_.prepare("INSERT INTO job_history VALUES (?, ?, ?, ?, ?)");
  Statement add_metric_ = database_.prepare("INSERT INTO metric_history VALUES (?, ?, ?)");
  Statement add_metadata_ = database_.prepare("INSERT INTO metadata_history VALUES (?, ?, ?)");
  Statement add_point_ = database_.prepare("INSERT INTO points VALUES (NULL, ?, ?, ?, ?, ?, ?) RETURNING id");
  Statement add_point_label_ = database_.prepare("INSERT INTO point_labels VALUES (?, ?)");
  // These update nothing, but so return the id of a row that is there already.
  Statement add_series_ = database_.prepare(
      "INSERT INTO series VALUES (NULL, ?, ?, ?) ON CONFLICT DO UPDATE SET machine = machine RETURNING id");
  Statement add_label_ = database_.prepare(
      "INSERT INTO labels VALUES (NULL, ?, ?) ON CONFLICT DO UPDATE SET key = key RETURNING id");
  Statement add_timing_key_ = database_.prepare(
      "INSERT INTO timing_keys VALUES (NULL, ?) ON CONFLICT DO UPDATE SET key = key RETURNING id");
};

}  // namespace

std::vector<std::string> Recorder::fingerprints(std::span<const Row> rows,
                                                std::span<const size_t> run_of_row) {
  std::vector<std::string> digests;
  for (size_t i = 0; i < rows.size(); ++i) {
    digests.push_back(row_digest(rows[i]));
    if (!rows[i].metrics.empty()) first_measured_.emplace(run_of_row[i], digests.back());
  }
  for (size_t i = 0; i < rows.size(); ++i) {
    // A daily job's point that runs out of memory gives the same row every day. Its neighbours tell the days
    // apart.
    const auto neighbour = first_measured_.find(run_of_row[i]);
    if (rows[i].metrics.empty() && rows[i].dimension("sweep_id").empty() &&
        neighbour != first_measured_.end())
      digests[i] = sha256_text(digests[i] + neighbour->second);
    const int64_t earlier = occurrences_[digests[i]]++;
    digests[i] = fmt::format("{:.32}-{}", digests[i], earlier);
  }
  return digests;
}

void Recorder::add(std::span<const Row> rows, std::span<const size_t> run_of_row,
                   std::span<const RunInfo> runs) {
  const std::vector<std::string> prints = fingerprints(rows, run_of_row);
  std::vector<PreparedPoint> points;
  points.reserve(rows.size());
  for (size_t i = 0; i < rows.size(); ++i) points.push_back({rows[i], run_of_row[i], prints[i]});

  database_.write([&] {
    Statement run_of_fingerprint = database_.prepare("SELECT run FROM points WHERE fingerprint = ?");
    std::vector<const PreparedPoint*> fresh;
    for (const PreparedPoint& point : points) {
      const int64_t run = run_of_fingerprint.run({point.fingerprint});
      if (run == 0) fresh.push_back(&point);
      if (run != 0) stored_runs_.emplace(point.run, run);
    }
    PointWriter writer(database_, job_);
    for (const PreparedPoint* point : fresh) {
      int64_t& run = stored_runs_[point->run];
      if (run == 0) {
        run = writer.add_run(runs[point->run], command_);
        ++counts_.runs;
      }
      writer.add_point(run, *point);
    }
    counts_.added += std::ssize(fresh);
    counts_.known += std::ssize(points) - std::ssize(fresh);
  });
}

RecordedCounts import_file(const Database& database, const fs::path& file, DateOrder date_order) {
  constexpr size_t kRowsPerWrite = 2000;  // other writers get their turn in between
  Recorder recorder(database, "import");
  RunSplitter splitter(file.stem(), date_order);
  std::vector<Row> rows;
  std::vector<size_t> run_of_row;
  const auto write = [&] {
    recorder.add(rows, run_of_row, splitter.runs());
    rows.clear();
    run_of_row.clear();
  };
  read_result_rows(file, [&](Row row) {
    run_of_row.push_back(splitter.place(row));
    rows.push_back(std::move(row));
    if (rows.size() == kRowsPerWrite) write();
  });
  write();
  return recorder.counts();
}

std::string series_digest(const PointSettings& settings) { return sha256_text(dump_json(settings)); }

}  // namespace stridewise
