#include "inference/estimate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "cli/commands.h"
#include "inference/estimate_report.h"
#include "inference/targets/estimate_json.h"
#include "inference/targets/estimate_text.h"

namespace stridewise {
namespace {

// Sizes follow the whole length, so a prefill length that nobody gave yields to a short one.
Config with_prefill_within_length(const Config& config) {
  constexpr const char* kPrefill = "max_prefill_predict_length";
  if (config.origin(kPrefill) != Origin::builtin) return config;
  const int64_t room = std::max<int64_t>(config.integer("max_target_length") - 1, 1);
  return config.with({{kPrefill, std::to_string(std::min(config.integer(kPrefill), room))}});
}

void estimate_for_target(const Config& config, Output& output) {
  const TargetSetup setup = prepare_target(config);
  note("compiling for {}", setup.target.name);
  if (backend_settings(config).flags.several_slices)
    note("the figures are for one slice; each further one holds a copy");
  TargetCompiler compiler;
  const TargetEstimate estimate = estimate_on_target(setup, compiler);
  const bool compiler_reorders = setup.target.platform == xla::Platform::tpu;
  const EqualOrders equal_orders =
      compiler_reorders && estimate.compiled() ? find_equal_orders(setup, compiler) : EqualOrders{};
  output.write(estimate_text(setup, estimate, equal_orders));
  output.set_document(estimate_document(setup, estimate, equal_orders));
}

void estimate_for_this_machine(const Config& config, Output& output) {
  const Session session(config);
  const EngineSettings settings = run_settings(config);
  Estimate sizes = estimate(session, settings, session.available_bytes());
  sizes.largest_batch /= session.backend().devices();  // from slots to per_device_batch_size
  output.write(sizes_text(sizes, session, settings));
  output.set_document(sizes_json(sizes, session, settings));
}

}  // namespace

void run_estimate(const Config& config, Output& output) {
  const auto estimate_for =
      backend_settings(config).target.empty() ? estimate_for_this_machine : estimate_for_target;
  estimate_for(with_prefill_within_length(config), output);
}

}  // namespace stridewise
