#include "lab/search/journal.h"

#include <algorithm>
#include <charconv>
#include <optional>
#include <system_error>
#include <utility>

#include "base/files.h"
#include "base/log.h"
#include "base/numbers.h"
#include "lab/rows/run_files.h"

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

bool is_finished(const std::filesystem::path& folder, const std::string& sweep_id, const SweepPass& pass,
                 size_t points) {
  std::error_code unreadable;
  return pass.rows.size() == points &&
         !std::filesystem::exists(folder / unsaved_mark_name(sweep_id, pass), unreadable);
}

std::optional<int> number_in(const Json& dimensions, const char* key) {
  if (!dimensions.contains(key) || !dimensions[key].is_string()) return std::nullopt;
  const auto& text = dimensions[key].get_ref<const std::string&>();
  int number = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), number).ec != std::errc()) return std::nullopt;
  return number;
}

bool is_as_written(const Json& row) {
  return std::ranges::all_of(row["metrics"], &Json::is_number) &&
         std::ranges::all_of(row["dimensions"], &Json::is_string);
}

SweepPass latest_pass(const std::filesystem::path& folder, const std::string& sweep_id, size_t points) {
  SweepPass latest;
  read_rows(folder / kRowsFile, [&](Json row) {
    const Json& dimensions = row["dimensions"];
    if (dimensions.value("sweep_id", Json()) != sweep_id) return;
    if (!is_as_written(row)) {
      warn("a row in {} is passed over: its metrics must be numbers and its dimensions strings",
           (folder / kRowsFile).string());
      return;
    }
    const int pass = number_in(dimensions, "sweep_pass").value_or(0);
    const auto point = static_cast<size_t>(number_in(dimensions, "sweep_point").value_or(-1));
    if (pass > latest.number) latest = {.number = pass};
    if (pass == latest.number && point < points) latest.rows[point] = std::move(row);
  });
  return latest;
}

std::string run_name_for(const Config& config, const std::string& sweep_id, size_t points) {
  if (config.origin("run_name") != Origin::derived) return config.text("run_name");
  std::filesystem::path latest;  // names end in the time, so the latest sorts last
  std::error_code unreadable;
  for (const auto& entry : std::filesystem::directory_iterator(output_root(config), unreadable)) {
    if (std::filesystem::exists(entry.path() / marker_name(sweep_id), unreadable))
      latest = std::max(latest, entry.path());
  }
  const bool unfinished =
      !latest.empty() && !is_finished(latest, sweep_id, latest_pass(latest, sweep_id, points), points);
  return unfinished ? latest.filename().string() : config.text("run_name");
}

}  // namespace

Journal::Journal(const Config& config, const std::vector<SweepPoint>& points)
    : sweep_id_(sweep_id_of(config, points)),
      config_(config.with({{"run_name", run_name_for(config, sweep_id_, points.size())}})),
      log_(run_folder(config_) / kRowsFile),
      pass_(latest_pass(run_folder(config_), sweep_id_, points.size())) {
  const std::filesystem::path folder = run_folder(config_);
  if (config.origin("run_name") == Origin::derived) write_file(folder / marker_name(sweep_id_), "");
  if (is_finished(folder, sweep_id_, pass_, points.size())) {
    note("{} holds a finished run of this sweep: measuring again, and keeping its rows", folder.string());
    pass_ = {.number = pass_.number + 1};
  } else if (!pass_.rows.empty()) {
    note("resuming the sweep in {}: {} of {} points are done", folder.string(), pass_.rows.size(),
         points.size());
  }
}

void Journal::record(size_t point, Json row) {
  Json& dimensions = row["dimensions"];
  dimensions["sweep_id"] = sweep_id_;
  dimensions["sweep_pass"] = std::to_string(pass_.number);
  dimensions["sweep_point"] = std::to_string(point);
  log_.append(row);
  pass_.rows[point] = std::move(row);
}

std::filesystem::path Journal::mark_unsaved() const {
  std::filesystem::path mark = run_folder(config_) / unsaved_mark_name(sweep_id_, pass_);
  write_file(mark, "");
  return mark;
}

}  // namespace stridewise
