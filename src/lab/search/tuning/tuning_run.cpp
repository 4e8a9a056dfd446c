#include "lab/search/tuning/tuning_run.h"

#include <fmt/core.h>

#include <random>

#include "base/error.h"
#include "lab/rows/row_json.h"
#include "lab/rows/row_log.h"
#include "lab/rows/run_files.h"
#include "lab/search/sweep.h"
#include "lab/search/tuning/target_start.h"
#include "lab/search/tuning/tuned_config.h"
#include "lab/search/tuning/tuning_text.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise {
namespace {

constexpr double kWritingSeconds = 0.25;  // kept back for the files, with a fiftieth of the budget
constexpr double kCompilingShare = 0.4;   // of the budget, where the device can then be timed

std::vector<Overrides> pairs_of_metadata(const Config& config) {
  std::vector<Overrides> pairs;
  std::ranges::transform(sweep_metadata(config).pairs, std::back_inserter(pairs), &LayoutPair::orders);
  return pairs;
}

Tuning tune_anywhere(const Config& config, const TuneSettings& settings, const Machine& machine,
                     double deadline) {
  if (settings.target.empty()) return tune(config, settings, machine, deadline, pairs_of_metadata(config));
  const xla::Target target = xla::parse_target(settings.target);
  if (target.platform != xla::Platform::tpu) {
    throw InputError(
        "the compiler for {} estimates no times to tune by; run tune on that device, without target",
        target.name);
  }
  const double seconds = deadline - machine.clock();
  if (xla::attached_accelerator() != xla::Platform::tpu) return tune_by_estimates(config, settings, seconds);

  std::vector<std::string> notes;
  const std::vector<Overrides> shortlist =
      compiled_shortlist(config, settings, kCompilingShare * seconds, notes);
  Tuning tuning =
      tune(config.with({{"target", ""}, {"backend", "xla"}}), settings, machine, deadline, shortlist);
  tuning.notes.insert(tuning.notes.begin(), notes.begin(), notes.end());
  return tuning;
}

}  // namespace

TuningFiles::TuningFiles(const Config& config)
    : files_(run_files(config)),
      folder_(fs::absolute(files_.folder()).lexically_normal()),
      log_(folder_ / kRowsFile) {}

TuningRun TuningFiles::save(Tuning tuning, Json document, const std::string& yaml) {
  // This tells its rows from those of another run in the same file.
  std::random_device random;
  const std::string id = fmt::format("tune{:08x}{:08x}", random(), random());
  for (size_t index = 0; index < tuning.rows.size(); ++index) {
    tuning.rows[index].set_place({id, 1, index});
    log_.append(tuning.rows[index]);
  }

  document["config_file"] = nullptr;
  if (tuning.verdict != Verdict::nothing_meets) {
    write_file(config_file(), yaml);
    document["config_file"] = config_file().string();
  }
  Json stored = document;
  stored["sweep_id"] = id;
  stored["trials"] = rows_json(tuning.trial_rows);
  write_file(folder_ / kTuningFile, dump_json(stored, 2) + '\n');
  files_.name += "/" + tuning.run_tag;
  save_profiles(files_, tuning.profiles);
  return {std::move(document), std::move(tuning.rows), folder_};
}

TuningRun run_tuning(const Config& config, const Machine& machine, double began) {
  const TuneSettings settings = tune_settings(config);
  TuningFiles files(config);
  const Tuning tuning =
      tune_anywhere(config, settings, machine, began + 0.98 * settings.budget - kWritingSeconds);
  return files.save(
      tuning, tuning_json(tuning, settings),
      tuned_yaml(config.with(merged(tuning.start, tuning.change)), std::not_fn(is_key_of_the_run)));
}

}  // namespace stridewise
