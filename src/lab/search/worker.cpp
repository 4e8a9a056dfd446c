#include "lab/search/worker.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "inference/backend.h"
#include "lab/rows/row_json.h"
#include "lab/search/shard.h"

namespace stridewise {
namespace {

bool loads_a_plugin(const Config& config, const SweepPoint& point) {
  try {
    return choose_plugin(config.with(point.settings)).has_value();
  } catch (const InputError&) {
    return false;  // the sweep reports it, with the point
  }
}

void refuse_target_axis(const Config& config) {
  for (const SweepAxis& axis : config.sweep_axes()) {
    if (axis.key != "target") continue;
    throw InputError(
        "sweep.target compiles for hardware that is not here, and needs target too: add target={}",
        axis.values.front());
  }
}

}  // namespace

SweepResult sweep_surviving_aborts(const Config& config) {
  refuse_target_axis(config);
  std::vector<SweepPoint> points =
      points_in_shard(config, sweep_points(config, sweep_metadata(config).pairs));
  if (std::ranges::none_of(points, [&](const SweepPoint& point) { return loads_a_plugin(config, point); })) {
    Lab lab;
    return sweep(config, lab);
  }

  const Json done = run_surviving_aborts([&](const Aborts& aborts) -> Json {
    static Lab lab;  // left to the end of the child, so that closing its engines cannot cost the result
    const SweepResult result = sweep(config, lab, aborts);
    return {{"rows", rows_json(result.rows)},
            {"anchor", result.anchor},
            {"folder", result.folder.string()},
            {"unsaved_mark", result.unsaved_mark.string()}};
  });
  std::vector<Row> rows;
  for (const Json& row : done["rows"]) rows.push_back(row_from_json(row).value());
  return {std::move(points), std::move(rows), done["anchor"].get<Overrides>(),
          done["folder"].get<std::string>(), done["unsaved_mark"].get<std::string>()};
}

}  // namespace stridewise
