#include "inference/estimate_report.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "engine/maxtext_sizes.h"

namespace stridewise {

std::string sizes_text(const Estimate& sizes, const Session& session, const EngineSettings& settings) {
  const Backend& backend = session.backend();
  std::string text =
      fmt::format("{}: {} parameters\nEstimate for a batch of {} and {} tokens, on the {} back end{}:\n",
                  session.model().name, with_thousands(sizes.parameters), settings.slots,
                  settings.prefill_capacity + settings.ar_capacity, backend.name(),
                  backend.devices() > 1 ? fmt::format(", over all {} devices", backend.devices()) : "");
  const auto row = [&](const char* name, int64_t bytes) {
    text += fmt::format("  {:<10}{:>12}\n", name, bytes_text(bytes));
  };
  row("weights", sizes.weights.bytes);
  row("cache", sizes.engine.cache);
  row("buffers", sizes.engine.prefix + sizes.engine.buffers);
  row("total", sizes.total_bytes());
  row("available", sizes.available_bytes);

  if (sizes.weights.bytes > sizes.available_bytes)
    return text + "It does not fit: the weights alone are too large for any batch or length.\n";
  const int trained = session.architecture().trained_context;
  const auto or_none = [](int value) { return value == 0 ? "none" : std::to_string(value); };
  return text + fmt::format(
                    "{}\nLargest per_device_batch_size at this length: {}\nLargest max_target_length at this "
                    "batch: {}{}\n",
                    sizes.fits() ? "It fits." : "It does not fit.", or_none(sizes.largest_batch),
                    or_none(sizes.largest_length),
                    trained > 0 && trained < sizes.largest_length
                        ? fmt::format(" (the model was trained on {})", trained)
                        : "");
}

Json sizes_json(const Estimate& sizes, const Session& session, const EngineSettings& settings) {
  const Model& model = session.model();
  return {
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
       maxtext_weight_sizes(model.architecture, session.held_as(), model.stored_type).bytes},
      {"maxtext_cache_bytes", maxtext_cache_sizes(model.architecture, settings).bytes},
  };
}

}  // namespace stridewise
