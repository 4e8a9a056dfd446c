#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/log.h"
#include "base/text_table.h"
#include "cli/commands.h"
#include "lab/history/history.h"
#include "lab/load/capacity.h"
#include "lab/load/load_row.h"
#include "lab/load/loader.h"
#include "lab/load/server_host.h"
#include "lab/report/report.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"

namespace stridewise {
namespace {

struct LoadRun {
  std::vector<Row> rows;
  Row summary;  ///< for the history and --json
  std::string text;
  std::string fault;  ///< empty unless the run failed
};

LoadRun run_once(const Config& config, load::Loader& loader) {
  const load::Workload& workload = loader.workload();
  note("workload: {}", load::workload_text(workload, workload.pressure));
  const load::Figures figures = load::figures_of(loader.run(workload.pressure), workload.targets);
  for (const std::string& doubt : load::doubts_about(figures)) warn("{}", doubt);
  const std::string fault = figures.completed == 0 ? load::failures_text(figures) : "";
  if (figures.completed > 0 && figures.failed() > 0) warn("{}", load::failures_text(figures));
  const Row row = load::load_row(config, {.run_tag = "load"}, {{loader.form(), workload.pressure, figures}},
                                 fault.empty() ? std::nullopt : std::optional(Fault{Status::failed, fault}));
  return {{row}, row, load::figures_text(figures, workload.targets), fault};
}

std::string trials_text(const load::Capacity& capacity) {
  TextRows rows = {{"load", "requests", "requests/s", "tokens/s", "TTFT ms", "TPOT ms", "in time", "failed"}};
  for (const auto& [pressure, figures] : capacity.trials) {
    rows.push_back({pressure.request_rate > 0 ? fmt::format("{:.3g} a second", pressure.request_rate)
                                              : fmt::format("{} at a time", pressure.concurrency),
                    std::to_string(figures.sent), fmt::format("{:.3g}", figures.completed / figures.seconds),
                    fmt::format("{:.1f}", figures.output_tokens / figures.seconds),
                    fmt::format("{:.0f}", load::quantile(figures.ttft_ms, 0.5)),
                    fmt::format("{:.1f}", load::quantile(figures.tpot_ms, 0.5)),
                    fmt::format("{:.0f}%", 100 * figures.good_share()), std::to_string(figures.failed())});
  }
  return aligned_rows(rows, ">>>>>>>>", "");
}

Row trial_row(const Config& config, const load::Loader& loader, const load::LoadTrial& trial) {
  const Overrides settings = {{"concurrency", std::to_string(trial.pressure.concurrency)},
                              {"request_rate", fmt::format("{:.4g}", trial.pressure.request_rate)}};
  const Fault missed = {Status::over_latency_targets, fmt::format("{:.0f}% of its requests met the targets",
                                                                  100 * trial.figures.good_share())};
  return load::load_row(config.with(settings), {.settings = settings, .run_tag = "capacity"},
                        {{loader.form(), trial.pressure, trial.figures}},
                        trial.meets_targets() ? std::nullopt : std::optional(missed));
}

LoadRun run_to_capacity(const Config& config, load::Loader& loader) {
  constexpr int kRequestsForARate = 40;  // the fewest that can meet the targets beyond chance
  const load::Workload& workload = loader.workload();
  const auto given = static_cast<int>(config.integer("requests"));
  const load::Capacity capacity = load::find_capacity(
      workload.targets, given > 0 ? given : kRequestsForARate, [&](const load::Pressure& pressure) {
        note("trying {}", load::workload_text(workload, pressure));
        load::Figures figures = load::figures_of(loader.run(pressure), workload.targets);
        for (const std::string& doubt : load::doubts_about(figures)) warn("{}", doubt);
        if (figures.failed() > 0) warn("{}", load::failures_text(figures));
        return figures;
      });
  if (capacity.trials.empty()) throw load::OutOfTime();
  const load::Figures& shown = capacity.trials[capacity.best.value_or(0)].figures;
  LoadRun run = {
      .summary = load::load_row(config, {.run_tag = "capacity"}, {{loader.form(), {}, shown}}, std::nullopt),
      .text = trials_text(capacity)};
  std::erase_if(run.summary.metrics, [](const Metric& metric) { return metric.name == "num_prompts"; });
  for (const load::LoadTrial& trial : capacity.trials) run.rows.push_back(trial_row(config, loader, trial));
  for (Row* row : {&run.summary, &run.rows[capacity.best.value_or(0)]}) {
    row->metrics.insert(row->metrics.begin(), {{"capacity_requests_per_second", capacity.rate.value},
                                               {"capacity_requests_per_second_low", capacity.rate.low},
                                               {"capacity_requests_per_second_high", capacity.rate.high}});
  }
  if (capacity.best) {
    run.text += fmt::format(
        "\nCapacity: {:.3g} requests a second ({:.3g} to {:.3g}), with {:.0f}% or more in time. At that "
        "rate:\n\n{}",
        capacity.rate.value, capacity.rate.low, capacity.rate.high, 100 * load::kGoodShare,
        load::figures_text(shown, workload.targets));
    return run;
  }
  run.fault = shown.completed == 0
                  ? load::failures_text(shown)
                  : fmt::format(
                        "no rate that was tried meets {}; one request at a time takes {:.0f} ms to its first "
                        "token, and {:.1f} for each later one",
                        load::targets_text(workload.targets), load::quantile(shown.ttft_ms, 0.5),
                        load::quantile(shown.tpot_ms, 0.5));
  run.summary.set_outcome(
      Fault{shown.completed == 0 ? Status::failed : Status::over_latency_targets, run.fault});
  return run;
}

LoadRun run_on_server(const Config& config, const fs::path& folder) {
  const double deadline =
      config.demanded("budget") ? now_seconds() + config.number("budget") : load::kNoDeadline;
  load::Datasets datasets;
  load::ServerHost host;
  try {
    load::Loader loader(config, datasets, host.start(config, folder, deadline), deadline);
    const load::Workload& workload = loader.workload();
    LoadRun run = (workload.targets.are_set() && !workload.is_pressure_given ? run_to_capacity : run_once)(
        config, loader);
    if (run.summary.status() == Status::failed) run.fault = host.explain_and_stop(run.fault);
    return run;
  } catch (const RunError& error) {
    throw RunError("{}", host.explain_and_stop(error.what()));
  } catch (const load::OutOfTime&) {
    throw RunError("budget={} ended before a load did; raise it, or send fewer requests",
                   config.text("budget"));
  }
}

}  // namespace

void run_load(const Config& config, Output& output) {
  load::check_load_config(config);
  const RunFiles files = run_files(config);
  RowLog log(files.folder() / kRowsFile);  // now, so that a folder that cannot be written costs no load
  const LoadRun run = run_on_server(config, files.folder());
  for (const Row& row : run.rows) log.append(row);
  record_run(files.history_file, "load", {&run.summary, 1});
  Json document = load::load_document(run.summary);
  for (const Row& row : std::span(run.rows).first(run.rows.size() > 1 ? run.rows.size() : 0))
    document["trials"].push_back(load::load_document(row));
  output.set_document(std::move(document));
  output.write(run.text);
  if (const auto report = write_run_report(files.folder(), run.rows, files.history_file))
    note("the report is {}", report->string());
  if (!run.fault.empty()) throw RunError("{}", run.fault);
}

}  // namespace stridewise
