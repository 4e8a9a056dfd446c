#include "lab/load/load_row.h"

#include "base/host.h"
#include "lab/measure/dimensions.h"
#include "lab/rows/row_json.h"

namespace stridewise::load {

Row load_row(const Config& config, const SweepPoint& point, const std::optional<LoadResult>& result,
             const std::optional<Fault>& fault) {
  Row row = {.dimensions = point.settings};
  row.add_dimensions(format_dimensions());
  for (const char* key : {"server", "url", "model", "base_output_directory", "run_name"}) {
    if (!config.text(key).empty()) row.add_dimensions({{key, config.text(key)}});
  }
  row.add_dimensions(config.server_values());
  if (!config.text("server").empty()) row.set_dimension("device", processor_name());
  row.add_dimensions({{"run_tag", point.run_tag}, {kConfigDimension, dump_json(config.to_json())}});
  row.set_outcome(fault);
  if (!result) return row;
  row.add_dimensions({{"served_model_id", result->form.model},
                      {"request_path", result->form.is_chat ? "/v1/chat/completions" : "/v1/completions"}});
  row.set_dimension("request_text", workload_text(workload_of(config), result->pressure));
  if (!config.text("dataset_file").empty())
    row.set_dimension("dataset", fs::path(config.text("dataset_file")).filename());
  row.add_dimensions(distributions_of(result->figures));
  row.metrics = metrics_of(result->figures, result->pressure);
  return row;
}

Json load_document(const Row& row) {
  Json document = row_json(row)["metrics"];
  for (const auto& [name, value] : row.dimensions) {
    if (name != kConfigDimension && !document.contains(name)) document[name] = value;
  }
  return document;
}

}  // namespace stridewise::load
