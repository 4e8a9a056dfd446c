#include "inference/estimate_report.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/text.h"
#include "engine/maxtext_sizes.h"

namespace stridewise {

namespace {

std::string weight_type_text(const Session& session) {
  const Model& model = session.model();
  const WeightSettings& held = session.held_as();
  std::string text = fmt::format("Weights: {}{}", type_name(model.stored_type),
                                 model.types_are_assumed ? ", assumed from config.json"
                                 : model.path.empty()    ? ", random"
                                                         : ", as most of the stored ones are");
  if (!model.quantization.refusal.empty() ||
      std::ranges::any_of(model.tensor_types, [](const auto& typed) { return !is_readable(typed.second); }))
    return text + "; this model's can be sized, and not run";
  if (!held.quantization.empty()) return text + "; held as " + held.quantization;
  return held.weight_dtype ? fmt::format("{}; held as {}", text, type_name(*held.weight_dtype)) : text;
}

}  // namespace

std::string sizes_text(const Estimate& sizes, const Session& session, const EngineSettings& settings) {
  const Backend& backend = session.backend();
  std::string text =
      fmt::format("{}: {} parameters\n{}\nEstimate for a batch of {} and {} tokens, on the {} back end{}:\n",
                  session.model().name, with_thousands(sizes.parameters), weight_type_text(session),
                  settings.slots, settings.prefill_capacity + settings.ar_capacity, backend.name(),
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
      {"stored_type", type_name(model.stored_type)},
      {"stored_type_is_assumed", model.types_are_assumed},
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
