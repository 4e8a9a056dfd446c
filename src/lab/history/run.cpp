#include "lab/history/run.h"

#include <algorithm>
#include <cstdlib>

#include "base/text.h"
#include "base/utc.h"

namespace stridewise {
namespace {

// A sweep names each point `<run_name>/<run_tag>`; ours may respell the tag to make it a folder's name.
std::string run_name_of(const Json& row) {
  std::string name = dimension_of(row, "run_name");
  const std::string tag = dimension_of(row, "run_tag");
  if (tag.empty() || name.find('/') == std::string::npos) return name;
  if (name.ends_with('/' + tag)) return name.substr(0, name.size() - tag.size() - 1);
  return dimension_of(row, "sweep_id").empty() ? name : name.substr(0, name.rfind('/'));
}

// An export states the run's id and time beside the two groups.
std::string exported_field(const Json& row, const char* key) {
  return row.contains(key) && row[key].is_string() ? row[key].get<std::string>() : "";
}

std::string stated_time(const Json& row) {
  for (const std::string& text :
       {exported_field(row, "timestamp"), dimension_of(row, "timestamp"), dimension_of(row, "date")}) {
    if (std::string time = utc_time_of(text); !time.empty()) return time;
  }
  return "";
}

// Rows that are dated one by one follow each other closely within a run.
bool are_far_apart(const std::string& time, const std::string& other) {
  constexpr int64_t kLongestPause = 3600;
  return !time.empty() && !other.empty() && std::abs(utc_seconds(time) - utc_seconds(other)) >= kLongestPause;
}

}  // namespace

std::string dimension_of(const Json& row, const std::string& key) {
  const Json& dimensions = row.at("dimensions");
  const auto found = dimensions.find(key);
  return found != dimensions.end() && found->is_string() ? found->get<std::string>() : "";
}

std::string status_of_row(const Json& row) {
  std::string status = dimension_of(row, "status");
  for (const char* failure : {"oom", "failed", "wrong", "over_max_kl"}) {
    if (status == failure) return status;
  }
  if (to_lower(dimension_of(row, "oom")) == "true") return "oom";
  const Json& metrics = row.at("metrics");
  if (metrics.empty()) return "failed";
  if (metrics.value("check_passed", Json(1)) == 0) return "wrong";
  for (const auto& item : metrics.items()) {
    if (item.key().starts_with("estimated_")) return "estimate";
  }
  return status.starts_with("estimate") ? "estimate" : "ok";
}

bool names_a_commit(std::string_view key) {
  constexpr std::array kNames = {"sha", "revision", "git_sha", "git_hash", "git_rev", "git_revision"};
  return key.find("commit") != std::string_view::npos || std::ranges::count(kNames, key) > 0;
}

std::string build_of_row(const Json& row) {
  for (const auto& item : row.at("dimensions").items()) {
    if (names_a_commit(item.key()) && item.value().is_string()) return item.value();
  }
  return dimension_of(row, "build");
}

std::string machine_of_row(const Json& row) {
  std::vector<std::string> names;
  names.reserve(kMachineKeys.size());
  for (const char* key : kMachineKeys) names.push_back(dimension_of(row, key));
  std::erase(names, "");
  return join(names, ", ");
}

size_t RunSplitter::place(const Json& row) {
  const std::string name = run_name_of(row);
  const std::string sweep = dimension_of(row, "sweep_id");
  // A pass through a sweep is one run, even if another build resumed it.
  const std::string pass = sweep.empty() ? build_of_row(row) : dimension_of(row, "sweep_pass");
  const auto [entry, is_new] =
      open_.try_emplace({name, sweep, pass, exported_field(row, "run_id"), dimension_of(row, "run_id")});
  OpenRun& open = entry->second;

  // A pass measures each point once, so a second row for one is from another process.
  const std::string point = dimension_of(row, "sweep_point");
  const std::string time = stated_time(row);
  if (is_new || open.sweep_points.contains(point) ||
      (sweep.empty() && are_far_apart(time, open.latest_time))) {
    open = {.index = runs_.size()};
    runs_.push_back({.name = name.empty() ? default_name_ : name,
                     .time = time,
                     .build = build_of_row(row),
                     .one_process = !point.empty()});
  }
  if (!time.empty()) open.latest_time = time;
  if (!point.empty()) open.sweep_points.insert(point);
  std::string& machine = runs_[open.index].machine;
  if (machine.empty()) machine = machine_of_row(row);  // a failed row names no device
  return open.index;
}

}  // namespace stridewise
