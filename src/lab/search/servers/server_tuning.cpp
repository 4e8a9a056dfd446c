#include "lab/search/servers/server_tuning.h"

#include <cmath>
#include <set>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/keys.h"
#include "lab/search/servers/contest.h"
#include "lab/search/servers/server_choices.h"
#include "lab/search/tuning/tuned_config.h"
#include "lab/search/tuning/tuning_text.h"

namespace stridewise::load {
namespace {

constexpr int kConfirmingRounds = 2;
constexpr int kFewestConfirmingVisits = 2;  // of each side
constexpr int kMostConfirmingVisits = 5;
constexpr double kLeastGain = 1.03;  // that a single trial must show
constexpr int kWantedVisits = 40;

// For the search alone: where no request meets the targets, settings that come nearer still count for more.
double merit_of(const Visit& visit, const Targets& targets) {
  const Figures& figures = visit.result.value().figures;
  const auto nearness = [](std::optional<double> target, const Samples& times) {
    return target && quantile(times, 0.9) > *target ? *target / quantile(times, 0.9) : 1;
  };
  return mean_of(visit.good_speeds) + 0.1 * mean_of(visit.speeds) *
                                          nearness(targets.ttft_ms, figures.ttft_ms) *
                                          nearness(targets.tpot_ms, figures.tpot_ms);
}

bool is_usable(const Visit& visit) {
  return !visit.fault || visit.fault->status == Status::over_latency_targets;
}

// Left unset, these are the server's to choose, and a benchmark's default would name another value.
Overrides spelled_for(const Config& config, Overrides settings) {
  for (auto& [key, value] : settings) {
    const bool is_chosen =
        config.origin(key) == Origin::builtin &&
        is_among(key, {"per_device_batch_size", "prefill_chunk", "speculation", "threads"});
    value = is_chosen ? "auto" : config.text(key);
  }
  return settings;
}

class ServerTuner {
 public:
  ServerTuner(const Config& given, double deadline)
      : space_(server_choices(given)),
        start_(with_own_server_defaults(given.with(space_.start))),
        deadline_(deadline),
        contest_(given, deadline) {
    for (const Choice& choice : space_.choices) {
      check_server_points(start_, choice.options);
      tuning_.start = merged(tuning_.start, spelled_for(start_, choice.options.front()));
    }
  }

  Tuning run() {
    tuning_.verdict = Verdict::not_searched;
    try {
      fit_workload();
      const Visit first = contest_.set_anchor(at({}, "start", 1), 1);
      if (!is_usable(first))
        throw RunError("the starting point cannot be measured: {}", first.fault.value().reason);
      visit_seconds_ = first.seconds;
      tuning_.least_budget = 12 * visit_seconds_;
      record_start(first);
      const std::optional<Overrides> best = search();
      if (!tuning_.trial_rows.empty()) tuning_.verdict = Verdict::no_gain;
      if (best) confirm(*best);
    } catch (const OutOfTime&) {
      tuning_.notes.emplace_back("the budget ended during a measurement, so nothing more was confirmed");
    }
    if (tuning_.start_fault && tuning_.change.empty()) tuning_.verdict = Verdict::nothing_meets;
    return tuning_;
  }

  const Config& start() const { return start_; }

 private:
  // Unless `requests` is given, a round is two waves.
  Config at(Overrides settings, const std::string& tag, int rounds) const {
    const Pressure pressure = workload_of(start_.with(settings)).pressure;
    const int in_round = pressure.request_rate > 0 ? std::max(pressure.requests / 3, 8)
                                                   : std::max(2 * pressure.concurrency, 4);
    if (start_.integer("requests") == 0) settings.emplace_back("requests", std::to_string(rounds * in_round));
    settings.emplace_back("run_name", start_.text("run_name") + "/" + tag);
    return start_.with(settings);
  }

  // Lengths that nobody gave are halved until the budget holds enough visits, by the time of a short load.
  void fit_workload() {
    constexpr int kMostShrinking = 8;
    const Workload usual = workload_of(start_);
    const double share = (deadline_ - now_seconds()) / kWantedVisits;
    if (usual.dataset_file.empty() && !usual.is_output_given &&
        start_.origin("prompt_tokens") == Origin::builtin) {
      const auto lengths = [&](int divisor) {
        return Overrides{{"prompt_tokens", std::to_string(usual.prompt_tokens / divisor)},
                         {"output_tokens", std::to_string(usual.output_tokens / divisor)}};
      };
      const Visit brief =
          contest_.visit(at(merged(lengths(kMostShrinking), {{"check_output", "False"}}), "start", 1), 1);
      if (!is_usable(brief))
        throw RunError("the starting point cannot be measured: {}", brief.fault.value().reason);
      const double seconds = usual.pressure.request_rate > 0 ? 0 : brief.result.value().figures.seconds;
      int divisor = kMostShrinking;
      while (divisor > 1 && seconds * kMostShrinking / divisor * 2 <= share) divisor /= 2;
      if (divisor > 1) {
        start_ = start_.with(lengths(divisor));
        note("{}", tuning_.notes.emplace_back(fmt::format(
                       "no lengths were given, and the usual {} + {} tokens do not fit the budget, so they "
                       "were scaled down to {}",
                       usual.prompt_tokens, usual.output_tokens, arguments_text(lengths(divisor)))));
      }
    }
    const Workload workload = workload_of(at({}, "start", 1));
    tuning_.workload = workload_text(workload, workload.pressure) +
                       (workload.targets.are_set() ? ", within " + targets_text(workload.targets) : "");
    note("workload: {}", tuning_.workload);
  }

  void record_start(const Visit& visit) {
    tuning_.start_fault = visit.fault;
    tuning_.rows.resize(1);
    tuning_.rows[0] =
        contest_.row_of(at({}, "start", 1), {.settings = tuning_.start, .run_tag = "start"}, {visit}, {});
  }

  // Its merit over the start's, which is visited before and after it; 0 if it cannot be used.
  double try_settings(const Overrides& settings) {
    const Config config = at(settings, fmt::format("trial-{}", tuning_.trial_rows.size() + 1), 1);
    const Targets targets = workload_of(config).targets;
    const double before = merit_of(contest_.anchor_visit(), targets);
    Entry entry = contest_.enter(config, 1);
    slowest_seconds_ = std::max(slowest_seconds_, entry.visit.seconds);
    visit_seconds_ = (visit_seconds_ + contest_.anchor_visit().seconds) / 2;
    if (entry.speedup)
      entry.speedup->low = entry.speedup->high = entry.speedup->value;  // one round has no spread
    Row& row = tuning_.trial_rows.emplace_back(
        contest_.row_of(config, {merged(tuning_.start, settings)}, entry, {}));
    row.is_trial = true;
    if (is_usable(entry.visit))
      return 2 * merit_of(entry.visit, targets) / (before + merit_of(contest_.anchor_visit(), targets));
    tuning_.notes.push_back(
        fmt::format("{} at {}: {}", status_name(row.status()), arguments_text(settings), row.reason()));
    return 0;
  }

  double confirming_visit_seconds() const {
    return 1.15 * visit_seconds_ +
           (kConfirmingRounds - 1) * contest_.anchor_visit().result.value().figures.seconds;
  }

  std::optional<Overrides> search() {
    Overrides best;
    double best_merit = 1;
    std::set<Overrides> tried = {tuning_.start};
    int untried = 0;
    for (bool has_moved = true; std::exchange(has_moved, false) && untried == 0;) {
      for (const Choice& choice : space_.choices) {
        for (const Overrides& option : choice.options) {
          const Overrides settings = merged(best, option);
          if (!tried.insert(spelled_for(start_.with(settings), tuning_.start)).second) continue;
          const double needed = std::max(slowest_seconds_, visit_seconds_) + visit_seconds_ +
                                2 * kFewestConfirmingVisits * confirming_visit_seconds();
          if (now_seconds() + needed > deadline_) {
            ++untried;
          } else if (const double merit = try_settings(settings); merit > kLeastGain * best_merit) {
            best = settings;
            best_merit = merit;
            has_moved = true;
          }
        }
      }
    }
    if (untried > 0 && !tuning_.trial_rows.empty())
      tuning_.notes.push_back(
          fmt::format("{} candidates were not tried; a larger budget reaches them", untried));
    return best.empty() ? std::nullopt : std::optional(best);
  }

  void confirm(const Overrides& settings) {
    const Config config = at(settings, "finalist", kConfirmingRounds);
    std::vector<Samples> own;
    std::vector<Samples> others;
    std::vector<Samples> others_whole;
    Visit visit;
    double pair_seconds = 0;
    while (own.size() < kMostConfirmingVisits && now_seconds() + 1.2 * pair_seconds < deadline_) {
      visit = contest_.visit(config, kConfirmingRounds);
      if (visit.fault) break;
      const Visit start = contest_.visit(at({}, "start", kConfirmingRounds), kConfirmingRounds);
      if (!is_usable(start))
        throw RunError("the starting point failed when measured again: {}", start.fault.value().reason);
      record_start(start);
      own.push_back(visit.good_speeds);
      others.push_back(start.good_speeds);
      others_whole.push_back(start.speeds);
      pair_seconds = visit.seconds + start.seconds;
    }
    if (own.empty() && !visit.fault) throw OutOfTime();
    const std::optional<Interval> over_whole =
        visit.fault ? std::nullopt : std::optional(ratio_of_visits(own, others_whole));
    tuning_.rows.push_back(
        contest_.row_of(config, {.settings = merged(tuning_.start, settings), .run_tag = "finalist"},
                        {visit, over_whole}, {}));
    if (visit.fault) {
      tuning_.notes.push_back(fmt::format("turned down when measured again, since {}: {}",
                                          visit.fault->reason, arguments_text(settings)));
      return;
    }
    tuning_.speedup = tuning_.start_fault ? over_whole : ratio_of_visits(own, others);
    if (!tuning_.start_fault && tuning_.speedup.value().low <= 1) return;
    tuning_.verdict = tuning_.start_fault ? Verdict::meets_limits : Verdict::gain;
    tuning_.change = settings;
    tuning_.run_tag = "finalist";
  }

  ServerChoices space_;
  Config start_;
  double deadline_;
  Contest contest_;
  Tuning tuning_;
  double visit_seconds_ = 0;  ///< of the start
  double slowest_seconds_ = 0;
};

// Our own server's file is for `serve`. Another's is for `load`, which starts it and sends the same workload.
std::string tuned_server_yaml(const Config& config) {
  if (config.text("server") != kOwnServer)
    return tuned_yaml(config,
                      [](std::string_view key) { return group_of_key(key) == kLoadGroup || key == "model"; });
  return tuned_yaml(config, [&](std::string_view key) {
    return is_serving_key(key) && (key != "max_target_length" || config.demanded(key));
  });
}

}  // namespace

TuningRun tune_server(const Config& given, double began) {
  constexpr double kStoppingSeconds = 0.5;
  const TuneSettings settings = tune_settings(given);
  TuningFiles files(given);
  std::optional<ServerTuner> tuner(std::in_place, given, began + 0.97 * settings.budget - kStoppingSeconds);
  Tuning tuning = tuner->run();
  const Config tuned = tuner->start().with(tuning.change);
  tuner.reset();  // which ends the server

  const bool is_own = tuned.text("server") == kOwnServer;
  if (is_own && !settings.max_kl) tuning.notes.emplace_back(kQuantizationHint);
  Json document = tuning_json(tuning, settings);
  document["maxtext_arguments"] = "";
  if (tuning.verdict != Verdict::nothing_meets && !tuned.text("server").empty()) {
    document["command"] = is_own ? "stridewise serve " + quote_for_shell(files.config_file().string())
                                 : shell_line(server_command(tuned).filled_with({{"port", "8000"}}));
  }
  return files.save(std::move(tuning), std::move(document), tuned_server_yaml(tuned));
}

}  // namespace stridewise::load
