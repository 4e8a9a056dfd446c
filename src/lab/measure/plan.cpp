#include "lab/measure/plan.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>

#include "base/error.h"
#include "base/log.h"

namespace stridewise {
namespace {

constexpr std::string_view kStagesKey = "inference_microbenchmark_stages";
constexpr std::string_view kLengthsKey = "inference_microbenchmark_prefill_lengths";
constexpr std::string_view kIterationsKey = "inference_microbenchmark_loop_iters";
constexpr int kMostIterations = 10'000'000;

std::vector<int> distinct_counts(const Config& config, std::string_view key) {
  std::vector<int> counts;
  for (const std::string& item : config.list(key)) {
    const int count = std::stoi(item);  // the config has checked its form and range
    if (std::ranges::find(counts, count) == counts.end()) counts.push_back(count);
  }
  if (counts.empty()) throw InputError("{} is empty; give at least one number", key);
  return counts;
}

std::vector<int> prefill_lengths_within(const Config& config, int capacity) {
  std::vector<int> kept;
  std::vector<int> too_long;
  for (const int length : distinct_counts(config, kLengthsKey)) {
    (length <= capacity ? kept : too_long).push_back(length);
  }
  if (too_long.empty()) return kept;
  if (config.demanded(kLengthsKey)) {
    throw InputError("{} holds {}, above max_prefill_predict_length={}; raise that or leave the length out",
                     kLengthsKey, fmt::join(too_long, ","), capacity);
  }
  note("prefill lengths {} are left out, being above max_prefill_predict_length={}{}",
       fmt::join(too_long, ","), capacity, kept.empty() ? "; that length is timed instead" : "");
  if (kept.empty()) kept.push_back(capacity);
  return kept;
}

int checked_cache_fill(const Config& config, const EngineSettings& settings) {
  const int64_t fullest = int64_t{settings.prefill_capacity} + settings.ar_capacity - 1;
  const int64_t fill = config.integer("cache_fill");
  if (fill > fullest) {
    throw InputError("cache_fill={} leaves no room for a step in max_target_length={}; give 0 to {}", fill,
                     fullest + 1, fullest);
  }
  return static_cast<int>(fill < 0 ? fullest : fill);
}

}  // namespace

int BenchPlan::longest_prefill() const { return std::ranges::max(prefill_lengths); }

std::optional<double> limit_of(const Config& config, std::string_view key) {
  const double limit = config.number(key);
  return limit >= 0 ? std::optional(limit) : std::nullopt;
}

BenchPlan bench_plan(const Config& config, const EngineSettings& settings) {
  BenchPlan plan;
  for (const std::string& stage : config.list(kStagesKey)) {
    if (stage == "generate") {
      plan.generate = true;
    } else if (stage == "prefill") {
      plan.prefill_lengths = prefill_lengths_within(config, settings.prefill_capacity);
    } else if (stage == "prefill-multisampling") {
      plan.first_token_counts = distinct_counts(config, "inference_microbenchmark_num_samples");
    }
  }
  if (plan.prefill_lengths.empty() && !plan.first_token_counts.empty()) {
    throw InputError("the stage prefill-multisampling needs the stage prefill; add it to {}", kStagesKey);
  }
  if (plan.prefill_lengths.empty() && !plan.generate) {
    throw InputError("{} names no stage; give prefill, generate or both", kStagesKey);
  }
  const int64_t iterations = config.integer(kIterationsKey);
  if (iterations > kMostIterations) {
    throw InputError("{}={} is out of range; give 1 to {}", kIterationsKey, iterations, kMostIterations);
  }
  plan.iterations = static_cast<int>(iterations);
  plan.cache_fill = checked_cache_fill(config, settings);
  const std::string profiler = config.text("profiler");
  plan.profile = !profiler.empty();
  plan.device_profile = profiler == "xplane";
  plan.max_kl = limit_of(config, "max_kl");
  plan.with_quality = plan.max_kl || config.flag("compare_exact");
  return plan;
}

}  // namespace stridewise
