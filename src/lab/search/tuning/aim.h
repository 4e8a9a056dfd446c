// What the tuner is after, and what the result may not exceed.
#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>

#include "lab/measure/lab.h"
#include "lab/measure/outcome.h"

namespace stridewise {

/// The keys that decide how weights, activations and caches are rounded.
bool is_precision_key(std::string_view key);

class Aim {
 public:
  explicit Aim(const Config& config);

  bool is_latency() const { return latency_; }
  bool limits_kl() const { return max_kl_ >= 0; }
  bool limits_size() const { return max_memory_gb_ >= 0 || max_step_ms_ >= 0; }

  /// What one timed call is worth: its tokens or, for latency, 1.
  double worth_of_call(const BenchSetup& setup) const { return latency_ ? 1 : setup.ranked_tokens(); }

  /// Remembers the quality of every config that rounds as this one does.
  void set_quality(const Config& config, const Quality& quality);
  std::optional<Quality> quality_of(const Config& config) const;

  std::optional<Fault> fault_of_quality(const Config& config) const;
  std::optional<Fault> fault_of_memory(const BenchSetup& setup) const;
  std::optional<Fault> fault_of_step(double seconds) const;
  /// The output check, then all three limits.
  std::optional<Fault> fault_of(const BenchSetup& setup, const Measurement& measurement) const;

 private:
  bool latency_;
  double max_memory_gb_;
  double max_step_ms_;
  double max_kl_;
  std::map<std::string, Quality> qualities_;
};

/// The median time of the call that points are compared by.
double ranked_seconds(const BenchSetup& setup, const Measurement& measurement);

}  // namespace stridewise
