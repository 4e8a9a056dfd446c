#include "lab/search/tuning/target_start.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"
#include "lab/search/target_ranking.h"
#include "lab/search/target_sweep.h"
#include "lab/search/tuning/precision.h"
#include "lab/search/tuning/starting_point.h"

namespace stridewise {
namespace {

constexpr int kBadInputStatus = 2;

// The config's sweep in a folder of its own, with the axes that `keeps` refuses held at their starting
// values. Unless orders are given, both caches take the 24 together.
Config sweep_to_compile(const Config& config, const std::function<bool(const Choice&)>& keeps) {
  Overrides changes = {{"run_name", run_files(config).name + "/compiled"}};
  bool has_orders = !sweep_metadata(config).pairs.empty();
  for (const Choice& choice : given_choices(config)) {
    if (choice.sets(kPrefillOrderKey) || choice.sets(kArOrderKey)) {
      has_orders = true;
    } else if (!keeps(choice)) {
      for (const auto& [key, value] : choice.options.front()) changes.emplace_back(key, config.text(key));
    }
  }
  if (has_orders) return config.with(changes);
  std::vector<std::string> orders;
  std::ranges::transform(orders_by_promise(), std::back_inserter(orders), order_digits);
  changes.emplace_back(fmt::format("sweep.{},{}", kPrefillOrderKey, kArOrderKey), join(orders, ":"));
  return config.with(changes);
}

// A compilation cannot be interrupted, so a child does the work and an alarm ends it. Its rows stay.
void compile_for(const Config& config, const std::string& target, double seconds) {
  const auto work = [&] {
    alarm(static_cast<unsigned>(std::max(seconds, 1.0)));
    try {
      fs::remove(sweep_target(config).unsaved_mark);  // the rows are all that is wanted
      return 0;
    } catch (const InputError& error) {
      fmt::print("{}", error.what());
      return kBadInputStatus;
    }
  };
  const ChildResult child = run_forked(work, {.capture = true});
  write_to_standard_error(child.err);
  if (child.status == kBadInputStatus) throw InputError("{}", child.out);
  if (child.status != 0 && child.signal != SIGALRM) {
    throw RunError("compiling for {} ended with {}; try estimate with the same settings", target,
                   ending_text(child));
  }
}

// The points that were compiled in time, with those of an earlier, unfinished attempt. Nothing if none is
// new.
SweepResult compiled_points(const Config& config, const std::string& target, double seconds,
                            std::vector<std::string>& notes) {
  const RunFiles files = run_files(config);
  const auto stored_rows = [&] {
    std::vector<Row> rows;
    read_rows(files.folder() / kRowsFile, [&](Row row) { rows.push_back(std::move(row)); });
    return rows;
  };
  const size_t earlier = stored_rows().size();
  compile_for(config, target, seconds);
  const std::vector<Row> rows = stored_rows();
  const std::optional<SweepPlace> last = rows.size() > earlier ? rows.back().place() : std::nullopt;

  const std::vector<SweepPoint> points = sweep_points(config, sweep_metadata(config).pairs);
  SweepResult result;
  for (const Row& row : rows) {
    const std::optional<SweepPlace> place = row.place();
    if (!last || !place || place->sweep != last->sweep || place->pass != last->pass) continue;
    result.points.push_back(points.at(place->point));
    result.rows.push_back(row);
  }
  if (result.rows.size() < points.size()) {
    notes.push_back(fmt::format(
        "the budget allowed compiling {} of {} points; repeat the command with run_name={} to go on",
        result.rows.size(), points.size(), fs::path(files.name).parent_path().string()));
  }
  return result;
}

}  // namespace

std::vector<Overrides> compiled_shortlist(const Config& config, const TuneSettings& settings, double seconds,
                                          std::vector<std::string>& notes) {
  const Config layouts = sweep_to_compile(config, [](const Choice&) { return false; });
  const SweepResult compiled = compiled_points(layouts, settings.target, seconds, notes);
  std::vector<Overrides> shortlist;
  for (const RankedProgram& program : rank_estimates(compiled).programs) {
    if (program.is_shortlisted()) shortlist.push_back(compiled.points[program.points.front()].settings);
  }
  return shortlist;
}

Tuning tune_by_estimates(const Config& config, const TuneSettings& settings, double seconds) {
  Tuning tuning{.verdict = Verdict::estimate};
  std::vector<Choice> given = given_choices(config);
  if (std::erase_if(given, sets_precision) > 0 || settings.max_kl) {
    tuning.notes.emplace_back("KL cannot be estimated, so the precision stays as it is");
  }
  if (settings.max_step_ms) tuning.notes.emplace_back("max_step_ms cannot be checked without the device");
  tuning.start = tuned_keys(config, given);

  const Config lossless = sweep_to_compile(config, std::not_fn(sets_precision));
  const SweepResult compiled = compiled_points(lossless, settings.target, seconds, tuning.notes);
  if (compiled.rows.empty()) {
    throw RunError("budget={} is too small to compile one point for {}; give more", settings.budget,
                   settings.target);
  }
  tuning.rows = compiled.rows;
  for (const RankedProgram& program : rank_estimates(compiled).programs) {
    const Row& row = compiled.rows[program.points.front()];
    const double bytes = static_cast<double>(program.bytes) * std::stod(row.dimension("device_count"));
    if (program.rank == 0 || (settings.max_memory_gb && bytes > *settings.max_memory_gb * 1e9)) continue;
    tuning.change = compiled.points[program.points.front()].settings;
    tuning.run_tag = row.dimension("run_tag");
    return tuning;
  }
  const std::string reason = compiled.rows.front().reason();
  tuning.verdict = Verdict::nothing_meets;
  tuning.start_fault = {
      Status::oom, reason.empty() ? "by the compiler's estimate it needs more than max_memory_gb" : reason};
  return tuning;
}

}  // namespace stridewise
