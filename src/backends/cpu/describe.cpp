#include "backends/cpu/describe.h"

#include <fmt/core.h>

#include "base/host.h"
#include "base/text.h"
#include "engine/cache_sizes.h"

namespace stridewise::cpu {
namespace {

void add_once(std::vector<std::string>& texts, const std::string& text) {
  if (std::ranges::find(texts, text) == texts.end()) texts.push_back(text);
}

int shared_columns(const MatrixFormat& format) {
  return std::max(format.rotated_blocks(), 1) * kBlockColumns;
}

std::string plan_text(const MatrixPlan& plan) {
  constexpr std::array kFloatNames = {"f32", "f16", "bf16"};
  const MatrixFormat& format = plan.format;
  if (!is_quantized(format.type)) return kFloatNames[static_cast<int>(format.type)];
  const std::string name =
      format.levels != nullptr ? "4-bit levels" : fmt::format("int{}", bits_of(format.type));
  return fmt::format("{}{}{} in blocks of {}{}{}", format.rotated ? "rotated " : "",
                     format.norm_limited ? "norm-limited " : "", name, shared_columns(format),
                     format.has_offsets ? " with offsets" : "",
                     plan.keeps_codes ? " (the file's codes)" : "");
}

std::string weight_format_text(const Weights& weights) {
  std::vector<std::string> projections;
  std::vector<std::string> tables;
  for (const auto& [id, plan] : weights.plans) {
    if (is_projection(id)) add_once(projections, plan_text(plan));
    if (is_token_table(id.role)) add_once(tables, plan_text(plan));
  }
  if (projections == tables) return join(projections, " and ");
  return fmt::format("{}; embedding and output {}", join(projections, " and "), join(tables, " and "));
}

std::string matmul_text(const ModelParts& model) {
  std::vector<std::string> used;
  for (const auto& [id, plan] : model.weights.plans) {
    if (!is_projection(id) && id.role != (model.architecture.tied_output ? Role::embedding : Role::output))
      continue;
    add_once(used, plan.format.integer
                       ? fmt::format("int8 activations in blocks of {} ({})", shared_columns(plan.format),
                                     model.kernels.int8_instruction)
                       : "f32 activations");
  }
  return join(used, " and ");
}

std::string cache_format_text(const EngineSettings& settings) {
  constexpr std::array kNames = {"f32", "f16", "bf16", "int8", "rotated int4"};
  const std::string keys = kNames[static_cast<int>(settings.key_type)];
  const std::string values = kNames[static_cast<int>(settings.value_type)];
  std::string text = keys == values ? keys : fmt::format("{} keys, {} values", keys, values);
  if (is_quantized(settings.key_type) || is_quantized(settings.value_type)) {
    text +=
        settings.scale_axis == CacheScaleAxis::dkv ? ", a scale per token and head" : ", a scale per token";
  }
  return text;
}

// Attention reads the caches in place, and nothing here is packed or stacked for a compiler's sake.
std::vector<std::string> keys_without_effect(const EngineSettings& settings) {
  std::vector<std::string> keys = {"compute_axis_order", "reshape_q", "scan_layers",
                                   "fused_qkv",          "fused_mlp", "logits_dot_in_fp32"};
  if (is_quantized(settings.key_type)) keys.emplace_back("dtype");  // activations are always f32
  return keys;
}

}  // namespace

EngineInfo describe_engine(const ModelParts& model, const EngineSettings& settings, std::string_view lanes) {
  const bool integer_matmul = std::ranges::any_of(model.weights.plans, [](const auto& planned) {
    return is_projection(planned.first) && planned.second.format.integer;
  });
  // Only a model whose activations are rounded to 8 bits anyway has its attention rounded.
  const bool int16_prefill =
      integer_matmul && settings.attention != AttentionChoice::dot_product &&
      !model.kernels.int16_instruction.empty() &&
      model.architecture.most([](const LayerSpec& layer) { return layer.attention.head_dim % 2; }) == 0;
  const std::string products =
      int16_prefill ? fmt::format("prefill in int16 by {}; ", model.kernels.int16_instruction) : "";
  return {.backend = "cpu",
          .device = processor_name(),
          .isa = std::string(model.kernels.isa),
          .threads = model.pool.threads(),
          .attention_kernel = fmt::format(
              "{} ({}lanes: {})",
              settings.attention == AttentionChoice::dot_product ? "dot_product" : "flash", products, lanes),
          .matmul_kernel = matmul_text(model),
          .weight_format = weight_format_text(model.weights),
          .cache_format = cache_format_text(settings),
          .integer_matmul = integer_matmul,
          .int16_prefill = int16_prefill,
          .no_effect = keys_without_effect(settings),
          .notes = cache_notes(model.architecture, settings)};
}

}  // namespace stridewise::cpu
