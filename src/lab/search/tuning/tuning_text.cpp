#include "lab/search/tuning/tuning_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <nlohmann/json.hpp>

#include "config/keys.h"
#include "lab/measure/points.h"
#include "lab/search/tuning/tuned_config.h"

namespace stridewise {
namespace {

std::string ratio_text(const Interval& speedup) {
  return fmt::format("{:.2f} times as fast as the starting point ({:.2f} to {:.2f})", speedup.value,
                     speedup.low, speedup.high);
}

std::string summary_of(const Tuning& tuning, const TuneSettings& settings) {
  const std::string fault = tuning.start_fault ? tuning.start_fault->reason : "";
  switch (tuning.verdict) {
    case Verdict::gain:
      return fmt::format("The tuned settings are {}, confirmed in a fresh alternated run.",
                         ratio_text(tuning.speedup.value()));
    case Verdict::no_gain:
      if (!tuning.speedup) return "No real gain was found, so the starting point is kept.";
      return fmt::format(
          "No real gain was found, so the starting point is kept. In a fresh alternated run the best "
          "candidate was {}.",
          ratio_text(*tuning.speedup));
    case Verdict::meets_limits:
      return fmt::format("The starting point cannot be used: {}. The tuned settings can, and are {}.", fault,
                         ratio_text(tuning.speedup.value()));
    case Verdict::not_searched:
      return fmt::format(
          "budget={} is too small to try anything, so the starting point is kept. Give at least {:.0f} "
          "seconds.",
          dump_json(settings.budget), std::ceil(std::max(tuning.least_budget, 2 * settings.budget)));
    case Verdict::nothing_meets:
      return fmt::format(
          "No usable settings were found. At the starting point, {}. Raise the limit or the budget, or add "
          "an axis "
          "such as sweep.per_device_batch_size=1:2:4.",
          fault);
    default:
      return fmt::format(
          "Nothing was measured on {}, since this machine has no TPU. This is its compiler's first choice, "
          "by "
          "estimated cycles; run tune on the TPU to confirm it.",
          settings.target);
  }
}

Json object_of(const Overrides& settings) {
  Json object = Json::object();
  for (const auto& [key, value] : settings) object[key] = value;
  return object;
}

Overrides changed_settings(const Tuning& tuning) {
  Overrides changed = tuning.change;
  std::erase_if(changed, [&](const auto& setting) { return std::ranges::count(tuning.start, setting) > 0; });
  return changed;
}

}  // namespace

Json tuning_json(const Tuning& tuning, const TuneSettings& settings) {
  constexpr std::array kVerdicts = {"gain",         "no_gain",       "meets_limits",
                                    "not_searched", "nothing_meets", "estimate"};
  const bool has_result = tuning.verdict != Verdict::nothing_meets;
  const Overrides best = has_result ? merged(tuning.start, tuning.change) : Overrides();
  Json document = {{"verdict", kVerdicts.at(static_cast<size_t>(tuning.verdict))},
                   {"summary", summary_of(tuning, settings)},
                   {"workload", tuning.workload},
                   {"best", object_of(best)},
                   {"speedup", has_result && tuning.verdict != Verdict::estimate ? Json(1.0) : Json()},
                   {"speedup_interval", nullptr},
                   {"start", object_of(tuning.start)},
                   {"changed_arguments", arguments_text(changed_settings(tuning))},
                   {"maxtext_arguments", maxtext_arguments(best)},
                   {"goal", settings.for_latency ? "latency" : "throughput"},
                   {"budget", settings.budget},
                   {"trial_count", tuning.trial_rows.size()},
                   {"run_tag", tuning.run_tag},
                   {"other_load", tuning.other_load},
                   {"timed_on_cpu", !tuning.rows.empty() && tuning.rows.front().ran_on_a_cpu()},
                   {"notes", tuning.notes}};
  if (tuning.speedup && tuning.verdict != Verdict::no_gain) {
    document["speedup"] = tuning.speedup->value;
    document["speedup_interval"] = {tuning.speedup->low, tuning.speedup->high};
  }
  if (std::ranges::any_of(best, [](const auto& setting) { return is_compiler_flag(setting.first); })) {
    document["notes"].push_back(
        "MaxText takes compiler flags from its environment; `stridewise flags` prints the variables");
  }
  return document;
}

std::string tuning_text(const Json& document) {
  std::string text = document.value("workload", "").empty()
                         ? ""
                         : fmt::format("Workload: {}\n\n", document.value("workload", ""));
  text += document.value("summary", "") + "\n\n";
  for (const auto& item : document["best"].items()) {
    const auto shown = [](const Json& value) {
      return value.get<std::string>().empty() ? "(none)" : value.get<std::string>();
    };
    const Json before = document["start"].value(item.key(), Json(""));
    text += before == item.value()
                ? fmt::format("  {:<26} {}\n", item.key(), shown(before))
                : fmt::format("  {:<26} {:<13} was {}\n", item.key(), shown(item.value()), shown(before));
  }
  if (document.contains("command"))
    text += fmt::format("\nTo start it:\n  {}\n\n", document.value("command", ""));
  if (!document.value("maxtext_arguments", "").empty()) {
    text +=
        fmt::format("\n{}:\n  {}\n\n",
                    document.value("timed_on_cpu", false)
                        ? "As MaxText arguments (fastest on this CPU, which says little about a TPU or GPU)"
                        : "MaxText arguments",
                    document.value("maxtext_arguments", ""));
  }
  for (const Json& note : document["notes"]) text += fmt::format("Note: {}\n", note.get<std::string>());
  if (document["config_file"].is_string())
    text += fmt::format("Config: {}\n", document.value("config_file", ""));
  if (document["report_file"].is_string())
    text += fmt::format("Report: {}\n", document.value("report_file", ""));
  return text + fmt::format("Took {:.1f} of {:g} seconds, with {} trials.\n", document.value("seconds", 0.0),
                            document.value("budget", 0.0), document.value("trial_count", 0));
}

}  // namespace stridewise
