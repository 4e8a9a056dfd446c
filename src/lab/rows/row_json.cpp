#include "lab/rows/row_json.h"

#include <algorithm>
#include <cmath>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "lab/rows/old_names.h"

namespace stridewise {
namespace {

Json number_of(const Metric& metric) {
  return metric.is_count ? Json(static_cast<int64_t>(metric.value)) : Json(metric.value);
}

void collect_numbers(Row& row, const std::string& prefix, const Json& group) {
  constexpr size_t kLongestMetricName = 1000;
  constexpr double kLargestCount = 0x1p53;  // that a double holds exactly
  for (const auto& item : group.items()) {
    if (prefix.size() + item.key().size() > kLongestMetricName || row.metrics.size() > kMostJsonKeys) {
      throw InputError("a row is past the limit of {} metrics with names of {} bytes; remove it",
                       kMostJsonKeys, kLongestMetricName);
    }
    const Json& value = item.value();
    const double number = value.is_number() ? value.get<double>() : NAN;
    if (value.is_object()) {
      collect_numbers(row, prefix + item.key() + "_", value);
    } else if (std::isfinite(number)) {
      row.set_metric(
          {prefix + item.key(), number, value.is_number_integer() && std::abs(number) <= kLargestCount});
    } else {
      row.lost_metrics = true;
    }
  }
}

std::string python_text(const Json& value) {
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  return value.is_null() ? "None" : plain_text(value);
}

bool has_object(const Json& document, const char* key) {
  return document.contains(key) && document[key].is_object();
}

Row row_of_parts(const Json& groups, const Json& document) {
  Row row;
  collect_numbers(row, "", groups);
  if (std::ranges::any_of(groups, &Json::is_object)) row.metrics = with_current_names(row.metrics);
  if (!has_object(document, "dimensions")) return row;
  for (const auto& item : document["dimensions"].items())
    row.dimensions.emplace_back(item.key(), python_text(item.value()));
  return row;
}

Row row_of_bench_log(const Json& log) {
  Json groups = log;
  for (const char* key : {"dimensions", "flattened_results", "samples_in_ms", "exit_status"})
    groups.erase(key);
  Row row = row_of_parts(groups, log);
  // MaxText's log states no settings, but this one keeps unlike batches apart.
  const auto batch = std::ranges::find(row.metrics, "autoregressive_global_batch_size", &Metric::name);
  if (batch != row.metrics.end() && !row.has_dimension("per_device_batch_size"))
    row.set_dimension("global_batch_size", dump_json(number_of(*batch)));
  return row;
}

}  // namespace

std::optional<Row> row_from_json(const Json& document) {
  if (has_object(document, "metrics") && has_object(document, "dimensions")) {
    if (std::ranges::any_of(document["metrics"], &Json::is_string))
      warn("metrics that are text are dropped; write numbers without quotes");
    Row row = row_of_parts(document["metrics"], document);
    const auto exported = [&](const char* key) {
      return document.contains(key) && document[key].is_string() ? document[key].get<std::string>() : "";
    };
    row.run_id = exported("run_id");
    row.timestamp = exported("timestamp");
    return row;
  }
  for (const char* group : {"sizes", "prefill", "autoregressive", "Prefill", "AutoRegressive"}) {
    if (has_object(document, group)) return row_of_bench_log(document);
  }
  return std::nullopt;
}

std::vector<Metric> metrics_of_groups(const Json& groups) {
  Row row;
  collect_numbers(row, "", groups);
  for (Metric& metric : row.metrics) metric.name = to_lower(metric.name);
  return row.metrics;
}

Json row_json(const Row& row) {
  Json document = {{"metrics", Json::object()}, {"dimensions", Json::object()}};
  for (const Metric& metric : row.metrics) document["metrics"][metric.name] = number_of(metric);
  for (const auto& [name, value] : row.dimensions) document["dimensions"][name] = value;
  if (!row.run_id.empty()) document["run_id"] = row.run_id;
  if (!row.timestamp.empty()) document["timestamp"] = row.timestamp;
  return document;
}

Json rows_json(std::span<const Row> rows) {
  Json array = Json::array();
  for (const Row& row : rows) array.push_back(row_json(row));
  return array;
}

std::string rows_text(std::span<const Row> rows) {
  std::string lines;
  for (const Row& row : rows) lines += dump_json(row_json(row)) + '\n';
  return lines;
}

}  // namespace stridewise
