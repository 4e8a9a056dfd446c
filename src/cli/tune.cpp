#include <nlohmann/json.hpp>

#include "base/error.h"
#include "cli/commands.h"
#include "lab/history/history.h"
#include "lab/report/report.h"
#include "lab/search/aborts.h"
#include "lab/search/servers/server_tuning.h"
#include "lab/search/tuning/tuning_run.h"
#include "lab/search/tuning/tuning_text.h"

namespace stridewise {
namespace {

// If a plugin aborts, another process starts over with the rest of the budget, and takes the settings that
// were opened last as failed.
Json tune_and_record(const Config& config, const Aborts& aborts, double began) {
  Machine machine;
  machine.open = [&, open = machine.open](const BenchSetup& setup) {
    aborts.begin(setup.config.to_yaml());
    return open(setup);
  };
  auto [document, rows, folder] =
      config.names_a_server() ? load::tune_server(config, began) : run_tuning(config, machine, began);
  const std::string history_file = run_files(config).history_file;
  record_run(history_file, "tune", rows);
  const std::optional<fs::path> report = write_run_report(folder, rows, history_file);
  document["report_file"] = report ? Json(report->string()) : Json();
  document["seconds"] = machine.clock() - began;
  return document;
}

}  // namespace

void run_tune(const Config& config, Output& output) {
  const double began = now_seconds();
  const Json document = config.names_a_server() ? tune_and_record(config, {}, began)
                                                : run_surviving_aborts([&](const Aborts& aborts) {
                                                    return tune_and_record(config, aborts, began);
                                                  });
  output.set_document(document);
  output.write(tuning_text(document));
  if (document["config_file"].is_null()) throw RunError("{}", document.value("summary", ""));
}

}  // namespace stridewise
