#include "backends/cpu/weight_plan.h"

#include <algorithm>

#include "backends/cpu/cpu_backend.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

namespace stridewise::cpu {
namespace {

WeightFormat float_format(ElementType type) {
  if (type == ElementType::f16) return WeightFormat::f16;
  return type == ElementType::bf16 ? WeightFormat::bf16 : WeightFormat::f32;
}

// The format that holds a file's blocks as they are.
MatrixFormat own_format(const BlockForm& form) {
  const WeightFormat plain = form.levels != nullptr ? WeightFormat::q4_levels
                             : form.bits == 4       ? WeightFormat::q4
                                                    : WeightFormat::q8;
  const WeightFormat stepped = form.bits == 6   ? WeightFormat::q6
                               : form.bits == 3 ? WeightFormat::q3
                                                : WeightFormat::q2;
  return {.type = form.has_steps ? stepped : plain,
          .has_offsets = form.has_offsets,
          .integer = true,
          .bodies = form.blocks_per_scale,
          .levels = form.levels};
}

// The tables of tokens take 8 bits under any quantization; routers, positions and their like never do.
MatrixQuantization requested_quantization(const TensorId& id, const WeightSettings& settings) {
  if (settings.quantization.empty() || !is_token_table(id.role)) {
    return quantization_of(settings, id);
  }
  const bool integer = std::ranges::any_of(
      settings.rules, [](const QuantizationRule& rule) { return rule.quantization.activation_bits != 0; });
  return {.weight_bits = 8, .activation_bits = integer ? 8 : 0};
}

}  // namespace

std::vector<std::string> available_isas() {
  std::vector<std::string> names;
  for (const Kernels* kernels : available_kernels()) names.emplace_back(kernels->isa);
  return names;
}

const Kernels& kernels_for(const std::string& isa) {
  for (const Kernels* kernels : available_kernels()) {
    if (isa == "auto" || isa == kernels->isa) return *kernels;
  }
  throw InputError("isa={} is not available on this processor, which runs: {}", isa,
                   join(available_isas(), ", "));
}

MatrixPlan plan_matrix(const TensorId& id, ElementType stored, const WeightSettings& settings,
                       bool narrow_sums) {
  const MatrixQuantization wanted = requested_quantization(id, settings);
  const bool stays_float = is_float(stored) || (!is_projection(id) && !is_token_table(id.role));
  if (wanted.weight_bits == 0 && (settings.weight_dtype || stays_float)) {
    return {.format = {.type = float_format(settings.weight_dtype.value_or(stored))}};
  }
  const BlockForm form = block_form(stored);
  if (wanted.weight_bits == 0 && has_blocks(stored)) return {own_format(form), true};

  MatrixPlan plan = {.clip = wanted.weight_clip};
  const bool four_bits = wanted.weight_bits == 4;
  plan.keeps_codes = has_blocks(stored) && !form.has_steps && form.levels == nullptr &&
                     (!four_bits || form.bits == 4) && wanted.weight_clip == 1;
  plan.format.type = four_bits ? WeightFormat::q4 : WeightFormat::q8;
  plan.format.has_offsets = plan.keeps_codes && form.has_offsets;
  plan.format.integer = wanted.weight_bits == 0 || wanted.activation_bits != 0;
  // The limit costs a little precision and buys speed in prefill, which hardly uses the output matrix.
  plan.format.norm_limited =
      narrow_sums && plan.format.integer && !four_bits && !plan.keeps_codes && is_projection(id);
  plan.format.rotated = plan.format.integer && !four_bits && !plan.keeps_codes;
  return plan;
}

WeightSizes weight_sizes(const Architecture& architecture, const StoredTypes& stored_type,
                         const WeightSettings& settings) {
  WeightSizes sizes;
  for (const TensorId& id : tensors_of(architecture)) {
    const auto [rows, columns] = shape_of(architecture, id);
    const ElementType stored = stored_type(id);
    // Vectors count at their nominal type: widening them is padding, and a tiny one.
    const MatrixFormat format = is_vector(id)
                                    ? MatrixFormat{float_format(settings.weight_dtype.value_or(stored))}
                                    : plan_matrix(id, stored, settings, false).format;
    const int64_t blocks = rows * ceil_div<int64_t>(columns, kBlockColumns);
    const int64_t scales = blocks * (format.header_bytes() / kScaleBytes) / format.bodies;
    const int64_t bytes = is_readable(stored) ? ceil_div<int64_t>(rows * columns * bits_of(format.type), 8) +
                                                    2 * scales + blocks * format.step_bytes() / kPanelRows
                                              : packing_of(stored).bytes_for(rows * columns);
    sizes.elements = saturating_product({sizes.elements + rows * columns + scales});
    sizes.bytes = saturating_product({sizes.bytes + bytes});
    if (counts_for_one_token(architecture, id)) {
      sizes.bytes_per_step = saturating_product({sizes.bytes_per_step + bytes});
    }
  }
  return sizes;
}

}  // namespace stridewise::cpu
