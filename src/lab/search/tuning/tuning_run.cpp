#include "lab/search/tuning/tuning_run.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/error.h"
#include "base/files.h"
#include "lab/history/history.h"
#include "lab/measure/points.h"
#include "lab/report/report.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"
#include "lab/search/sweep.h"
#include "lab/search/tuning/target_start.h"
#include "lab/search/tuning/tuned_config.h"
#include "lab/search/tuning/tuning_text.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise {
namespace {

constexpr double kWritingSeconds = 0.25;  // kept back for the files, with a fiftieth of the budget
constexpr double kCompilingShare = 0.4;   // of the budget, where the device can then be timed

std::vector<Overrides> pairs_of_metadata(const Config& config) {
  std::vector<Overrides> pairs;
  for (const LayoutPair& pair : sweep_metadata(config).pairs) {
    pairs.push_back(
        {{kPrefillOrderKey, order_text(pair.prefill)}, {kArOrderKey, order_text(pair.autoregressive)}});
  }
  return pairs;
}

Tuning tune_anywhere(const Config& config, const Machine& machine, double deadline) {
  if (config.text("target").empty()) return tune(config, machine, deadline, pairs_of_metadata(config));
  const xla::Target target = xla::parse_target(config.text("target"));
  if (target.platform != xla::Platform::tpu) {
    throw InputError(
        "the compiler for {} estimates no times to tune by; run tune on that device, without target",
        target.name);
  }
  const double seconds = deadline - machine.clock();
  if (xla::attached_accelerator() != xla::Platform::tpu) return tune_by_estimates(config, seconds);

  std::vector<std::string> notes;
  const std::vector<Overrides> shortlist = compiled_shortlist(config, kCompilingShare * seconds, notes);
  Tuning tuning = tune(config.with({{"target", ""}, {"backend", "xla"}}), machine, deadline, shortlist);
  tuning.notes.insert(tuning.notes.begin(), notes.begin(), notes.end());
  return tuning;
}

// The dimensions by which a sweep's rows are told from those of another run in the same file.
std::string mark_as_one_run(std::vector<Json>& rows) {
  std::random_device random;
  std::string id = fmt::format("tune{:08x}{:08x}", random(), random());
  for (size_t index = 0; index < rows.size(); ++index) {
    Json& dimensions = rows[index]["dimensions"];
    dimensions["sweep_id"] = id;
    dimensions["sweep_pass"] = "1";
    dimensions["sweep_point"] = std::to_string(index);
  }
  return id;
}

}  // namespace

Json run_tuning(const Config& config, const Machine& machine, double began) {
  const std::filesystem::path folder = std::filesystem::absolute(run_folder(config)).lexically_normal();
  RowLog log(folder / kRowsFile);  // now, so that a folder that cannot be written costs no search

  Tuning tuning = tune_anywhere(config, machine, began + 0.98 * config.number("budget") - kWritingSeconds);
  const std::string id = mark_as_one_run(tuning.rows);
  for (const Json& row : tuning.rows) log.append(row);

  Json document = tuning_json(tuning, config);
  document["config_file"] = nullptr;
  if (tuning.verdict != Verdict::nothing_meets) {
    write_file(folder / "tuned.yml", tuned_yaml(config.with(merged(tuning.start, tuning.change))));
    document["config_file"] = (folder / "tuned.yml").string();
  }
  Json stored = document;
  stored["sweep_id"] = id;
  stored["trials"] = tuning.trial_rows;
  write_file(folder / kTuningFile, dump_json(stored, 2) + '\n');
  save_profiles(config.with({{"run_name", config.text("run_name") + "/" + tuning.run_tag}}), tuning.profiles);

  record_run(config.text("history_file"), "tune", tuning.rows);
  const std::optional<std::filesystem::path> report =
      write_run_report(folder, tuning.rows, config.text("history_file"));
  document["report_file"] = report ? Json(report->string()) : Json();
  document["seconds"] = machine.clock() - began;
  return document;
}

}  // namespace stridewise
