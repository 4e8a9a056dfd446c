#include "jobs/delivery/bigquery.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/shell.h"

namespace stridewise::jobs {
namespace {

fs::path table_file(const Job& job, std::string_view table, std::string_view ending) {
  return fs::path(job.folder) / "bigquery" / fmt::format("{}{}", table, ending);
}

class TableFile {
 public:
  /// Each column's name and type.
  TableFile(std::string_view table, Overrides columns) : table_(table), columns_(std::move(columns)) {}

  void add(const Json::array_t& values) {
    Json row;
    for (size_t column = 0; column < columns_.size(); ++column) row[columns_[column].first] = values[column];
    lines_ += dump_json(row) + '\n';
  }

  void write(const Job& job) const {
    Json schema = Json::array();
    for (const auto& [name, type] : columns_)
      schema.push_back({{"name", name}, {"type", type}, {"mode", "REQUIRED"}});
    write_file(table_file(job, table_, ".schema.json"), dump_json(schema, 2) + '\n');
    write_file(table_file(job, table_, ".ndjson"), lines_);
  }

 private:
  std::string_view table_;
  Overrides columns_;
  std::string lines_;
};

// BigQuery runs a job of one id once only.
std::string load_id(const Job& job, std::string_view table, int round) {
  return fmt::format("stridewise_{}_{}_{}", job.uuid, table, round);
}

Words bq_with_global_flags(const Job& job, const std::string& location) {
  Words words = {bq_program(), "--headless"};
  if (!job.dataset.project.empty()) words.push_back("--project_id=" + job.dataset.project);
  if (!location.empty()) words.push_back("--location=" + location);
  return words;
}

// A job in a single region is found only there. The refusal of a second one names it as PROJECT:LOCATION.ID.
std::string location_of_load(const Job& job, const ChildResult& refusal, const std::string& id) {
  std::string text = refusal.out + refusal.err;
  std::erase(text, '\n');  // bq wraps its lines, even within a word
  const size_t end = text.find('.' + id);
  const size_t start = text.rfind(':', end) + 1;
  return end == std::string::npos || !job.dataset.location.empty() ? job.dataset.location
                                                                   : text.substr(start, end - start);
}

// A load is all or nothing.
bool earlier_load_succeeded(const Job& job, const ChildResult& refusal, const std::string& id) {
  const ChildResult shown = require_command("ask about the earlier load " + id,
                                            bq_with_global_flags(job, location_of_load(job, refusal, id)) +
                                                Words{"--format=json", "show", "-j", id});
  const Json document =
      try_parse_json(shown.out.substr(std::min(shown.out.find('{'), shown.out.size())), "bq's answer");
  const Json status = document.is_object() ? document.value("status", Json::object()) : Json::object();
  if (status.value("state", "") != "DONE") throw RunError("the earlier load {} has not ended yet", id);
  return !status.contains("errorResult");
}

}  // namespace

std::string bq_program() {
  const std::string named = environment_value("STRIDEWISE_BQ");
  return named.empty() ? "bq" : named;
}

XlmlJob xlml_job(const JobState& state) {
  const Job& job = state.job;
  return {job.uuid, state.ended_at, job.owner, job.name, static_cast<JobStatus>(state.status)};
}

void write_table_files(const JobState& state, const std::vector<Row>& rows) {
  const Job& job = state.job;
  TableFile jobs("job_history", {{"uuid", "STRING"},
                                 {"timestamp", "TIMESTAMP"},
                                 {"owner", "STRING"},
                                 {"job_name", "STRING"},
                                 {"job_status", "INTEGER"}});
  TableFile metrics("metric_history",
                    {{"job_uuid", "STRING"}, {"metric_key", "STRING"}, {"metric_value", "FLOAT"}});
  TableFile metadata("metadata_history",
                     {{"job_uuid", "STRING"}, {"metadata_key", "STRING"}, {"metadata_value", "STRING"}});
  const XlmlJob whole = xlml_job(state);
  int64_t line = 0;
  for (Row row : rows) {
    for (const auto& [key, value] : job.provenance) row.add_dimensions({{key, value}});
    const std::string id = job_of_line(whole, line++).uuid;
    jobs.add({id, whole.timestamp, whole.owner, whole.name, state.status});
    for (const Metric& metric : row.metrics) metrics.add({id, metric.name, metric.value});
    for (const auto& [key, value] : row.dimensions) metadata.add({id, key, value});
  }
  for (const TableFile* file : {&jobs, &metrics, &metadata}) file->write(job);
}

Words load_command(const Job& job, std::string_view table, int round) {
  return bq_with_global_flags(job, job.dataset.location) +
         Words{"--job_id=" + load_id(job, table, round), "load",
               "--source_format=NEWLINE_DELIMITED_JSON", fmt::format("{}.{}", job.dataset.name, table),
               table_file(job, table, ".ndjson"),        table_file(job, table, ".schema.json")};
}

void load_table(const Job& job, std::string_view table, const Stop& stop) {
  if (fs::is_empty(table_file(job, table, ".ndjson"))) return;
  for (int round = 0;; ++round) {
    const ChildResult loaded = run_command(load_command(job, table, round), {.seconds = 3600, .stop = &stop});
    if (loaded.status == 0) return;
    if (!mentions(loaded, "Already Exists"))
      throw RunError("cannot load {}: {}", table, failure_text(loaded));
    if (earlier_load_succeeded(job, loaded, load_id(job, table, round))) return;
  }
}

}  // namespace stridewise::jobs
