#include "lab/measure/outcome.h"

#include <new>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "lab/measure/bench_text.h"
#include "lab/measure/dimensions.h"
#include "lab/measure/result.h"

namespace stridewise {

std::optional<Fault> fault_of_running(const std::function<void()>& work) {
  try {
    work();
    return std::nullopt;
  } catch (const OutOfMemory& error) {
    return Fault{"oom", error.what()};
  } catch (const std::bad_alloc&) {
    return Fault{"oom", "an allocation failed"};
  } catch (const Error& error) {
    return Fault{"failed", error.what()};
  }
}

Outcome outcome_of(const BenchSetup& setup, Measurement measurement) {
  if (!measurement.check.passed())
    return {"wrong", wrong_output_text(measurement.check), std::move(measurement)};
  if (exceeds_kl_limit(setup.config, measurement)) {
    return {"over_max_kl", "the mean KL is above max_kl=" + setup.config.text("max_kl"),
            std::move(measurement)};
  }
  return {.measurement = std::move(measurement)};
}

Json point_row(const SweepPoint& point, const BenchSetup& setup, const Outcome& outcome,
               const Overrides& labels, const Overrides& anchor) {
  const std::optional<Measurement>& measurement = outcome.measurement;
  Json dimensions = maxtext_dimensions(setup.config, point.pair_id, point.run_tag);
  for (const auto& [key, value] : labels) dimensions[key] = value;
  dimensions["oom"] = outcome.status == "oom" ? "True" : "False";

  const Json own = measurement ? run_dimensions(setup, *measurement) : build_dimensions(setup.config);
  dimensions.insert(own.begin(), own.end());  // these two leave a key that is there already
  for (const auto& [key, value] : point.settings) dimensions.emplace(key, value);
  dimensions["anchor"] = dump_json(anchor);
  dimensions["status"] = outcome.status;
  dimensions["reason"] = outcome.reason;
  return {{"metrics", measurement ? row_metrics(result_groups(setup, *measurement)) : Json::object()},
          {"dimensions", std::move(dimensions)}};
}

}  // namespace stridewise
