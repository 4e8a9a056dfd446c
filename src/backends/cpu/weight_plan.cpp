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

// The tables of tokens take 8 bits under any quantization; routers, positions and their like never do.
MatrixQuantization requested_quantization(const TensorId& id, const WeightSettings& settings) {
  if (settings.quantization.empty() || !is_token_table(id.role)) {
    return quantization_of(settings, id);
  }
  const bool integer = std::ranges::any_of(
      settings.rules, [](const QuantizationRule& rule) { return rule.quantization.activation_bits != 0; });
  return {.weight_bits = 8, .activation_bits = integer ? 8 : 0};
}

MatrixPlan plan_matrix(const TensorId& id, ElementType stored, const WeightSettings& settings,
                       bool narrow_sums) {
  const MatrixQuantization wanted = requested_quantization(id, settings);
  const bool stays_float = is_float(stored) || (!is_projection(id) && !is_token_table(id.role));
  if (wanted.weight_bits == 0 && (settings.weight_dtype || stays_float)) {
    return {.format = {.type = float_format(settings.weight_dtype.value_or(stored))}};
  }
  const BlockForm form = block_form(stored);
  const bool four_bits = wanted.weight_bits == 4;
  const bool integer = wanted.weight_bits == 0 || wanted.activation_bits != 0;
  // Rounding codes again that are no wider than was asked would cost both bytes and accuracy.
  const bool fits = has_blocks(stored) && (!four_bits || form.bits <= 4) && wanted.weight_clip == 1;
  if (fits && integer) return {own_format(form), true};

  MatrixPlan plan = {.format = {.type = four_bits ? WeightFormat::q4 : WeightFormat::q8, .integer = integer},
                     .keeps_codes = fits && form.steps < 2 && form.levels == nullptr,
                     .clip = wanted.weight_clip};
  plan.format.has_offsets = plan.keeps_codes && form.has_offsets;
  plan.format.rotated = integer && !four_bits;
  // The limit costs a little precision and buys speed in prefill, which hardly uses the output matrix.
  plan.format.norm_limited = narrow_sums && plan.format.rotated && is_projection(id);
  return plan;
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

MatrixFormat own_format(const BlockForm& form) {
  WeightFormat type = form.levels != nullptr ? WeightFormat::q4_levels : WeightFormat::q8;
  for (const WeightFormat other :
       {WeightFormat::q4, WeightFormat::q5, WeightFormat::q4_stepped, WeightFormat::q5_stepped,
        WeightFormat::q6, WeightFormat::q3, WeightFormat::q2}) {
    if (form.levels == nullptr && bits_of(other) == form.bits &&
        (has_steps(other) ? runs_of(other) : 0) == form.steps)
      type = other;
  }
  return {.type = type,
          .has_offsets = form.has_offsets,
          .integer = true,
          .bodies = form.blocks_per_scale,
          .levels = form.levels};
}

MatrixPlans plan_matrices(const Architecture& architecture, const StoredTypes& stored_type,
                          const WeightSettings& settings, bool narrow_sums) {
  MatrixPlans plans;
  for (const TensorId& id : tensors_of(architecture)) {
    if (!is_vector(id)) plans.emplace_back(id, plan_matrix(id, stored_type(id), settings, narrow_sums));
  }
  // Projections share their quantized inputs, so they must agree. The output matrix has an input of its own.
  const bool all_rotate = std::ranges::all_of(plans, [](const auto& planned) {
    const MatrixFormat& format = planned.second.format;
    return !is_projection(planned.first) || !format.integer || format.rotated;
  });
  for (auto& [id, plan] : plans) {
    plan.format.rotated &= all_rotate || !is_projection(id);
    const int64_t blocks = ceil_div<int64_t>(shape_of(architecture, id).columns, kBlockColumns);
    if (plan.format.rotated && blocks % kMostRotatedBlocks == 0) plan.format.bodies = kMostRotatedBlocks;
  }
  return plans;
}

WeightSizes weight_sizes(const Architecture& architecture, const StoredTypes& stored_type,
                         const WeightSettings& settings) {
  WeightSizes sizes;
  const MatrixPlans plans = plan_matrices(architecture, stored_type, settings, false);
  auto next_plan = plans.begin();
  for (const TensorId& id : tensors_of(architecture)) {
    const auto [rows, columns] = shape_of(architecture, id);
    const ElementType stored = stored_type(id);
    // Vectors count at their nominal type: widening them is padding, and a tiny one.
    const MatrixFormat format = is_vector(id)
                                    ? MatrixFormat{float_format(settings.weight_dtype.value_or(stored))}
                                    : next_plan++->second.format;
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
