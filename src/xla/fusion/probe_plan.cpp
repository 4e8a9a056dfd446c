#include "xla/fusion/probe_plan.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <set>

#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"
#include "model/model.h"

namespace stridewise::xla {
namespace {

struct ToolboxModel {
  std::string_view name;
  int heads;
  int kv_heads;
  int head_dim;
  int length;
};

constexpr std::array<ToolboxModel, 3> kToolboxModels = {
    {{"126M", 12, 12, 64, 2048}, {"5B", 32, 32, 128, 2048}, {"LLaMA70BProxy", 64, 8, 128, 1024}}};

// test-pax.sh's defaults.
constexpr int kToolboxBatch = 4;
constexpr double kToolboxDropout = 0.1;

constexpr int kLargestCudnnHead = 256;
constexpr int64_t kMostInputElements = int64_t{1} << 40;

const ToolboxModel* find_toolbox_model(std::string_view name) {
  const auto* found = std::ranges::find(kToolboxModels, to_lower(name),
                                        [](const ToolboxModel& model) { return to_lower(model.name); });
  return found == kToolboxModels.end() ? nullptr : found;
}

Model model_of(const Config& config, const ToolboxModel* toolbox) {
  if (toolbox == nullptr) return find_model(config);
  for (const char* key : {"model", "model_name", "load_parameters_path"}) {
    if (config.demanded(key))
      throw InputError("--model-type and {}= both name a model: give one of them", key);
  }
  return {
      .name = std::string(toolbox->name),
      .architecture = {
          .layers = {{.attention = {.query_heads = toolbox->heads,
                                    .kv_heads = toolbox->kv_heads,
                                    .head_dim = toolbox->head_dim,
                                    .query_scale = 1 / std::sqrt(static_cast<float>(toolbox->head_dim))}}}}};
}

struct ProbeSettings {
  Model model;
  int64_t batch = kToolboxBatch;
  int64_t length = 0;
  Type type = Type::bf16;
  bool dot_product = false;
};

ProbeSettings probe_settings(const Config& config, const ToolboxModel* toolbox) {
  const bool has_own_length = toolbox != nullptr && config.origin("max_target_length") == Origin::builtin;
  const std::string dtype = config.text("dtype");
  ProbeSettings settings{.model = model_of(config, toolbox),
                         .length = has_own_length ? toolbox->length : config.integer("max_target_length"),
                         .dot_product = config.text("attention") == "dot_product"};
  if (dtype != "bfloat16") settings.type = dtype == "float32" ? Type::f32 : Type::f16;
  if (config.origin("per_device_batch_size") != Origin::builtin)
    settings.batch =
        static_cast<int64_t>(std::clamp(std::ceil(config.number("per_device_batch_size")), 1.0, 1e12));
  return settings;
}

// The devices of one group take each other's sequences, and split the heads. Too few key heads are repeated.
void split_heads(ProbedAttention& spec, int devices) {
  if (spec.heads % devices != 0 || (spec.kv_heads % devices != 0 && devices % spec.kv_heads != 0)) {
    throw InputError("--tensor-parallel {} does not divide {} query heads and {} key heads evenly", devices,
                     spec.heads, spec.kv_heads);
  }
  spec.batch *= devices;
  spec.heads /= devices;
  spec.kv_heads = std::max<int64_t>(spec.kv_heads / devices, 1);
}

std::string why_unfused(const ProbeSettings& settings, const ProbeOptions& options,
                        const ProbedAttention& spec, Platform platform) {
  if (!options.enable_fmha) return "fusion is switched off";
  if (settings.dot_product) return "the config says attention=dot_product";
  if (platform != Platform::cuda)
    return fmt::format("XLA's {} compiler has no cuDNN", platform_name(platform));
  if (spec.type == Type::f32) return "cuDNN takes only bfloat16 and float16";
  if (spec.cap > 0) return "cuDNN cannot cap the scores, as this model does";
  if (spec.head_dim % 8 != 0 || spec.head_dim > kLargestCudnnHead) {
    return fmt::format("cuDNN needs a head size that is a multiple of 8 and at most {}, not {}",
                       kLargestCudnnHead, spec.head_dim);
  }
  return "";
}

}  // namespace

bool is_toolbox_model(std::string_view name) { return find_toolbox_model(name) != nullptr; }

ProbePlan plan_probe(const Config& config, const ProbeOptions& options, Platform platform) {
  const ProbeSettings settings = probe_settings(config, find_toolbox_model(options.model_type));
  ProbePlan plan{.model = settings.model.name};
  std::set<std::array<int, 3>> kinds;  // by window, KV heads and head size
  for (const LayerSpec& layer : settings.model.architecture.layers) {
    const AttentionSpec& shape = layer.attention;
    const int window = shape.window < settings.length ? shape.window : 0;
    if (layer.is_recurrent() || !kinds.insert({window, shape.kv_heads, shape.head_dim}).second) continue;
    ProbedAttention spec{.batch = options.batch ? *options.batch : settings.batch,
                         .length = settings.length,
                         .heads = shape.query_heads,
                         .kv_heads = shape.kv_heads,
                         .head_dim = shape.head_dim,
                         .type = settings.type,
                         .scale = shape.query_scale,
                         .cap = shape.cap,
                         .dropout = options.dropout && options.backward ? kToolboxDropout : 0,
                         .backward = options.backward};
    if (saturating_product({spec.batch, spec.length, spec.heads,
                            std::max(spec.head_dim, spec.length / 1024)}) > kMostInputElements) {
      throw InputError("no device holds {}: lower the batch or max_target_length", attention_text(spec));
    }
    split_heads(spec, options.tensor_parallel);

    if (plan.why_unfused.empty()) plan.why_unfused = why_unfused(settings, options, spec, platform);
    spec.window = window;
    plan.layers.push_back(spec);
  }
  if (plan.layers.empty()) throw InputError("{} has no layer with attention", plan.model);
  for (ProbedAttention& spec : plan.layers) spec.fused = plan.why_unfused.empty();
  std::ranges::stable_sort(plan.layers, {}, &ProbedAttention::window);
  return plan;
}

std::string attention_text(const ProbedAttention& spec) {
  std::string text = fmt::format("batch {}, {} tokens, {} heads ({} for keys) of {}, {}", spec.batch,
                                 spec.length, spec.heads, spec.kv_heads, spec.head_dim, type_name(spec.type));
  if (spec.window > 0) text += fmt::format(", window {}", spec.window);
  if (spec.dropout > 0) text += fmt::format(", dropout {}", spec.dropout);
  return text;
}

}  // namespace stridewise::xla
