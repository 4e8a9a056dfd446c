#include "measure/profile.h"

#include <fmt/core.h>

#include <algorithm>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

namespace stridewise {
namespace {

Profile trace_calls(Engine& engine, std::string name, int calls, const std::function<void()>& call) {
  Profile profile{.name = std::move(name), .calls = calls};
  engine.trace_into(&profile.spans);
  for (int i = 0; i < calls; ++i) call();
  engine.trace_into(nullptr);
  return profile;
}

}  // namespace

std::vector<Profile> take_profiles(Workload& workload, const BenchPlan& plan) {
  const int calls = std::min(plan.iterations, 3);
  std::vector<Profile> profiles;
  if (plan.generate) {
    workload.generate();
    profiles.push_back(trace_calls(workload.engine(), "autoregress", calls, [&] { workload.generate(); }));
  }
  for (const int length : plan.prefill_lengths) {
    profiles.push_back(trace_calls(workload.engine(), fmt::format("prefill_insert_{}", length), calls, [&] {
      workload.prefill(length);
      workload.insert();
    }));
  }
  return profiles;
}

std::string operation_table(const Profile& profile) {
  std::map<std::string_view, double> seconds_by_operation;
  double total = 0;
  for (const TraceSpan& span : profile.spans) {
    seconds_by_operation[span.operation] += span.end - span.start;
    total += span.end - span.start;
  }
  std::vector<std::pair<std::string_view, double>> rows(seconds_by_operation.begin(),
                                                        seconds_by_operation.end());
  std::ranges::stable_sort(rows, std::greater{}, [](const auto& row) { return row.second; });
  rows.emplace_back("total", total);

  std::string table = fmt::format("{:<28} {:>10} {:>7}\n", profile.name, "ms a call", "share");
  for (const auto& [operation, seconds] : rows) {
    table += fmt::format("  {:<26} {:>10.3f} {:>6.1f}%\n", operation, 1000 * seconds / profile.calls,
                         total > 0 ? 100 * seconds / total : 0);
  }
  return table;
}

Json trace_json(const Profile& profile) {
  constexpr double kMicroseconds = 1e6;
  Json events = Json::array();
  for (const TraceSpan& span : profile.spans) {
    Json event = {{"name", span.operation},
                  {"cat", profile.name},
                  {"ph", "X"},  // a complete event: a start and a duration
                  {"ts", (span.start - profile.spans.front().start) * kMicroseconds},
                  {"dur", (span.end - span.start) * kMicroseconds},
                  {"pid", 1},
                  {"tid", 1}};
    if (span.layer >= 0) event["args"]["layer"] = span.layer;
    events.push_back(std::move(event));
  }
  return {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}};
}

}  // namespace stridewise
