#include "xla/fusion/attention_programs.h"

#include <cmath>

#include "xla/stablehlo/cudnn.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

constexpr double kMaskedScore = -1e30;

// f32 in [0, 1), from a hash of the seed and each element's index.
Value uniform_noise(const Value& seed, const Dims& dims) {
  Value bits = bitcast(seed, Type::u32);
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    bits = (bits ^ (bits >> 16)) * 0x7FEB352D + iota(*seed.builder, {Type::u32, dims}, axis);
    bits = (bits ^ (bits >> 15)) * 0x2C1B3C6D;
  }
  bits = (bits ^ (bits >> 16)) * 0x297A2D39;
  return convert(bits >> 8, Type::f32) * 0x1p-24;
}

// [queries, keys]
Value visible_keys(Builder& builder, const ProbedAttention& spec) {
  const Shape square{Type::s32, {spec.length, spec.length}};
  const Value distance = iota(builder, square, 0) - iota(builder, square, 1);
  return spec.window > 0 ? (distance >= 0) & (distance < spec.window) : distance >= 0;
}

// Axes: b sequence, t query, s key, k key head, g query head within it, d channel.
Values unfused_attention(const ProbedAttention& spec, const Values& inputs) {
  Builder& builder = *inputs[0].builder;
  const Value& key = inputs[1];
  const Value& value = inputs[2];
  const Dims query_dims = inputs[0].dims();
  const auto grouped = [&](const Value& x) {
    return reshape(x, {x.dim(0), x.dim(1), key.dim(2), -1, x.dim(3)});
  };
  const Value query = grouped(inputs[0]);

  Value scores = einsum("btkgd,bskd->bkgts", query, key, Type::f32) * spec.scale;
  if (spec.cap > 0) scores = tanh(scores / spec.cap) * spec.cap;
  const Value masked = where(visible_keys(builder, spec), scores, kMaskedScore);
  const Value exponentials = exp(masked - reduce_max(masked, {-1}));
  const Value weights = exponentials / reduce_sum(exponentials, {-1});
  const auto dropped = [&](const Value& x) {
    if (spec.dropout == 0) return x;
    const Value noise = uniform_noise(constant(builder, 1, {Type::s32}), x.dims());
    return where(noise >= spec.dropout, x / (1 - spec.dropout), 0);
  };
  const Value used = convert(dropped(weights), key.type());
  const Value output = reshape(einsum("bkgts,bskd->btkgd", used, value), query_dims);
  if (!spec.backward) return {output};

  const Value by_output = grouped(inputs[3]);
  const Value by_weights = dropped(einsum("btkgd,bskd->bkgts", by_output, value, Type::f32));
  Value by_scores = weights * (by_weights - reduce_sum(weights * by_weights, {-1}));
  if (spec.cap > 0) by_scores = by_scores * (1 - scores * scores / (spec.cap * spec.cap));
  const Value by_products = convert(by_scores * spec.scale, key.type());
  return {output, reshape(einsum("bkgts,bskd->btkgd", by_products, key), query_dims),
          einsum("bkgts,btkgd->bskd", by_products, query), einsum("bkgts,btkgd->bskd", used, by_output)};
}

Values fused_attention(const ProbedAttention& spec, const Values& inputs) {
  const CudnnAttention call{.query = inputs[0],
                            .key = inputs[1],
                            .value = inputs[2],
                            .scale = spec.scale,
                            .causal = true,
                            .window = spec.window,
                            .dropout = spec.dropout};
  if (!spec.backward) return {cudnn_attention(call)};
  const AttentionGradients all = cudnn_attention_gradients(call, inputs[3]);
  return {all.output, all.query, all.key, all.value};
}

Values add_arguments(Builder& builder, const std::vector<ArraySpec>& arrays) {
  Values arguments;
  for (const ArraySpec& array : arrays) arguments.push_back(builder.argument(array.shape));
  return arguments;
}

// Of each array, as f32: one sequence, and the heads that go with one key head.
Values one_group(const ProbedAttention& spec, const Values& arrays, const Value& group) {
  const auto kv_heads = static_cast<double>(spec.kv_heads);
  Values parts;
  for (const Value& array : arrays) {
    const int64_t heads = array.dim(2) / spec.kv_heads;
    const Value sequence = dynamic_slice(array, 0, group / kv_heads, 1);
    parts.push_back(
        convert(dynamic_slice(sequence, 2, group % kv_heads * static_cast<double>(heads), heads), Type::f32));
  }
  return parts;
}

Value sum_of_squares(const Value& x) { return reshape(reduce_sum(x * x, {0, 1, 2, 3}), {1}); }

}  // namespace

std::vector<ArraySpec> attention_inputs(const ProbedAttention& spec) {
  const ArraySpec queries{{spec.type, {spec.batch, spec.length, spec.heads, spec.head_dim}}};
  const ArraySpec keys{{spec.type, {spec.batch, spec.length, spec.kv_heads, spec.head_dim}}};
  return {queries, keys, keys, queries};
}

std::vector<ArraySpec> attention_results(const ProbedAttention& spec) {
  const std::vector<ArraySpec> inputs = attention_inputs(spec);
  if (!spec.backward) return {inputs[0]};
  return {inputs[0], inputs[0], inputs[1], inputs[2]};
}

std::string attention_program(const ProbedAttention& spec, int devices) {
  Builder builder;
  const Values inputs = add_arguments(builder, attention_inputs(spec));
  const Scope scope(builder, spec.window > 0 ? "local_attention" : "attention");
  for (const Value& result : spec.fused ? fused_attention(spec, inputs) : unfused_attention(spec, inputs)) {
    builder.result(result);
  }
  return builder.finish(spec.window > 0 ? "local_attention" : "attention", devices);
}

std::string random_inputs_program(const ProbedAttention& spec, int devices) {
  Builder builder;
  const Value seed = builder.argument({Type::s32});
  const std::vector<ArraySpec> inputs = attention_inputs(spec);
  for (int which = 0; which < std::ssize(inputs); ++which) {
    const double deviation = which == 0 ? 1 / (spec.scale * std::sqrt(spec.head_dim)) : 1;
    const Value noise = uniform_noise(seed * 4 + which, inputs[which].shape.dims);
    builder.result(convert((noise - 0.5) * (std::sqrt(12.0) * deviation), spec.type));
  }
  return builder.finish("random_inputs", devices);
}

std::string distances_program(const ProbedAttention& spec, int devices) {
  Builder builder;
  const Values inputs = add_arguments(builder, attention_inputs(spec));
  const Values results = add_arguments(builder, attention_results(spec));
  const Value zeros = constant(builder, 0, {Type::f32, {std::ssize(results)}});
  const Value groups = constant(builder, static_cast<double>(spec.batch * spec.kv_heads), {Type::s32});
  const Values squares = for_loop(groups, {zeros, zeros}, [&](const Value& group, const Values& sums) {
    const Values expected = unfused_attention(spec, one_group(spec, inputs, group));
    const Values actual = one_group(spec, results, group);
    Values errors;
    Values norms;
    for (size_t i = 0; i < expected.size(); ++i) {
      errors.push_back(sum_of_squares(actual[i] - expected[i]));
      norms.push_back(sum_of_squares(expected[i]));
    }
    return Values{sums[0] + concatenate(errors, 0), sums[1] + concatenate(norms, 0)};
  });
  // With a single key, the gradients by queries and keys are zero.
  builder.result(sqrt(squares[0] / where(squares[1] > 0, squares[1], 1)));
  return builder.finish("distances", devices);
}

}  // namespace stridewise::xla
