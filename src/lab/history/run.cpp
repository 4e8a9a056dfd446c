#include "lab/history/run.h"

#include <algorithm>
#include <cstdlib>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

// A sweep names each point `<run_name>/<run_tag>`; ours may respell the tag to make it a folder's name.
std::string run_name_of(const Row& row) {
  std::string name = row.dimension("run_name");
  const std::string& tag = row.dimension("run_tag");
  if (tag.empty() || name.find('/') == std::string::npos) return name;
  if (name.ends_with('/' + tag)) return name.substr(0, name.size() - tag.size() - 1);
  return row.dimension("sweep_id").empty() ? name : name.substr(0, name.rfind('/'));
}

// Rows that are dated one by one follow each other closely within a run.
bool are_far_apart(const std::string& time, const std::string& other) {
  constexpr int64_t kLongestPause = 3600;
  return !time.empty() && !other.empty() && std::abs(utc_seconds(time) - utc_seconds(other)) >= kLongestPause;
}

}  // namespace

Status recorded_status(const Row& row) {
  const Status status = row.status();
  return status == Status::over_max_memory_gb || status == Status::over_max_step_ms ? Status::ok : status;
}

bool names_a_commit(std::string_view key) {
  constexpr std::array kNames = {"sha", "revision", "git_sha", "git_hash", "git_rev", "git_revision"};
  return key.find("commit") != std::string_view::npos || std::ranges::count(kNames, key) > 0;
}

std::string build_of_row(const Row& row) {
  for (const auto& [name, value] : row.dimensions) {
    if (names_a_commit(name)) return value;
  }
  return row.dimension("build");
}

std::string machine_of_row(const Row& row) {
  std::vector<std::string> names;
  names.reserve(kMachineKeys.size());
  for (const char* key : kMachineKeys) names.push_back(row.dimension(key));
  std::erase(names, "");
  return join(names, ", ");
}

std::string RunSplitter::stated_time(const Row& row) {
  Overrides candidates = {{"timestamp", row.timestamp}};
  for (const char* wanted : {"timestamp", "datetime", "date"}) {
    for (const auto& [name, value] : row.dimensions) {
      if (to_lower(name) == wanted) candidates.emplace_back(name, value);
    }
  }
  // Under other names a time may as well be a duration, so there only a date that can be read counts.
  const size_t sure = candidates.size();
  for (const auto& [name, value] : row.dimensions) {
    const std::string last = split(to_lower(name), '_').back();
    if (last == "time" || last == "date" || last == "timestamp" || last == "at" || last == "day" ||
        last == "created")
      candidates.emplace_back(name, value);
  }
  std::string trouble;
  for (size_t i = 0; i < candidates.size(); ++i) {
    const auto& [name, text] = candidates[i];
    try {
      if (std::string time = utc_time_of(text, date_order_.value_or(DateOrder::unknown)); !time.empty())
        return time;
      if (!text.empty() && i < sure)
        trouble =
            fmt::format("{}={:.60} is no date that can be read; write it as 2025-01-28 17:05", name, text);
    } catch (const InputError& ambiguous) {
      if (date_order_) throw InputError("{}, or give date_order=dmy or date_order=mdy", ambiguous.what());
      trouble = ambiguous.what();
    }
  }
  if (!trouble.empty() && !std::exchange(warned_, true))
    warn("{}. Such rows count as undated, and keep the file's order", printable(trouble));
  return "";
}

size_t RunSplitter::place(const Row& row) {
  const std::string name = run_name_of(row);
  const std::string& sweep = row.dimension("sweep_id");
  // A pass through a sweep is one run, even if another build resumed it.
  const std::string pass = sweep.empty() ? build_of_row(row) : row.dimension("sweep_pass");
  const auto [entry, is_new] = open_.try_emplace({name, sweep, pass, row.run_id, row.dimension("run_id")});
  OpenRun& open = entry->second;

  // A pass measures each point once, so a second row for one is from another process.
  const std::string& point = row.dimension("sweep_point");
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
