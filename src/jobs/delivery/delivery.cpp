#include "jobs/delivery/delivery.h"

#include <algorithm>
#include <functional>

#include "base/bucket.h"
#include "base/error.h"
#include "base/files.h"
#include "jobs/delivery/bigquery.h"
#include "jobs/delivery/conclusion.h"
#include "jobs/spec/command.h"
#include "lab/history/history.h"
#include "lab/report/report.h"
#include "lab/rows/row_log.h"

namespace stridewise::jobs {
namespace {

struct Destination {
  std::string name;
  Words command;  // empty for a local copy
  std::function<void(const Stop&)> send;
};

Destination upload_to(const std::string& address, const Words& command) {
  return {address, command, [=](const Stop& stop) {
            require_command("upload to " + address, command, {.seconds = 6 * 3600, .stop = &stop});
          }};
}

std::vector<Destination> destinations_of(const Job& job) {
  std::vector<Destination> all;
  const fs::path report = report_file(job);
  const std::string output = job.gcs_output + report.filename().string();
  if (is_bucket_address(output)) {
    all.push_back(upload_to(output, file_upload_command(report, output)));
  } else if (output != report) {
    all.push_back({output, {}, [=](const Stop&) { write_file(output, read_bytes(report, SIZE_MAX)); }});
  }
  const auto add_folder = [&](const std::string& folder, const std::string& name) {
    const std::string address = address_below(job.base_output_directory, name);
    if (is_bucket_address(address)) all.push_back(upload_to(address, folder_upload_command(folder, address)));
  };
  add_folder(job.folder, job.id);
  if (job.own_sweep && job.run_folder != job.folder) add_folder(job.run_folder, job.run_name);
  for (const std::string_view table : kBigQueryTables) {
    if (job.dataset.name.empty()) break;
    all.push_back({fmt::format("{}.{}", job.dataset.name, table), load_command(job, table),
                   [&job, table](const Stop& stop) { load_table(job, table, stop); }});
  }
  return all;
}

bool has_reached(const JobState& state, const Destination& destination) {
  return std::ranges::count(state.delivered, destination.name) > 0;
}

}  // namespace

Words deliver(LaunchRecord& record) {
  const JobState state = record.state();
  const Job& job = state.job;
  if (!fs::exists(report_file(job))) return {fmt::format("{} is gone", report_file(job).string())};
  std::vector<Row> rows;
  read_rows(report_file(job), [&](Row row) { rows.push_back(std::move(row)); });
  record_run(job.history_file, "job", rows, xlml_job(state));
  if (state.exit_status == 0 || rows.size() > 1) write_run_report(job.folder, rows, job.history_file);
  if (!job.dataset.name.empty()) write_table_files(state, rows);

  const Stop stop = Stop::from_now();  // a cancelled job is delivered too, unless the user insists
  Words failures;
  for (const Destination& destination : destinations_of(job)) {
    if (has_reached(state, destination)) continue;
    try {
      destination.send(stop);
      record.change([&](JobState& changed) { changed.delivered.push_back(destination.name); });
      say(job.name, "delivered to " + destination.name);
    } catch (const Error& error) {
      failures.emplace_back(error.what());
      // The tables come last, and each waits for those before it.
      if (!destination.command.empty() && destination.command.front() == bq_program()) break;
    }
  }
  return failures;
}

bool is_delivered(const JobState& state) {
  return std::ranges::all_of(destinations_of(state.job),
                             [&](const Destination& destination) { return has_reached(state, destination); });
}

std::vector<Words> delivery_commands(const Job& job) {
  std::vector<Words> commands;
  for (const Destination& destination : destinations_of(job)) {
    if (!destination.command.empty()) commands.push_back(destination.command);
  }
  return commands;
}

}  // namespace stridewise::jobs
