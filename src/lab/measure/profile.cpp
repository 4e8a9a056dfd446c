#include "lab/measure/profile.h"

#include <fmt/chrono.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <climits>
#include <ctime>
#include <functional>
#include <map>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/files.h"
#include "base/log.h"

namespace stridewise {
namespace {

Profile trace_calls(InstrumentedEngine& engine, std::string name, const BenchPlan& plan,
                    const std::function<void()>& call) {
  Profile profile{.name = std::move(name), .calls = std::min(plan.iterations, 3)};
  const auto all_calls = [&] {
    for (int i = 0; i < profile.calls; ++i) call();
  };
  engine.trace_into(&profile.spans);
  all_calls();
  engine.trace_into(nullptr);
  if (plan.device_profile) {
    profile.xspace = engine.device_trace(all_calls);
    if (profile.xspace.empty())
      note("profiler=xplane: {} has no profiler of its own here, so only our trace is written",
           engine.info().device);
  }
  return profile;
}

constexpr const char* kStepProfile = "autoregress";

std::string prefill_profile(int length) { return fmt::format("prefill_insert_{}", length); }

// Where JAX's profiler writes below its folder, and so where TensorBoard and XProf look.
fs::path xplane_file() {
  std::array<char, HOST_NAME_MAX + 1> host{};
  gethostname(host.data(), host.size() - 1);
  return fmt::format("plugins/profile/{:%Y_%m_%d_%H_%M_%S}/{}.xplane.pb", fmt::localtime(std::time(nullptr)),
                     host.data());
}

}  // namespace

Profile profile_ranked_call(Workload& workload, const BenchPlan& plan) {
  return trace_calls(workload.engine(),
                     plan.generate ? kStepProfile : prefill_profile(plan.longest_prefill()),
                     {.iterations = 1}, [&] { workload.ranked_call(); });
}

std::vector<Profile> take_profiles(Workload& workload, const BenchPlan& plan) {
  std::vector<Profile> profiles;
  if (plan.generate) {
    workload.generate();
    profiles.push_back(trace_calls(workload.engine(), kStepProfile, plan, [&] { workload.generate(); }));
  }
  for (const int length : plan.prefill_lengths) {
    profiles.push_back(trace_calls(workload.engine(), prefill_profile(length), plan, [&] {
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
    if (span.tasks > 0) event["args"]["tasks"] = span.tasks;
    events.push_back(std::move(event));
  }
  return {{"displayTimeUnit", "ms"}, {"traceEvents", std::move(events)}};
}

void save_operations(const RunFiles& files, const Profile& profile) {
  write_file(files.profile_folder() / profile.name / "operations.txt", operation_table(profile));
}

void save_profiles(const RunFiles& files, const std::vector<Profile>& profiles) {
  for (const Profile& profile : profiles) {
    const fs::path folder = files.profile_folder() / profile.name;
    write_file(folder / "trace.json", dump_json(trace_json(profile)));
    save_operations(files, profile);
    if (!profile.xspace.empty()) write_file(folder / xplane_file(), profile.xspace);
  }
}

}  // namespace stridewise
