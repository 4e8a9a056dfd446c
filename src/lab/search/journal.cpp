#include "lab/search/journal.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <optional>
#include <system_error>
#include <utility>

#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/progress.h"
#include "lab/search/inputs.h"

namespace stridewise {
namespace {

std::string sweep_id_of(const Config& config, const std::vector<SweepPoint>& points) {
  Json settings = config.to_json();
  for (const char* place :
       {"run_name", "base_output_directory", "tensorboard_dir", "checkpoint_dir", "metrics_dir"}) {
    settings.erase(place);
  }
  std::string text = dump_json(settings);
  text += config.origin("weight_dtype") == Origin::builtin ? "as stored" : "converted";
  for (const SweepPoint& point : points) text += point.run_tag + '\n';
  uint64_t hash = 0;
  for (const char byte : text) hash = mix_bits(hash ^ static_cast<unsigned char>(byte));
  return fmt::format("{:016x}", hash);
}

// An empty file that marks a run whose name came from the clock, so that finding it reads no other run's
// rows.
std::string marker_name(const std::string& sweep_id) { return ".sweep-" + sweep_id; }

std::string unsaved_mark_name(const std::string& sweep_id, const SweepPass& pass) {
  return fmt::format("{}-{}-unsaved", marker_name(sweep_id), pass.number);
}

bool is_finished(const fs::path& folder, const std::string& sweep_id, const SweepPass& pass, size_t points) {
  return pass.rows.size() == points && !is_present(folder / unsaved_mark_name(sweep_id, pass));
}

SweepPass latest_pass(const fs::path& folder, const std::string& sweep_id, size_t points) {
  SweepPass latest;
  read_rows(folder / kRowsFile, [&](Row row) {
    const std::optional<SweepPlace> place = row.place();
    if (!place || place->sweep != sweep_id) return;
    if (row.lost_metrics) {
      warn("a row in {} is passed over: its metrics must be numbers", (folder / kRowsFile).string());
      return;
    }
    if (place->pass > latest.number) latest = {.number = place->pass};
    if (place->pass == latest.number && place->point < points) latest.rows[place->point] = std::move(row);
  });
  return latest;
}

std::string run_name_for(const RunFiles& given, const std::string& sweep_id, size_t points) {
  if (!given.is_named_by_clock) return given.name;
  fs::path latest;  // names end in the time, so the latest sorts last
  std::error_code unreadable;
  for (const auto& entry : fs::directory_iterator(given.root.local, unreadable)) {
    if (is_present(entry.path() / marker_name(sweep_id)) &&
        strverscmp(entry.path().c_str(), latest.c_str()) > 0)
      latest = entry.path();
  }
  const bool unfinished =
      !latest.empty() && !is_finished(latest, sweep_id, latest_pass(latest, sweep_id, points), points);
  return unfinished ? latest.filename().string() : claim_run_name(given);
}

}  // namespace

Journal::Journal(const Config& config, std::vector<SweepPoint> points)
    : points_(std::move(points)),
      sweep_id_(sweep_id_of(config, points_)),
      given_(run_files(config)),
      name_(run_name_for(given_, sweep_id_, points_.size())),
      config_(config.with({{"run_name", name_}})),
      folder_(given_.root.local / name_),
      log_(folder_ / kRowsFile),
      pass_(latest_pass(folder_, sweep_id_, points_.size())) {
  if (given_.is_named_by_clock) write_file(folder_ / marker_name(sweep_id_), "");
  const Json inputs = sweep_inputs(config);
  const fs::path mark = folder_ / unsaved_mark_name(sweep_id_, pass_);
  const std::string changed = is_present(mark) ? changed_inputs(read_bytes(mark), inputs) : "";
  if (is_finished(folder_, sweep_id_, pass_, points_.size())) {
    note("{} holds a finished run of this sweep: measuring again, and keeping its rows", folder_.string());
    pass_ = {.number = pass_.number + 1};
  } else if (!pass_.rows.empty() && !changed.empty()) {
    warn("not resuming the sweep in {}, because {} changed: measuring all points again, and keeping its rows",
         folder_.string(), changed);
    pass_ = {.number = pass_.number + 1};
    fs::remove(mark);
  } else if (!pass_.rows.empty()) {
    note("resuming the sweep in {}: {} of {} points are done", folder_.string(), pass_.rows.size(),
         points_.size());
  }
  write_file(folder_ / unsaved_mark_name(sweep_id_, pass_), dump_json(inputs));
  save_config(config_);
}

std::optional<Overrides> Journal::recorded_anchor() const {
  for (const auto& [index, row] : pass_.rows) {
    if (row.metrics.empty()) continue;
    if (std::optional<Overrides> anchor = row.anchor()) return anchor;
    throw InputError("a row in {} has a damaged anchor; give another run_name", folder_.string());
  }
  return std::nullopt;
}

Config Journal::config_of(const SweepPoint& point, const std::string& folder) const {
  Overrides settings = point.settings;
  settings.emplace_back("run_name", name_ + "/" + folder);
  return config_.with(settings);
}

SweepResult Journal::complete(
    const std::string& activity, std::span<const size_t> order,
    const std::function<Row(const SweepPoint&, const Config&, const SweepPlace&)>& run) {
  const auto done = [&] { return static_cast<double>(pass_.rows.size()); };
  Progress progress(activity, static_cast<double>(points_.size()), done());
  for (const size_t index : order) {
    if (pass_.rows.contains(index)) continue;
    const SweepPoint& point = points_[index];
    const Row& row = pass_.rows[index] =
        run(point, config_of(point, point.folder), {sweep_id_, pass_.number, index});
    log_.append(row);
    if (!row.reason().empty()) warn("at {}: {}", arguments_text(point.settings), row.reason());
    progress.update(done(), fmt::format("{} of {} points", pass_.rows.size(), points_.size()));
  }
  SweepResult result{
      .points = points_, .folder = folder_, .unsaved_mark = folder_ / unsaved_mark_name(sweep_id_, pass_)};
  for (const auto& [index, row] : pass_.rows) result.rows.push_back(row);
  return result;
}

}  // namespace stridewise
