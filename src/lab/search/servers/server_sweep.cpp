#include "lab/search/servers/server_sweep.h"

#include <numeric>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "config/keys.h"
#include "lab/rows/row_json.h"
#include "lab/search/servers/contest.h"
#include "lab/search/shard.h"

namespace stridewise::load {
namespace {

constexpr int kRounds = 3;

// The config as given, if it is complete and loads as the points do; then the first, middle and last point.
std::vector<Overrides> anchor_candidates(const Config& config, const std::vector<SweepPoint>& points) {
  std::vector<Overrides> candidates;
  const auto has_own_value = [&](const SweepAxis& axis) {
    return config.origin(axis.key) != Origin::builtin ||
           (group_of_key(axis.key) != kLoadGroup && axis.key != "model");
  };
  if (std::ranges::all_of(config.sweep_axes(), has_own_value)) candidates.emplace_back();
  for (const size_t place : std::set<size_t>{0, points.size() / 2, points.size() - 1})
    candidates.push_back(points[place].settings);
  return candidates;
}

// The first that runs. If none does, each point that follows is tried as the anchor.
std::optional<Overrides> open_anchor(Contest& contest, const Journal& journal,
                                     const std::vector<Overrides>& candidates) {
  for (const Overrides& settings : candidates) {
    const Visit visit = contest.set_anchor(journal.config_of({settings}, "anchor"), kRounds);
    if (!visit.has_failed()) return settings;
    warn("{} cannot be the anchor: {}", settings.empty() ? "the config as given" : arguments_text(settings),
         visit.fault.value().reason);
  }
  return std::nullopt;
}

}  // namespace

SweepResult sweep_servers(const Config& given) {
  const std::vector<SweepPoint> all = sweep_points(given, {});
  std::vector<Overrides> settings;
  std::ranges::transform(all, std::back_inserter(settings), &SweepPoint::settings);
  check_server_points(given, settings);
  const Workload first = workload_of(given.with(settings.front()));
  Contest contest(given);
  contest.datasets().prompts_of(first.dataset_file);  // a bad dataset is known before any server starts
  note("the first point's workload: {}", workload_text(first, first.pressure));

  const std::vector<SweepPoint> own = points_in_shard(given, all);
  Journal journal(given.sweeps("model") ? given : with_own_server_defaults(given), own);
  const std::optional<Overrides> recorded = journal.recorded_anchor();
  std::optional<Overrides> anchor = recorded;
  if (journal.rows().size() < own.size())
    anchor = open_anchor(contest, journal,
                         recorded ? std::vector<Overrides>(1, *recorded) : anchor_candidates(given, all));
  if (recorded && !anchor)
    throw RunError("the anchor of the rows so far no longer runs; mend it, or give another run_name");

  const auto measure = [&](const SweepPoint& point, const Config& config) {
    if (!anchor) {
      const Visit visit = contest.set_anchor(config, kRounds);
      if (visit.has_failed()) return load_row(config, point, std::nullopt, visit.fault);
      anchor = point.settings;
    }
    return contest.row_of(config, point, contest.enter(config, kRounds), *anchor);
  };
  if (requested_shard(given, all.size()) && journal.rows().empty()) {
    const SweepPoint& common =
        anchor && !anchor->empty() ? *std::ranges::find(all, *anchor, &SweepPoint::settings) : all.front();
    const Row row = measure(common, journal.config_of(common, "common"));
    write_file(journal.folder() / kCommonPointFile, rows_text({&row, 1}));
  }
  std::vector<size_t> order(own.size());
  std::iota(order.begin(), order.end(), 0);
  SweepResult result = journal.complete(
      "sweep", order, [&](const SweepPoint& point, const Config& config, const SweepPlace& place) {
        save_config(config);
        Row row = measure(point, config);
        row.set_place(place);
        return row;
      });
  result.anchor = anchor.value_or(Overrides());
  return result;
}

}  // namespace stridewise::load
