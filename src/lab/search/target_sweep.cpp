#include "lab/search/target_sweep.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress.h"
#include "inference/targets/estimate_json.h"
#include "inference/targets/estimate_text.h"
#include "lab/measure/dimensions.h"
#include "lab/rows/run_files.h"
#include "lab/search/journal.h"

namespace stridewise {
namespace {

struct CompiledPoint {
  std::string status = "ok";
  std::string reason;
  std::optional<TargetEstimate> estimate;
};

/// So that a mistake in the last point does not wait for hours of compiling.
void check_points(const Config& config, const std::vector<SweepPoint>& points) {
  for (const SweepPoint& point : points) {
    try {
      prepare_target(config.with(point.settings));
    } catch (const InputError& error) {
      throw InputError("at {}: {}", arguments_text(point.settings), error.what());
    }
  }
}

CompiledPoint compile_point(const TargetSetup& setup, TargetCompiler& compiler) {
  try {
    TargetEstimate estimate = estimate_on_target(setup, compiler);
    if (estimate.fits()) return {.estimate = std::move(estimate)};
    return {"oom", fit_text(estimate), std::move(estimate)};
  } catch (const Error& error) {
    return {"failed", error.what()};
  }
}

Json estimate_row(const Config& config, const SweepPoint& point, const TargetSetup& setup,
                  const CompiledPoint& compiled, const Overrides& labels) {
  Json dimensions = maxtext_dimensions(config, point.pair_id, point.run_tag);
  for (const auto& [key, value] : labels) dimensions[key] = value;
  dimensions["oom"] = compiled.status == "oom" ? "True" : "False";
  dimensions["estimate"] = "True";
  dimensions["target"] = setup.target.name;
  dimensions["device_count"] = std::to_string(setup.target.devices);
  dimensions.update(build_dimensions(config));
  if (compiled.estimate) dimensions.update(estimate_labels(setup, *compiled.estimate));
  for (const auto& [key, value] : point.settings) dimensions.emplace(key, value);
  dimensions["status"] = compiled.status;
  dimensions["reason"] = compiled.reason;
  return {{"metrics", compiled.status == "ok" ? estimate_metrics(setup, *compiled.estimate) : Json::object()},
          {"dimensions", std::move(dimensions)}};
}

}  // namespace

SweepResult sweep_target(const Config& given) {
  const Metadata metadata = sweep_metadata(given);
  SweepResult result{.points = sweep_points(given, metadata.pairs)};
  check_points(given, result.points);

  Journal journal(given, result.points);
  result.folder = run_folder(journal.config());
  result.unsaved_mark = journal.mark_unsaved();
  save_config(journal.config());

  TargetCompiler compiler;
  const auto done = [&] { return static_cast<double>(journal.rows().size()); };
  Progress progress("compiling", static_cast<double>(result.points.size()), done());
  for (size_t index = 0; index < result.points.size(); ++index) {
    if (journal.rows().contains(index)) continue;
    const SweepPoint& point = result.points[index];
    Overrides settings = point.settings;
    settings.emplace_back("run_name", journal.config().text("run_name") + "/" + point.folder);
    if (given.with(point.settings).flag("dump_hlo")) {  // every point's modules have the same names
      const std::filesystem::path dumps = given.text("dump_hlo_local_dir");
      settings.emplace_back("dump_hlo_local_dir", (dumps / point.folder).string());
    }
    const Config config = journal.config().with(settings);
    save_config(config);

    const TargetSetup setup = prepare_target(config);
    const CompiledPoint compiled = compile_point(setup, compiler);
    journal.record(index, estimate_row(config, point, setup, compiled, metadata.labels));
    if (!compiled.reason.empty()) warn("at {}: {}", arguments_text(point.settings), compiled.reason);
    if (compiled.estimate) {
      write_file(run_folder(config) / "estimate.json",
                 dump_json(estimate_document(setup, *compiled.estimate), 2) + '\n');
    }
    progress.update(done(), fmt::format("{} of {} points", journal.rows().size(), result.points.size()));
  }
  for (const auto& [index, row] : journal.rows()) result.rows.push_back(row);
  return result;
}

}  // namespace stridewise
