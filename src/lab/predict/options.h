// The search: every way to serve the model on the machines, each at its best load.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "lab/predict/question.h"

namespace stridewise::predict {

/// The most requests in flight on a replica that a search tries, which is the most that the fit has seen.
inline constexpr int kMostInFlight = 512;

struct Option {
  int machine_devices = 0;
  int machines = 1;
  int replicas = 1;  ///< on all machines together
  std::string quantization;
  std::string weights;  ///< the name of their type
  Replica replica;
  Factors factors;
  Prediction prediction;  ///< for the busiest replica

  double concurrency = 0;  ///< this and the next are of all replicas together
  double output_tokens_per_second = 0;
  double bytes_per_device = 0;  ///< of weights, and the caches of all requests in flight
  bool fits = false;
  bool keeps_up = true;  ///< with `request_rate`
  double overrun = 0;    ///< the largest of the latencies over their targets, and of the rate over its own
  std::string limit;     ///< what keeps the load from growing; empty if it was given
  std::optional<double> cost_per_hour;

  int devices() const { return machines * machine_devices; }
  bool is_good() const { return fits && keeps_up && overrun <= 1; }
  std::string target() const { return machine_name(replica.chip, machine_devices); }
};

struct Plan {
  std::vector<Option> options;  ///< the good ones, best first; if there is none, the nearest first
  std::optional<Calibration> calibration;
  bool is_one_point = false;
};

Plan make_plan(const Question& question);

/// Of a million output tokens: in money if there are prices, and else in hours of one device.
double cost_of(const Option& option, double output_tokens_per_second);
inline double cost_of(const Option& option) { return cost_of(option, option.output_tokens_per_second); }

/// What takes most of a token's time: `weights`, `cache`, `arithmetic`, `prefill`, `communication` or
/// `overhead`. It is `memory` for an option that does not fit.
std::string_view bound_of(const Option& option);

/// The first few of each chip, at most a screenful, in their order.
std::vector<const Option*> leading_options(const Plan& plan);

}  // namespace stridewise::predict
