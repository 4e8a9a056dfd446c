// One point's result, as every part of the lab passes it on. `row_json.h` reads and writes it.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"
#include "config/axis_order.h"
#include "config/config.h"
#include "lab/rows/status.h"

namespace stridewise {

inline constexpr const char* kPrefillOrderKey = "prefill_cache_axis_order";
inline constexpr const char* kArOrderKey = "ar_cache_axis_order";
inline constexpr const char* kConfigDimension = "config_json_string";

struct Metric {
  std::string name;
  double value = 0;       ///< finite
  bool is_count = false;  ///< written without a decimal point
};

/// Where a row stands among those of a sweep. Rows alone say how far a sweep has come.
struct SweepPlace {
  std::string sweep;  ///< a hash of its config and points
  int pass = 1;       ///< repeating a finished sweep starts the next
  size_t point = 0;
};

/// Users and other programs add names of their own, so both lists are open. They keep the order given, and
/// hold each name once.
struct Row {
  std::vector<Metric> metrics;  ///< empty if the point did not run
  Overrides dimensions;         ///< the settings, and what ran
  std::string run_id;           ///< only an export of the history has this and the next
  std::string timestamp;
  bool lost_metrics = false;  ///< its file held some that are no numbers
  bool is_trial = false;      ///< a rough figure from the tuner's search, which only `kTuningFile` holds

  std::optional<double> metric(std::string_view name) const;
  void set_metric(Metric metric);

  bool has_dimension(std::string_view name) const;
  /// Empty if the row lacks it.
  const std::string& dimension(std::string_view name) const;
  void set_dimension(std::string_view name, std::string value);
  /// Leaves those that the row has as they are.
  void add_dimensions(const Overrides& more);

  /// Another program's row states none, so its status follows from what it holds.
  Status status() const;
  const std::string& reason() const { return dimension("reason"); }
  void set_outcome(const std::optional<Fault>& fault);

  std::optional<SweepPlace> place() const;
  void set_place(const SweepPlace& place);

  /// Whether Stridewise wrote it.
  bool is_ours() const { return !dimension("row_format").empty(); }
  /// Whether it holds the figures of a server under load, ours or another benchmark's.
  bool is_of_a_load() const { return metric("output_throughput") && metric("median_ttft_ms"); }
  bool ran_on_a_cpu() const { return dimension("backend") == "cpu" || dimension("isa") == "cpu"; }

  /// Nothing if that dimension is no axis order.
  std::optional<AxisOrder> order(std::string_view name) const;
  /// The settings of what the point was timed in turns with; nothing if they are absent or damaged.
  std::optional<Overrides> anchor() const;
  /// The whole config that it ran with; an empty object if that is absent or damaged.
  Json config() const;
};

}  // namespace stridewise
