#include "inference/estimate.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "engine/maxtext_sizes.h"
#include "inference/targets/estimate_json.h"
#include "inference/targets/estimate_text.h"

namespace stridewise {
namespace {

void print_estimate(const Estimate& sizes, const Session& session, const EngineSettings& settings,
                    Output& output) {
  const Backend& backend = session.backend();
  const int length = settings.prefill_capacity + settings.ar_capacity;
  output.print("{}: {} parameters\nEstimate for a batch of {} and {} tokens, on the {} back end{}:\n",
               session.model().name, with_thousands(sizes.parameters), settings.slots, length, backend.name(),
               backend.devices() > 1 ? fmt::format(", over all {} devices", backend.devices()) : "");
  const auto row = [&](const char* name, int64_t bytes) {
    output.print("  {:<10}{:>12}\n", name, bytes_text(static_cast<double>(bytes)));
  };
  row("weights", sizes.weights.bytes);
  row("cache", sizes.engine.cache);
  row("buffers", sizes.engine.prefix + sizes.engine.buffers);
  row("total", sizes.total_bytes());
  row("available", sizes.available_bytes);

  if (sizes.weights.bytes > sizes.available_bytes) {
    output.print("It does not fit: the weights alone are too large for any batch or length.\n");
    return;
  }
  const auto or_none = [](int value) { return value == 0 ? "none" : std::to_string(value); };
  output.print(
      "{}\nLargest per_device_batch_size at this length: {}\nLargest max_target_length at this batch: {}\n",
      sizes.fits() ? "It fits." : "It does not fit.", or_none(sizes.largest_batch),
      or_none(sizes.largest_length));
}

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
  const Model& model = session.model();
  const EngineSettings settings = Session::settings(config);
  Estimate sizes = estimate(session, settings, session.available_bytes());
  sizes.largest_batch /= session.backend().devices();  // from slots to per_device_batch_size
  print_estimate(sizes, session, settings, output);
  output.set_document({
      {"model", model.name},
      {"backend", session.backend().name()},
      {"device", session.backend().device()},
      {"devices", session.backend().devices()},
      {"global_batch_size", settings.slots},
      {"max_target_length", settings.prefill_capacity + settings.ar_capacity},
      {"parameters", sizes.parameters},
      {"weight_bytes", sizes.weights.bytes},
      {"cache_bytes", sizes.engine.cache},
      {"buffer_bytes", sizes.engine.prefix + sizes.engine.buffers},
      {"total_bytes", sizes.total_bytes()},
      {"available_bytes", sizes.available_bytes},
      {"fits", sizes.fits()},
      {"largest_batch", sizes.largest_batch},
      {"largest_length", sizes.largest_length},
      {"maxtext_weight_bytes",
       maxtext_weight_sizes(model.architecture, weight_settings(config), model.stored_type).bytes},
      {"maxtext_cache_bytes", maxtext_cache_sizes(model.architecture, settings).bytes},
  });
}

}  // namespace

void run_estimate(const Config& config, Output& output) {
  const auto estimate_for = config.text("target").empty() ? estimate_for_this_machine : estimate_for_target;
  estimate_for(with_prefill_within_length(config), output);
}

}  // namespace stridewise
