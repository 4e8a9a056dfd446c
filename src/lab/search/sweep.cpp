#include "lab/search/sweep.h"

#include <algorithm>
#include <optional>
#include <utility>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress.h"
#include "lab/measure/bench_text.h"
#include "lab/measure/outcome.h"
#include "lab/measure/result.h"
#include "lab/rows/run_files.h"
#include "lab/search/journal.h"
#include "lab/search/shard.h"
#include "lab/search/survey.h"

namespace stridewise {
namespace {

Outcome measure_point(Lab& lab, const BenchSetup& setup, bool with_quality, const Aborts& aborts) {
  Outcome outcome;
  const std::optional<Fault> fault = fault_of_running([&] {
    aborts.begin(setup.config.text("run_name"));
    outcome = outcome_of(setup, lab.measure(setup, with_quality));
  });
  return fault ? Outcome{fault->status, fault->reason} : outcome;
}

void save_point_files(const BenchSetup& setup, const Measurement& measurement) {
  const Json document = result_document(setup, measurement);
  write_file(run_folder(setup.config) / "result.json", dump_json(document, 2) + '\n');
  if (measurement.turns) save_operations(setup.config, measurement.ranked_profile);
  save_profiles(setup.config, measurement.profiles);
  save_requested_logs(setup.config, document);
}

// Ratios compare only against one anchor, so a resumed sweep keeps the one that its measured rows have.
std::optional<Overrides> recorded_anchor(const Journal& journal) {
  for (const auto& [index, row] : journal.rows()) {
    if (row["metrics"].empty()) continue;
    try {
      return try_parse_json(row["dimensions"].at("anchor").get<std::string>(), "a row's anchor")
          .get<Overrides>();
    } catch (const Json::exception&) {
      throw InputError("a row in {} has a damaged anchor; give another run_name",
                       run_folder(journal.config()).string());
    }
  }
  return std::nullopt;
}

// The first that runs. If none does, the points will fail too, each with its own reason.
Overrides open_anchor(const Config& config, const std::vector<Overrides>& candidates, Lab& lab,
                      const Aborts& aborts) {
  for (const Overrides& candidate : candidates) {
    const std::string name = candidate.empty() ? "the config as given" : arguments_text(candidate);
    try {
      aborts.begin("anchor " + name);
      lab.set_anchor(lab.prepare(config.with(candidate)));
      return candidate;
    } catch (const RunError& error) {
      warn("{} cannot be the anchor: {}", name, error.what());
    }
  }
  return {};
}

// The first point that fits in memory.
const SweepPoint& common_point(const std::vector<SweepPoint>& points, const Survey& survey) {
  const auto fits = [&](const SweepPoint& point) {
    return std::ranges::count(survey.anchors, point.settings) > 0;
  };
  const auto found = std::ranges::find_if(points, fits);
  return found != points.end() ? *found : points.front();
}

}  // namespace

Metadata sweep_metadata(const Config& config) {
  const std::string file = config.text("inference_metadata_file");
  return file.empty() ? Metadata{} : read_metadata(file);
}

SweepResult sweep(const Config& given, Lab& lab, const Aborts& aborts) {
  const Metadata metadata = sweep_metadata(given);
  const std::vector<SweepPoint> all = sweep_points(given, metadata.pairs);
  const std::optional<PointRange> shard = requested_shard(given, all.size());
  SweepResult result{.points = points_in_shard(given, all)};
  const Survey survey = survey_points(given, all, lab);  // of all, so that every shard has the same anchor

  for (const auto& [key, value] : metadata.labels) {
    if (key == "accelerator" && !choose_plugin(given.with(all.front().settings)))
      note("the metadata file labels the rows accelerator={}, but they are measured on this machine's CPU",
           value);
  }

  Journal journal(given, result.points);
  const Config& config = journal.config();
  result.folder = run_folder(config);
  result.unsaved_mark = journal.mark_unsaved();
  save_config(config);
  if (const std::optional<Overrides> recorded = recorded_anchor(journal)) {
    result.anchor = *recorded;
    aborts.announce("the recorded anchor");
    lab.set_anchor(lab.prepare(config.with(result.anchor)));
  } else {
    result.anchor = open_anchor(config, survey.anchors, lab, aborts);
  }

  const auto prepare = [&](const SweepPoint& point, const std::string& folder) {
    Overrides settings = point.settings;
    settings.emplace_back("run_name", config.text("run_name") + "/" + folder);
    return lab.prepare(config.with(settings));
  };
  if (shard && journal.rows().empty()) {
    const SweepPoint& common = common_point(all, survey);
    const BenchSetup setup = prepare(common, "common");
    const Outcome outcome = measure_point(lab, setup, survey.with_quality, aborts);
    write_file(result.folder / kCommonPointFile,
               dump_json(point_row(common, setup, outcome, metadata.labels, result.anchor)) + '\n');
  }

  const PointRange own = shard.value_or(PointRange{0, all.size()});
  const auto done = [&] { return static_cast<double>(journal.rows().size()); };
  Progress progress("sweep", static_cast<double>(result.points.size()), done());
  for (const size_t place : survey.order) {
    const size_t index = place - own.first;
    if (!own.contains(place) || journal.rows().contains(index)) continue;
    const SweepPoint& point = result.points[index];
    const BenchSetup setup = prepare(point, point.folder);
    save_config(setup.config);

    const Outcome outcome = measure_point(lab, setup, survey.with_quality, aborts);
    journal.record(index, point_row(point, setup, outcome, metadata.labels, result.anchor));
    if (!outcome.reason.empty()) warn("at {}: {}", arguments_text(point.settings), outcome.reason);
    if (outcome.measurement) {
      warn_of_large_loss(*outcome.measurement, arguments_text(point.settings));
      save_point_files(setup, *outcome.measurement);
    }
    progress.update(done(), fmt::format("{} of {} points", journal.rows().size(), result.points.size()));
  }
  for (const auto& [index, row] : journal.rows()) result.rows.push_back(row);
  return result;
}

}  // namespace stridewise
