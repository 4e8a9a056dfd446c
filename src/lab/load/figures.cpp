#include "lab/load/figures.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "base/text_table.h"

namespace stridewise::load {
namespace {

void add_reply(const Reply& reply, const Targets& targets, Figures& figures) {
  ++figures.sent;
  if (reply.failure) {
    const auto kind = static_cast<size_t>(*reply.failure);
    if (figures.failures[kind]++ == 0) figures.first_causes[kind] = reply.cause;
    return;
  }
  ++figures.completed;
  const int tokens = reply.output_tokens.value();
  figures.output_tokens += tokens;
  figures.short_answers += tokens < reply.asked_tokens ? 1 : 0;
  if (reply.prompt_tokens) figures.prompt_tokens = figures.prompt_tokens.value_or(0) + *reply.prompt_tokens;
  if (reply.cached_tokens) figures.cached_tokens = figures.cached_tokens.value_or(0) + *reply.cached_tokens;
  const std::optional<double> per_token = reply.time_per_token();
  figures.good += targets.are_met(1000 * reply.first_token_time(), 1000 * per_token.value_or(0)) ? 1 : 0;
  figures.ttft_ms.push_back(1000 * reply.first_token_time());
  figures.e2el_ms.push_back(1000 * reply.whole_time());
  if (per_token) figures.tpot_ms.push_back(1000 * *per_token);
  for (size_t i = 1; i < reply.token_times.size(); ++i)
    figures.itl_ms.push_back(1000 * (reply.token_times[i] - reply.token_times[i - 1]));
}

double steady_throughput(const std::vector<Reply>& replies) {
  if (replies.empty() || replies.back().due == replies.front().due) return 0;
  double tokens = 0;
  for (const Reply& reply : replies) {
    if (reply.failure) continue;
    const auto events =
        std::ranges::upper_bound(reply.token_times, replies.back().due) - reply.token_times.begin();
    tokens += reply.output_tokens.value() * static_cast<double>(events) /
              static_cast<double>(reply.token_times.size());
  }
  return tokens / (replies.back().due - replies.front().due);
}

struct Latency {
  const char* name;
  const char* title;
  Samples Figures::*samples;
};

constexpr std::array<Latency, 4> kLatencies = {{{"ttft_ms", "First token (TTFT)", &Figures::ttft_ms},
                                                {"tpot_ms", "Each later token (TPOT)", &Figures::tpot_ms},
                                                {"itl_ms", "Between events (ITL)", &Figures::itl_ms},
                                                {"e2el_ms", "Whole request", &Figures::e2el_ms}}};

std::string milliseconds_text(double ms) {
  return fmt::format("{:.{}f}", ms, ms < 10 ? 2 : ms < 1000 ? 1 : 0);
}

}  // namespace

Figures figures_of(const Traffic& traffic, const Targets& targets) {
  Figures figures = {.seconds = traffic.seconds,
                     .client_lag_ms = 1000 * traffic.client_lag,
                     .steady_throughput = steady_throughput(traffic.replies)};
  for (const Reply& reply : traffic.replies) add_reply(reply, targets, figures);
  for (const Latency& latency : kLatencies) std::ranges::sort(figures.*latency.samples);
  return figures;
}

double quantile(const Samples& sorted, double share) {
  if (sorted.empty()) return 0;
  const double place = share * static_cast<double>(sorted.size() - 1);
  const auto below = static_cast<size_t>(place);
  return std::lerp(sorted[below], sorted[std::min(below + 1, sorted.size() - 1)], place - std::floor(place));
}

std::vector<Metric> metrics_of(const Figures& figures, const Pressure& pressure) {
  std::vector<Metric> metrics;
  const auto count = [&](const std::string& name, double value) { metrics.push_back({name, value, true}); };
  const auto rate = [&](const char* name, double total) {
    metrics.push_back({name, total / figures.seconds});
  };
  rate("output_throughput", figures.output_tokens);
  rate("request_throughput", figures.completed);
  rate("goodput", figures.good);
  rate("request_goodput", figures.good);
  metrics.push_back({"good_share", figures.good_share()});
  count("total_output_tokens", figures.output_tokens);
  if (figures.prompt_tokens) {
    rate("input_throughput", *figures.prompt_tokens);
    rate("total_token_throughput", *figures.prompt_tokens + figures.output_tokens);
    count("total_input_tokens", *figures.prompt_tokens);
  }
  if (figures.cached_tokens) count("cached_tokens", *figures.cached_tokens);
  for (const auto& [name, title, member] : kLatencies) {
    const Samples& samples = figures.*member;
    if (samples.empty()) continue;
    const Interval median = median_interval(samples);
    metrics.insert(metrics.end(), {{fmt::format("mean_{}", name), mean_of(samples)},
                                   {fmt::format("median_{}", name), median.value},
                                   {fmt::format("median_{}_low", name), median.low},
                                   {fmt::format("median_{}_high", name), median.high},
                                   {fmt::format("p99_{}", name), quantile(samples, 0.99)}});
  }
  count("num_prompts", figures.sent);
  count("completed", figures.completed);
  count("short_answers", figures.short_answers);
  count("failed", figures.failed());
  for (size_t kind = 0; kind < kFailureNames.size(); ++kind)
    count(fmt::format("failed_{}", kFailureNames[kind]), figures.failures[kind]);
  if (pressure.concurrency > 0) count("max_concurrency", pressure.concurrency);
  if (pressure.request_rate > 0) metrics.push_back({"request_rate", pressure.request_rate});
  metrics.insert(metrics.end(),
                 {{"duration", figures.seconds}, {"machine_client_lag_ms", figures.client_lag_ms}});
  return metrics;
}

Overrides distributions_of(const Figures& figures) {
  const auto listed = [](const Samples& samples) {
    std::vector<double> values;
    for (int percent = 0; percent <= 100 && !samples.empty(); percent += 5)
      values.push_back(quantile(samples, percent / 100.0));
    return fmt::format("{:.5g}", fmt::join(values, ","));
  };
  return {{kTtftQuantiles, listed(figures.ttft_ms)}, {kTpotQuantiles, listed(figures.tpot_ms)}};
}

std::string failures_text(const Figures& figures) {
  std::vector<std::string> kinds;
  for (size_t kind = 0; kind < kFailureNames.size(); ++kind) {
    if (figures.failures[kind] > 0)
      kinds.push_back(
          fmt::format("{} {} ({})", figures.failures[kind], kFailureNames[kind], figures.first_causes[kind]));
  }
  return fmt::format("{} of {} failed: {}", figures.failed(), count_text(figures.sent, "request"),
                     join(kinds, ", "));
}

std::vector<std::string> doubts_about(const Figures& figures) {
  std::vector<std::string> doubts;
  // A late look shifts a first token by the lag, and smears the gaps. TPOT, a mean over many, hardly moves.
  const double tolerable = std::min(0.03 * quantile(figures.ttft_ms, 0.5),
                                    figures.itl_ms.empty() ? kNoDeadline : 0.25 * mean_of(figures.itl_ms));
  if (figures.completed > 0 && figures.client_lag_ms > std::max(tolerable, 0.2)) {
    doubts.push_back(
        fmt::format("the client itself was a bottleneck: events waited {:.1f} ms for it on average. Give it "
                    "a core of its "
                    "own, or fewer streams",
                    figures.client_lag_ms));
  }
  if (figures.short_answers > 0) {
    doubts.push_back(
        fmt::format("{} of {} ended early; the server may not know ignore_eos, or have too short a context",
                    figures.short_answers, count_text(figures.completed, "answer")));
  }
  return doubts;
}

std::string figures_text(const Figures& figures, const Targets& targets) {
  TextRows rows = {{"Completed", fmt::format("{} of {} in {:.1f} s", figures.completed,
                                             count_text(figures.sent, "request"), figures.seconds)},
                   {"Throughput", fmt::format("{:.1f} output tokens and {:.3g} requests a second",
                                              figures.output_tokens / figures.seconds,
                                              figures.completed / figures.seconds)}};
  if (targets.are_set()) {
    rows.push_back(
        {"Goodput", fmt::format("{:.3g} requests a second: {:.0f}% meet {}", figures.good / figures.seconds,
                                100 * figures.good_share(), targets_text(targets))});
  }
  if (figures.prompt_tokens > 0) {
    rows.push_back(
        {"Prompts", fmt::format("{:.0f} tokens on average; {}", *figures.prompt_tokens / figures.completed,
                                figures.cached_tokens
                                    ? fmt::format("{:.0f}% came from the cache",
                                                  100 * *figures.cached_tokens / *figures.prompt_tokens)
                                    : "the server does not say how many were cached")});
  }
  TextRows table = {{"Milliseconds", "mean", "median", "its 95% interval", "p99"}};
  for (const auto& [name, title, member] : kLatencies) {
    const Samples& samples = figures.*member;
    if (samples.empty()) continue;
    const Interval median = median_interval(samples);
    table.push_back({title, milliseconds_text(mean_of(samples)), milliseconds_text(median.value),
                     milliseconds_text(median.low) + " to " + milliseconds_text(median.high),
                     milliseconds_text(quantile(samples, 0.99))});
  }
  return aligned_rows(rows, "<<", "") + (table.size() > 1 ? '\n' + aligned_rows(table, "<>>>>", "") : "");
}

}  // namespace stridewise::load
