#include "lab/rows/old_names.h"

#include <fmt/core.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include "base/text.h"

namespace stridewise {
namespace {

constexpr const char* kBandwidthKey = "autoregressive_device_bandwidth_gb_per_second";
constexpr const char* kLaterBandwidthKey = "autoregressive_bw_per_device_gb_per_second";

// What xlml's GPU job calls the figures that it takes from the printed lines.
constexpr std::array<std::pair<std::string_view, std::string_view>, 5> kScrapedNames = {{
    {"ar_step_average_time_ms", "autoregressive_step_in_ms"},
    {"ar_step_average_time_per_seq_ms", "autoregressive_step_in_ms_per_seq"},
    {"ar_global_batch_size", "autoregressive_global_batch_size"},
    {"ar_throughput_tokens_per_second", "autoregressive_total_throughput_tokens_per_second"},
    {"ar_memory_bandwidth_gb_per_second", kBandwidthKey},
}};

bool take_prefix(std::string_view& text, std::string_view prefix) {
  if (!text.starts_with(prefix)) return false;
  text.remove_prefix(prefix.size());
  return true;
}

// The digits after `group` at the start of `key`, which then loses both; empty if it does not start so.
std::string take_length(std::string_view& key, std::string_view group) {
  std::string_view rest = key;
  if (!take_prefix(rest, group)) return "";
  const std::string_view digits = rest.substr(0, rest.find_first_not_of("0123456789"));
  if (!digits.empty()) key = rest.substr(digits.size());
  return std::string(digits);
}

// The old sizes were all filed under the literal key `prefill_length`, so those of the last length remain.
std::string last_prefill_length(const Row& old) {
  std::string last = "prefill_length";
  for (const Metric& metric : old.metrics) {
    std::string_view key = metric.name;
    if (std::string length = take_length(key, "prefill_"); !length.empty()) last = std::move(length);
  }
  return last;
}

Metric current_metric(const Metric& metric, const Row& old) {
  const auto renamed = [&](std::string name) {
    return Metric{std::move(name), metric.value, metric.is_count};
  };
  for (const auto& [scraped, current] : kScrapedNames) {
    if (metric.name == scraped) return renamed(std::string(current));
  }
  std::string_view key = metric.name;
  if (take_prefix(key, "autoregressive_ar_")) return renamed(fmt::format("autoregressive_{}", key));
  if (take_prefix(key, "prefill_result_prefill_length_")) {
    std::string name(key);
    constexpr std::string_view kInfix = "prefill_";
    if (const size_t at = name.find(kInfix); at != std::string::npos) name.erase(at, kInfix.size());
    return renamed(fmt::format("prefill-result-sizes_{}_{}", last_prefill_length(old), name));
  }
  if (const std::string length = take_length(key, "prefill_insert_"); !length.empty()) {
    // The old time includes the prefill's.
    const std::optional<double> prefill = old.metric(fmt::format("prefill_{}_prefill_time_in_ms", length));
    if (key != "_prefill_insert_time_in_ms" || !prefill) return metric;
    return {fmt::format("insert_{}_time_in_ms", length), metric.value - *prefill};
  }
  if (const std::string length = take_length(key, "prefill_");
      !length.empty() && take_prefix(key, "_prefill_"))
    return renamed(fmt::format("prefill_{}_{}", length, key));
  return metric;
}

}  // namespace

std::vector<Metric> with_current_names(const std::vector<Metric>& metrics) {
  Row old;
  for (const auto& [name, value, is_count] : metrics) old.set_metric({to_lower(name), value, is_count});
  Row current;
  for (const Metric& metric : old.metrics) current.set_metric(current_metric(metric, old));
  for (const auto& [from, to] :
       {std::pair(kBandwidthKey, kLaterBandwidthKey), std::pair(kLaterBandwidthKey, kBandwidthKey)}) {
    if (const auto value = current.metric(from); value && !current.metric(to))
      current.set_metric({to, *value});
  }
  return current.metrics;
}

}  // namespace stridewise
