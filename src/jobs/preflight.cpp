#include "jobs/preflight.h"

#include <algorithm>
#include <cstdlib>
#include <set>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/text.h"
#include "engine/settings.h"
#include "inference/backend.h"
#include "jobs/command.h"
#include "jobs/model_configs.h"
#include "jobs/secrets.h"
#include "measure/metadata.h"
#include "measure/plan.h"
#include "model/model.h"
#include "results/run_files.h"
#include "xla/options/in_force.h"
#include "xla/pjrt/plugin_file.h"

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

bool is_swept(const Config& config, std::string_view key) {
  return std::ranges::count(config.sweep_axes(), key, &SweepAxis::key) > 0;
}

bool asks_for_processor(const Config& config) {
  return config.text("backend") == "cpu" || config.text("hardware") == "cpu";
}

// What one worker's process sees.
xla::Target worker_target(const Job& job, const Config& config) {
  const auto devices = static_cast<int>(config.integer("device_count"));
  if (asks_for_processor(config)) return {.devices = devices};
  if (job.site == SiteKind::tpu) {
    xla::Target target = xla::parse_target(job.tpu.accelerator);
    target.devices = job.own_sweep ? target.devices / job.tpu.hosts : target.devices;
    return target;
  }
  if (job.gpus > 0) return {.platform = xla::Platform::cuda, .devices = job.gpus};
  if (!config.demanded("hardware")) return {.devices = devices};
  return {.platform = config.text("hardware") == "tpu" ? xla::Platform::tpu : xla::Platform::cuda,
          .devices = config.origin("device_count") == Origin::builtin ? 0 : devices};
}

// A worker that finds other devices than were rented must refuse, and not measure those.
void demand_devices(Recipe& recipe, const Config& config, const xla::Target& target) {
  if (target.platform == xla::Platform::cpu || target.devices == 0 || is_swept(config, "backend")) return;
  const Overrides demands =
      target.platform == xla::Platform::tpu
          ? Overrides{{"hardware", "tpu"}}
          : Overrides{{"hardware", "gpu"}, {"device_count", std::to_string(target.devices)}};
  for (const auto& [key, value] : demands) {
    if (!config.demanded(key)) {
      recipe.arguments.emplace_back(key, value);
    } else if (config.text(key) != value) {
      throw InputError("{}={} does not match the workers, which have {}; leave it out", key, config.text(key),
                       value);
    }
  }
}

void check_mesh(const Config& config, int devices) {
  int64_t product = 1;
  int open_axes = 0;
  for (const char* axis : {"data", "fsdp", "tensor", "autoregressive"}) {
    const int64_t size = config.integer(fmt::format("ici_{}_parallelism", axis));
    open_axes += size < 0 ? 1 : 0;
    product = std::min<int64_t>(product * std::abs(size), 1 << 30);
  }
  if (open_axes > 1)
    throw InputError("only one ici_ key may be -1, and ici_fsdp_parallelism is by default; set the others");
  if (devices > 0 && (product == 0 || (open_axes == 1 ? devices % product != 0 : devices != product)))
    throw InputError("the ici_ keys multiply to {}, but a worker has {} devices; correct them", product,
                     devices);
}

// A model on the hub, or one that only the workers have, is left to them.
void check_model(const Config& config) {
  const std::string name = config.text(config.text("model").empty() ? "load_parameters_path" : "model");
  if (name.empty() || name.find("://") != std::string::npos || fs::exists(name)) find_model(config);
}

void check_points(const PlannedJob& planned, const Config& config) {
  std::set<Overrides> checked;
  for (const SweepPoint& point : planned.recipe.points) {
    Overrides settings = point.settings;  // the orders have been checked, and are most of the points
    std::erase_if(settings, [](const auto& setting) { return setting.first.ends_with("_cache_axis_order"); });
    if (!checked.insert(settings).second) continue;
    try {
      const Config at = config.with(settings);
      const int devices = worker_target(planned.job, at).devices;
      refuse_unbuilt_parallelism(at);
      check_mesh(at, devices);
      check_model(at);
      weight_settings(at);
      bench_plan(at, engine_settings(at, std::max(devices, 1)));
    } catch (const InputError& error) {
      if (settings.empty()) throw;
      throw InputError("at {}: {}", arguments_text(settings), error.what());
    }
  }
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

Words plugin_packages(xla::Platform platform, bool nightly) {
  if (!nightly) return xla::tested_wheels(platform);
  if (platform == xla::Platform::cpu) return {"--pre", "xla-cpu-pjrt"};
  if (platform == xla::Platform::cuda) return {"--pre", "jax-cuda13-pjrt", "jax-cuda13-plugin[with-cuda]"};
  return {"--pre", "libtpu", "--find-links=https://storage.googleapis.com/jax-releases/libtpu_releases.html"};
}

bool needs_plugin(const Config& config, const xla::Target& target) {
  if (!config.text("pjrt_plugin").empty() || is_swept(config, "pjrt_plugin")) return false;
  return target.platform != xla::Platform::cpu || config.text("backend") == "xla" || target.devices > 1 ||
         is_swept(config, "backend") || is_swept(config, "device_count");
}

void divide_points(Job& job, size_t points) {
  const int hosts = job.own_sweep ? job.tpu.slices * job.tpu.hosts : 1;
  job.points = points;
  job.parts = job.shards * hosts;
  if (hosts > 1) {
    note(
        "one process drives one host, so each of the {} hosts measures a part of the points on its own chips",
        hosts);
  }
  if (points == 0 || static_cast<size_t>(job.parts) <= points) return;
  note("the sweep has {} points, so it uses no more workers than that", points);
  job.parts = static_cast<int>(points);
  job.shards = (job.parts + hosts - 1) / hosts;
}

// MaxText's sweep takes pairs of layouts and nothing else.
std::vector<SweepPoint> points_for_commands(const Config& config, const std::vector<LayoutPair>& pairs) {
  for (const SweepAxis& axis : config.sweep_axes()) {
    if (axis.key != kPrefillOrderKey && axis.key != kArOrderKey)
      throw InputError(
          "run_model_cmds can be given only layouts to sweep; in place of sweep.{}, list several "
          "model_configs",
          axis.key);
  }
  if (pairs.empty() && config.sweep_axes().empty()) return {};
  std::vector<SweepPoint> points = sweep_points(config, pairs);
  for (SweepPoint& point : points) {
    for (const char* key : {kPrefillOrderKey, kArOrderKey}) {
      if (find_argument(point.settings, key) == nullptr) point.settings.emplace_back(key, config.text(key));
    }
  }
  return points;
}

}  // namespace

Config check_job(PlannedJob& planned) {
  Job& job = planned.job;
  Recipe& recipe = planned.recipe;
  refuse_exposed_secrets(recipe);
  check_commands(recipe.set_up_cmds, "set_up_cmds");
  check_commands(recipe.run_model_cmds, "run_model_cmds");

  const InputFolder inputs(recipe);
  Config config = load_job_config(recipe, inputs);
  check_output_addresses(config);
  if (!config.text("target").empty())
    throw InputError("a job measures on its workers' own devices; run `sweep target=` here instead");
  const std::vector<LayoutPair> pairs = layout_pairs(recipe, inputs);
  const xla::Target target = worker_target(job, config);
  check_compiler_flags(recipe, config, target);
  recipe.points = job.own_sweep ? sweep_points(config, pairs) : points_for_commands(config, pairs);
  if (job.own_sweep) {
    check_points(planned, config);
    demand_devices(recipe, config, target);
    if (recipe.install_plugin && needs_plugin(config, target))
      recipe.plugin_packages = plugin_packages(target.platform, recipe.nightly);
  }
  divide_points(job, recipe.points.size());
  return config;
}

}  // namespace stridewise::jobs
