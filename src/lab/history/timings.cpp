#include "lab/history/timings.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <tuple>

#include "base/text.h"

namespace stridewise {
namespace {

// MaxText's groups are a stage and its numbers. Any other metric is a call of its own.
std::string call_of(const std::vector<std::string>& words) {
  constexpr std::array kStages = {"autoregressive", "prefill", "insert", "prefill-multisampling"};
  if (std::ranges::count(kStages, words.front()) == 0) return join(words, "_");
  const auto end = std::find_if(words.begin() + 1, words.end(), [](const std::string& word) {
    return word.find_first_not_of("0123456789") != std::string::npos;
  });
  return join({words.begin(), end}, "_");
}

}  // namespace

std::optional<Timing> timing_of(const std::string& key) {
  const std::vector<std::string> words = split(key, '_');
  const auto has = [&](std::initializer_list<const char*> wanted) {
    return std::ranges::find_first_of(words, wanted) != words.end();
  };
  const auto holds = [&](const char* text) { return key.find(text) != std::string::npos; };
  if (has({"estimated", "anchor", "machine", "low", "high", "std", "stddev", "timestamp"}) ||
      key.ends_with("_in_ms_mean"))
    return std::nullopt;
  if (holds("per_sec") || key.ends_with("_per_s") || has({"throughput", "bandwidth", "qps"})) {
    const bool counted = has({"gb", "bytes", "bandwidth", "tflops", "gigaops"});
    return Timing{key, counted ? TimingKind::counted_rate : TimingKind::rate, call_of(words)};
  }
  if (has({"ms", "us", "ns", "seconds", "time", "latency", "duration"}))
    return Timing{key, TimingKind::time, call_of(words)};
  return std::nullopt;
}

std::vector<Timing> timings_among(const std::vector<Metric>& metrics) {
  std::vector<Timing> timings;
  std::map<std::string, size_t> call_order;
  for (const Metric& metric : metrics) {
    std::optional<Timing> timing = timing_of(metric.name);
    if (!timing) continue;
    call_order.emplace(timing->call, call_order.size());
    timings.push_back(std::move(*timing));
  }
  std::ranges::stable_sort(timings, {}, [&](const Timing& timing) {
    return std::tuple(call_order[timing.call], timing.kind, timing.key.ends_with("_per_seq"));
  });
  return timings;
}

double log_cost(TimingKind kind, double value) {
  return kind == TimingKind::time ? std::log(value) : -std::log(value);
}

}  // namespace stridewise
