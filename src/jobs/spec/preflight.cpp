#include "jobs/spec/preflight.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/keys.h"
#include "engine/settings.h"
#include "inference/backend.h"
#include "jobs/spec/command.h"
#include "jobs/spec/model_configs.h"
#include "jobs/spec/secrets.h"
#include "jobs/spec/worker_plan.h"
#include "lab/measure/metadata.h"
#include "lab/measure/plan.h"
#include "lab/predict/machines.h"
#include "lab/predict/model_work.h"
#include "lab/rows/run_files.h"
#include "lab/search/servers/contest.h"
#include "model/model.h"
#include "xla/options/in_force.h"

namespace stridewise::jobs {
namespace {

// The recipe's inputs as files, for as long as they are being checked.
class InputFolder {
 public:
  explicit InputFolder(const Recipe& recipe) {
    if (recipe.inputs.empty()) return;
    std::string name = fs::temp_directory_path() / "stridewise-job-XXXXXX";
    if (mkdtemp(name.data()) == nullptr) throw RunError("cannot make a folder such as {}", name);
    path_ = name;
    for (const auto& [file, text] : recipe.inputs) write_file(path_ / file, text);
  }
  ~InputFolder() {
    std::error_code ignored;
    if (!path_.empty()) fs::remove_all(path_, ignored);
  }
  InputFolder(const InputFolder&) = delete;
  InputFolder& operator=(const InputFolder&) = delete;

  const fs::path& path() const { return path_; }

 private:
  fs::path path_;
};

Config load_job_config(const Recipe& recipe, const InputFolder& inputs) {
  Words words;
  if (recipe.inputs.contains(kConfigInput)) words.push_back(inputs.path() / kConfigInput);
  for (const auto& [key, value] : recipe.arguments) words.push_back(fmt::format("{}={}", key, value));
  return load_config(words, recipe.env);
}

std::vector<LayoutPair> layout_pairs(const Recipe& recipe, const InputFolder& inputs) {
  if (!recipe.inputs.contains(kMetadataInput)) return {};
  const fs::path file = inputs.path() / kMetadataInput;
  try {
    return read_metadata(file).pairs;
  } catch (const InputError& error) {
    std::string message = error.what();
    if (const size_t at = message.find(file.string()); at != std::string::npos)
      message.replace(at, file.string().size(), "model_configs");
    throw InputError("{}", message);
  }
}

// A model on the hub, or one that only the workers have, is left to them.
std::optional<Model> local_model(const Config& config) {
  const std::string name = model_settings(config).name;
  const bool is_here = name.empty() || name.find("://") != std::string::npos || fs::exists(name);
  return is_here ? std::optional(find_model(config)) : std::nullopt;
}

int64_t device_memory(const Job& job, const xla::Target& target) {
  const Chip* gpu =
      target.platform == xla::Platform::cuda ? find_chip(predict::chip_name(job.gpu_type)) : nullptr;
  return gpu != nullptr ? gpu->memory_bytes : target.memory_bytes;
}

// Only weights and caches are counted, so a point that does not fit here never will.
DeviceFit fit_of(const Config& config, const std::optional<Model>& model, int devices, int64_t memory_bytes) {
  WeightSettings weights = weight_settings(config);
  const EngineSettings settings = engine_settings(config, std::max(devices, 1));
  bench_plan(config, settings);
  if (devices == 0) return {};  // only the worker knows
  const Parallelism mesh = spread_over(weights.parallelism, devices);
  if (!model || memory_bytes == 0) return {};

  // The XLA back end decodes a quantized file as it loads.
  const Model decoded = {
      .architecture = model->architecture,
      .stored_type = is_float(model->stored_type) ? model->stored_type : ElementType::bf16};
  predict::Precision precision = predict::precision_of(decoded, weights);
  precision.cache_bytes = (bits_of(settings.key_type) + bits_of(settings.value_type)) / 16.0;
  const predict::ModelWork work = predict::model_work(model->architecture, precision);

  const int splitting_heads = mesh.tensor * mesh.autoregressive;
  const double slots = static_cast<double>(settings.slots) / (mesh.data * mesh.fsdp);
  const double tokens = static_cast<double>(settings.prefill_capacity) + settings.ar_capacity;
  return {predict::weight_bytes(work, splitting_heads) / mesh.fsdp +
              slots * predict::sequence_bytes(work, splitting_heads, tokens),
          static_cast<double>(memory_bytes)};
}

// The most that the job can be charged for, if no shard is run again.
std::string chip_hours_text(const Job& job) {
  if (job.site != SiteKind::tpu) return "";
  const int chips = xla::parse_target(job.tpu.accelerator).devices * job.tpu.slices * job.shards;
  return fmt::format(" Up to {:.4g} chip-hours are at stake.", chips * job.run_seconds / 3600);
}

void check_points(PlannedJob& planned, const Config& config) {
  std::set<Overrides> checked;
  std::vector<std::string> misfits;
  for (const SweepPoint& point : planned.recipe.points) {
    Overrides settings = point.settings;  // the orders have been checked, and are most of the points
    std::erase_if(settings, [](const auto& setting) { return is_cache_order_key(setting.first); });
    if (!checked.insert(settings).second) continue;
    try {
      const Config at = config.with(settings);
      const xla::Target target = worker_target(planned.job, at);
      at.refuse_unbuilt_parallelism();
      const DeviceFit fit = fit_of(at, local_model(at), target.devices, device_memory(planned.job, target));
      if (fit.needed_bytes > planned.recipe.largest_point.needed_bytes) planned.recipe.largest_point = fit;
      if (fit.needed_bytes <= fit.memory_bytes) continue;
      misfits.push_back(fmt::format("{}its weights and caches take {} on each device, which holds {}",
                                    settings.empty() ? "" : fmt::format("at {}, ", arguments_text(settings)),
                                    bytes_text(fit.needed_bytes), bytes_text(fit.memory_bytes)));
    } catch (const InputError& error) {
      if (settings.empty()) throw;
      throw InputError("at {}: {}", arguments_text(settings), error.what());
    }
  }
  if (misfits.empty()) return;
  // A site may give a GPU's name to a variant with more memory, so only a TPU's job is refused.
  if (misfits.size() == checked.size() && planned.job.site == SiteKind::tpu) {
    throw InputError(
        "the job cannot fit in memory: {}.{} Lower per_device_batch_size or max_target_length, quantize, or "
        "take a larger machine",
        misfits.front(), chip_hours_text(planned.job));
  }
  warn("{} of {} settings cannot fit in memory, and will be recorded as oom: {}", misfits.size(),
       checked.size(), misfits.front());
}

// In a child, which takes on the workers' variables.
void check_compiler_flags(const Recipe& recipe, const Config& config, const xla::Target& target) {
  EnvironmentChanges variables = {{"XLA_FLAGS", std::nullopt}, {"LIBTPU_INIT_ARGS", std::nullopt}};
  for (auto& [name, value] : variables) {
    if (recipe.env.contains(name)) value = recipe.env.at(name);
  }
  const auto check = [&] {
    try {
      xla::options_in_force(config, target);
      return 0;
    } catch (const InputError& error) {
      fmt::print("{}", error.what());
      return 2;
    }
  };
  const ChildResult result = run_forked(check, {.environment = variables, .capture = true});
  if (result.status == 2) throw InputError("{}", result.out);
  if (result.status != 0) throw RunError("cannot check the compiler flags: {}", failure_text(result));
  std::fputs(result.err.c_str(), stderr);
}

void check_commands(const Words& commands, std::string_view key) {
  if (commands.empty() || !find_program("bash")) return;
  const ChildResult result =
      run_command({"bash", "-O", "extglob", "-n"}, {.input = join(commands, "\n") + '\n'});
  if (result.status != 0) throw InputError("{} is not valid shell: {}", key, failure_text(result));
}

// These texts go into scripts, arguments and rows, where no secret may.
void refuse_exposed_secrets(const Recipe& recipe) {
  const Secrets secrets(recipe.secrets);
  Overrides texts = recipe.arguments;
  texts.insert(texts.end(), recipe.env.begin(), recipe.env.end());
  texts.insert(texts.end(), recipe.inputs.begin(), recipe.inputs.end());
  texts.insert(texts.end(), {{"set_up_cmds", join(recipe.set_up_cmds, "\n")},
                             {"run_model_cmds", join(recipe.run_model_cmds, "\n")},
                             {"build", recipe.build.source}});
  for (const auto& [name, text] : texts) {
    if (!looks_secret(text) && secrets.hide(text) == text) continue;
    throw InputError("{} holds a token or password; put that under env, in a variable such as MY_TOKEN",
                     name);
  }
}

}  // namespace

Config check_and_complete(PlannedJob& planned) {
  const Job& job = planned.job;
  Recipe& recipe = planned.recipe;
  refuse_exposed_secrets(recipe);
  check_commands(recipe.set_up_cmds, "set_up_cmds");
  check_commands(recipe.run_model_cmds, "run_model_cmds");

  const InputFolder inputs(recipe);
  Config config = load_job_config(recipe, inputs);
  run_files(config);  // refuses a bad address
  if (!config.text("target").empty())
    throw InputError("a job measures on its workers' own devices; run `sweep target=` here instead");
  const std::vector<LayoutPair> pairs = layout_pairs(recipe, inputs);
  const xla::Target target = worker_target(job, config);
  check_compiler_flags(recipe, config, target);
  recipe.points = job.own_sweep ? sweep_points(config, pairs) : points_for_commands(config, pairs);
  if (job.own_sweep && config.names_a_server()) {
    for (const SweepPoint& point : recipe.points) load::check_server_points(config, {&point.settings, 1});
  } else if (job.own_sweep) {
    check_points(planned, config);
  }
  plan_workers(planned, config);
  return config;
}

}  // namespace stridewise::jobs
