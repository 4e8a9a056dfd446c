#include "lab/search/servers/contest.h"

#include <cmath>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "config/keys.h"
#include "lab/history/student_t.h"
#include "lab/measure/plan.h"
#include "lab/rows/run_files.h"

namespace stridewise::load {
namespace {

// Of one side of a ratio.
struct Spread {
  double mean = 0;
  double squares = 0;  // of the visits' means about it, as shares
};

Spread spread_of(const std::vector<Samples>& visits) {
  Spread spread;
  for (const Samples& rounds : visits) spread.mean += mean_of(rounds) / static_cast<double>(visits.size());
  for (const Samples& rounds : visits) spread.squares += std::pow(mean_of(rounds) / spread.mean - 1, 2);
  return spread;
}

// What neither its visit nor its place explains of a round, as a share, squared and summed.
double unexplained_squares(const std::vector<Samples>& visits, size_t rounds) {
  double squares = 0;
  for (size_t round = 0; rounds > 1 && round < rounds; ++round) {
    Samples shares;
    for (const Samples& visit : visits)
      shares.push_back(mean_of(visit) > 0 ? visit[round] / mean_of(visit) : 1);
    for (const double share : shares) squares += std::pow(share - mean_of(shares), 2);
  }
  return squares;
}

// Gives a visit its speed, and shares that out among its rounds by how fast their own requests ran.
void set_speeds(Visit& visit, const Traffic& traffic, const Workload& workload, int rounds, bool by_latency) {
  const Figures& whole = visit.result.value().figures;
  const double rate = workload.pressure.request_rate;
  // Goodput is then the rate times the share in time, however long the last request takes.
  const bool is_paced = !by_latency && rate > 0 && workload.targets.are_set();
  const double speed = by_latency ? 1000 / mean_of(whole.e2el_ms)
                                  : whole.output_tokens / (is_paced ? whole.sent / rate : whole.seconds);
  rounds = std::clamp(whole.sent / (rate > 0 ? 4 : workload.pressure.concurrency), 1, rounds);
  Samples paces;
  Samples good_shares;
  for (int round = 0; round < rounds; ++round) {
    const auto first = traffic.replies.begin();
    const Figures part = figures_of(
        {{first + whole.sent * round / rounds, first + whole.sent * (round + 1) / rounds}}, workload.targets);
    paces.push_back(is_paced ? 1 : part.output_tokens / part.sent / mean_of(part.e2el_ms));
    good_shares.push_back(part.good_share());
  }
  for (int round = 0; round < rounds; ++round) {
    visit.speeds.push_back(speed * paces[round] / mean_of(paces));
    visit.good_speeds.push_back(visit.speeds.back() * good_shares[round]);
  }
}

std::string check_text(const std::optional<Agreement>& agreement) {
  if (!agreement) return "none";
  return agreement->mean_kl ? "the anchor's greedy answers and their log-probabilities"
                            : "the anchor's greedy answers, as text";
}

}  // namespace

Interval ratio_of_visits(const std::vector<Samples>& own, const std::vector<Samples>& others) {
  const Spread top = spread_of(own);
  const Spread bottom = spread_of(others);
  std::vector<Samples> all = own;
  all.insert(all.end(), others.begin(), others.end());
  const bool are_alike =
      std::ranges::all_of(all, [&](const Samples& visit) { return visit.size() == all[0].size(); });
  const size_t rounds = are_alike ? all[0].size() : 1;
  const auto free_within = static_cast<double>((all.size() - 1) * (rounds - 1));
  const auto free_between = static_cast<double>(all.size() - 2);
  const double variance_of_visit =
      std::max(unexplained_squares(all, rounds) / std::max(free_within, 1.0) / static_cast<double>(rounds),
               (top.squares + bottom.squares) / std::max(free_between, 1.0));
  const double variance =
      variance_of_visit * (1 / static_cast<double>(own.size()) + 1 / static_cast<double>(others.size()));
  const double reach =
      std::exp(t_for_chance(0.05, std::max(free_within + free_between, 1.0)) * std::sqrt(variance));
  const double ratio = top.mean / bottom.mean;
  return {ratio, ratio / reach, ratio * reach};
}

void Contest::measure(const Config& config, int rounds, Visit& visit) {
  Loader loader(config, datasets_, host_.start(config, run_files(config).folder(), deadline_), deadline_);
  if (config.flag("check_output")) {
    const Answers answers = ask_fixed_prompts(loader, filler_words_);
    if (!reference_) reference_ = answers;
    if (reference_->has_scores() && !answers.has_scores())
      warn("unlike the anchor, {} gives no log-probabilities, so only its texts are compared",
           config.text("run_name"));
    visit.agreement = compare_answers(*reference_, answers);
  }
  const Workload& workload = loader.workload();
  const Traffic traffic = loader.run(workload.pressure);
  visit.result = {loader.form(), workload.pressure, figures_of(traffic, workload.targets)};
  if (visit.result->figures.failed() > 0) throw RunError("{}", failures_text(visit.result->figures));
  set_speeds(visit, traffic, workload, rounds, by_latency_);
}

void Contest::judge(const Config& config, Visit& visit) const {
  const Figures& figures = visit.result.value().figures;
  for (const std::string& doubt : doubts_about(figures)) warn("{}", doubt);
  if (visit.agreement) visit.fault = fault_of_answers(*visit.agreement, limit_of(config, "max_kl"));
  if (visit.fault) return;
  if (anchor_visit_.result && anchor_visit_.result->figures.short_answers == 0 &&
      10 * figures.short_answers > figures.sent) {
    visit.fault = {Status::wrong, fmt::format("{} of its answers ended early, and none of the anchor's",
                                              figures.short_answers)};
  } else if (figures.good == 0) {
    visit.fault = {Status::over_latency_targets,
                   "no request met " + targets_text(workload_of(config).targets)};
  }
}

Visit Contest::visit(const Config& config, int rounds) {
  const double began = now_seconds();
  Visit visit;
  try {
    measure(config, rounds, visit);
    judge(config, visit);
  } catch (const RunError& error) {
    visit.fault = {Status::failed, host_.explain_and_stop(error.what())};
  } catch (const InputError& error) {
    if (!anchor_) throw;  // with one, the config is known to work, and the fault is this point's
    visit.fault = {Status::failed, error.what()};
  }
  visit.seconds = now_seconds() - began;
  return visit;
}

Visit Contest::set_anchor(const Config& config, int rounds) {
  constexpr int kMostFillerWords = 300;
  const Workload workload = workload_of(config);
  // Under a fixed rate of arrivals, every server that keeps up has the same throughput.
  by_latency_ =
      config.text("goal") == "latency" ||
      (workload.pressure.request_rate > 0 && !workload.targets.are_set() && !given_.sweeps("request_rate"));
  filler_words_ = std::min(workload.prompt_tokens / 2, kMostFillerWords);
  reference_.reset();
  Visit first = visit(config, rounds);
  if (first.has_failed()) {
    reference_.reset();
  } else {
    anchor_ = config;
    anchor_visit_ = first;
  }
  return first;
}

Entry Contest::enter(const Config& config, int rounds) {
  Entry entry = {visit(config, rounds)};
  if (!anchor_ || entry.visit.has_failed()) return entry;
  std::vector<Samples> around = {anchor_visit_.speeds};
  Visit again = visit(*anchor_, rounds);
  if (again.fault && !is_over_a_limit(again.fault->status)) {
    warn("the anchor could not be measured again, so drift may be in this speedup: {}", again.fault->reason);
  } else {
    around.push_back(again.speeds);
    anchor_visit_ = std::move(again);
  }
  if (mean_of(entry.visit.good_speeds) > 0)
    entry.speedup = ratio_of_visits({entry.visit.good_speeds}, around);
  return entry;
}

Row Contest::row_of(const Config& config, const SweepPoint& point, const Entry& entry,
                    const Overrides& anchor) const {
  const Visit& visit = entry.visit;
  Row row = load_row(config, point, visit.result, visit.fault);
  const bool has_targets = workload_of(config).targets.are_set();
  row.add_dimensions(
      {{"anchor", dump_json(anchor)},
       {"anchor_measure", fmt::format("{}{}",
                                      by_latency_ ? "the anchor's mean time for a request over its own"
                                                  : "tokens/s over that of the anchor",
                                      has_targets ? ", times the share in time" : "")},
       {"check_reference", check_text(visit.agreement)}});
  if (!visit.result) return row;
  if (entry.speedup) {
    row.set_metric({"anchor_speedup", entry.speedup->value});
    row.set_metric({"anchor_speedup_low", entry.speedup->low});
    row.set_metric({"anchor_speedup_high", entry.speedup->high});
    row.set_metric({"anchor_noisy", entry.speedup->relative_error() > kLargestQuietError ? 1.0 : 0.0, true});
  }
  if (!visit.agreement) return row;
  row.set_metric({"check_passed", visit.fault && visit.fault->status == Status::wrong ? 0.0 : 1.0, true});
  row.set_metric({"check_stray_answers", static_cast<double>(visit.agreement->strays), true});
  if (visit.agreement->mean_kl) {
    row.set_metric({"quality_mean_kl", *visit.agreement->mean_kl});
    row.set_dimension("quality_reference", "the anchor");
  }
  return row;
}

void check_server_points(const Config& config, std::span<const Overrides> points) {
  for (const Overrides& settings : points) {
    const Config at = config.with(settings);
    try {
      check_load_config(at);
    } catch (const InputError& error) {
      throw InputError("{}{}", settings.empty() ? "" : fmt::format("at {}: ", arguments_text(settings)),
                       error.what());
    }
    for (const auto& [key, value] : settings) {
      const bool reaches_own_server =
          is_serving_key(key) && (at.text("server") == kOwnServer || config.sweeps("server"));
      if (group_of_key(key) != kLoadGroup && !reaches_own_server && key != "model" &&
          key != "decode_sampling_temperature")
        throw InputError(
            "sweep.{} cannot reach this server; put {{NAME}} in its command, and sweep server.NAME", key);
    }
  }
}

}  // namespace stridewise::load
