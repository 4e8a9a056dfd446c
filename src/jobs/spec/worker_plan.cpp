#include "jobs/spec/worker_plan.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "jobs/spec/model_configs.h"
#include "lab/load/server_command.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise::jobs {
namespace {

bool asks_for_processor(const Config& config) {
  return config.text("backend") == "cpu" || config.text("hardware") == "cpu";
}

// A worker that finds other devices than were rented must refuse, and not measure those.
void demand_devices(Recipe& recipe, const Config& config, const xla::Target& target) {
  if (target.platform == xla::Platform::cpu || target.devices == 0 || config.sweeps("backend")) return;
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

Words plugin_packages(xla::Platform platform, bool nightly) {
  if (!nightly) return xla::tested_wheels(platform);
  if (platform == xla::Platform::cpu) return {"--pre", "xla-cpu-pjrt"};
  if (platform == xla::Platform::cuda) return {"--pre", "jax-cuda13-pjrt", "jax-cuda13-plugin[with-cuda]"};
  return {"--pre", "libtpu", "--find-links=https://storage.googleapis.com/jax-releases/libtpu_releases.html"};
}

bool needs_plugin(const Config& config, const xla::Target& target) {
  if (!config.text("pjrt_plugin").empty() || config.sweeps("pjrt_plugin")) return false;
  return target.platform != xla::Platform::cpu || config.text("backend") == "xla" || target.devices > 1 ||
         config.sweeps("backend") || config.sweeps("device_count");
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

}  // namespace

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
      if (point.key_value_id.empty() && find_argument(point.settings, key) == nullptr)
        point.settings.emplace_back(key, config.text(key));
    }
  }
  return points;
}

void plan_workers(PlannedJob& planned, const Config& config) {
  auto& [job, recipe] = planned;
  // Another server brings its own libraries, and finds its own devices.
  if (job.own_sweep && (!config.names_a_server() || config.text("server") == load::kOwnServer)) {
    const xla::Target target = worker_target(job, config);
    demand_devices(recipe, config, target);
    if (recipe.install_plugin && needs_plugin(config, target))
      recipe.plugin_packages = plugin_packages(target.platform, recipe.nightly);
  }
  divide_points(job, recipe.points.size());
}

}  // namespace stridewise::jobs
