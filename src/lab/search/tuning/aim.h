// What the tuner is after, and what the result may not exceed.
#pragma once

#include <compare>
#include <map>
#include <optional>
#include <string>

#include "lab/measure/lab.h"
#include "lab/measure/outcome.h"

namespace stridewise {

/// How weights, activations and caches are rounded: the values of the keys that decide it.
struct Rounding {
  struct Weights {
    std::string quantization;
    std::string rules_file;
    std::string type;
    bool is_converted = false;  ///< to `type`; otherwise a file's own type stays
    std::string activation_type;

    auto operator<=>(const Weights&) const = default;
  };

  Weights weights;
  bool quantizes_cache = false;
  std::string cache_type;  ///< this and the next are empty unless it does
  std::string cache_axis;

  auto operator<=>(const Rounding&) const = default;
};

Rounding rounding_of(const Config& config);
bool is_precision_key(std::string_view key);

/// The keys of `tune` itself. A limit that is not set is empty.
struct TuneSettings {
  bool for_latency = false;
  double budget = 0;  ///< seconds
  std::optional<double> max_memory_gb;
  std::optional<double> max_step_ms;
  std::optional<double> max_kl;
  std::string target;  ///< empty for this machine
};

TuneSettings tune_settings(const Config& config);

class Aim {
 public:
  explicit Aim(TuneSettings settings) : settings_(std::move(settings)) {}

  bool is_latency() const { return settings_.for_latency; }
  bool limits_kl() const { return settings_.max_kl.has_value(); }
  bool limits_step() const { return settings_.max_step_ms.has_value(); }
  bool limits_size() const { return settings_.max_memory_gb || limits_step(); }

  /// What one timed call is worth: its tokens or, for latency, 1.
  double worth_of_call(const BenchSetup& setup) const { return is_latency() ? 1 : setup.ranked_tokens(); }

  /// Remembers the quality of every config that rounds as this one does.
  void set_quality(const Config& config, const Quality& quality);
  std::optional<Quality> quality_of(const Config& config) const;

  std::optional<Fault> fault_of_quality(const Config& config) const;
  std::optional<Fault> fault_of_memory(const BenchSetup& setup) const;
  std::optional<Fault> fault_of_step(double seconds) const;
  /// The output check, then all three limits.
  std::optional<Fault> fault_of(const BenchSetup& setup, const Measurement& measurement) const;

 private:
  TuneSettings settings_;
  std::map<Rounding, Quality> qualities_;
};

/// The median time of the call that points are compared by.
double ranked_seconds(const BenchSetup& setup, const Measurement& measurement);

}  // namespace stridewise
