// A run: the rows of one bench, sweep or job.
#pragma once

#include <array>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "base/utc.h"
#include "lab/rows/row.h"

namespace stridewise {

struct RunInfo {
  std::string id;  ///< its UUID in the history; empty for a run read from a file
  std::string name;
  std::string time;  ///< UTC, as `2025-01-28 17:05:00`; empty if a file does not say
  std::string build;
  std::string machine;
  bool one_process = false;  ///< its rows are known to have shared one process, and so its noise
};

struct Run {
  RunInfo info;
  std::vector<Row> rows;
};

/// A point that a limit of the tuner barred for its memory or its step was still measured, and counts as
/// `ok`.
Status recorded_status(const Row& row);

/// Whether a dimension holds a commit: `maxtext_commit_hash`, `git_sha` and their like.
bool names_a_commit(std::string_view key);

/// The commit or build that made the row.
std::string build_of_row(const Row& row);

/// The dimensions that name a machine.
inline constexpr std::array kMachineKeys = {"machine", "host", "hostname", "accelerator", "device"};

/// Their values.
std::string machine_of_row(const Row& row);

/// Sorts the rows of one file, in their order, into the runs that they came from.
class RunSplitter {
 public:
  /// `default_name` is for rows without a `run_name`.
  /// With a `date_order`, the runs' times will be kept, so a date that is ambiguous under it is an
  /// InputError.
  explicit RunSplitter(std::string default_name, std::optional<DateOrder> date_order = std::nullopt)
      : default_name_(std::move(default_name)), date_order_(date_order) {}

  /// The index of the row's run in `runs()`.
  size_t place(const Row& row);
  const std::vector<RunInfo>& runs() const { return runs_; }

 private:
  struct OpenRun {
    size_t index = 0;
    std::set<std::string> sweep_points;
    std::string latest_time;  // that a row stated
  };

  std::string stated_time(const Row& row);

  std::string default_name_;
  std::optional<DateOrder> date_order_;
  bool warned_ = false;
  std::map<std::vector<std::string>, OpenRun> open_;
  std::vector<RunInfo> runs_;
};

}  // namespace stridewise
