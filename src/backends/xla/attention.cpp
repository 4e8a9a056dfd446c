#include "backends/xla/attention.h"

#include <functional>

#include "backends/xla/fused_attention.h"
#include "backends/xla/mesh.h"
#include "backends/xla/softmax.h"
#include "xla/stablehlo/elementwise.h"

namespace stridewise::xla {
namespace {

// Narrows `seen` to the keys within the window; `distance` is a query's position less the key's.
Value within_window(const AttentionSpec& attention, const Value& seen, const Value& distance) {
  return attention.window == 0 ? seen : seen & (distance < attention.window);
}

// [b, t, query heads, d] to [b, t, k, g, d].
Value grouped(const AttentionSpec& attention, const Value& query) {
  return reshape(
      query, {query.dim(0), query.dim(1), attention.kv_heads, attention.group_size(), attention.head_dim});
}

// A sink is a run of one key with no value.
Value finish_with(const std::optional<Value>& sinks, const PartialSoftmax& partial) {
  if (!sinks) return finish(partial);
  Builder& builder = *sinks->builder;
  return finish(merge(partial, {reshape(*sinks, {partial.top.dim(1), partial.top.dim(2), 1, 1}),
                                constant(builder, 1, {Type::f32}), constant(builder, 0, {Type::f32})}));
}

PartialSoftmax attend_with(AttentionKernel kernel, const ProgramSpec& spec, const Value& query,
                           const KeySource& source) {
  return kernel == AttentionKernel::blockwise ? attend_in_blocks(spec, query, source)
                                              : attend_at_once(spec, query, source);
}

}  // namespace

AttentionKernel prompt_kernel(const ProgramSpec& spec, int length) {
  switch (spec.engine.attention) {
    case AttentionChoice::cudnn_flash_te: return AttentionKernel::cudnn;
    case AttentionChoice::flash: return AttentionKernel::blockwise;
    case AttentionChoice::dot_product: return AttentionKernel::dot_product;
    case AttentionChoice::autoselected: break;
  }
  return length > kLongestDotProductPrompt ? AttentionKernel::blockwise : AttentionKernel::dot_product;
}

AttentionKernel step_kernel(const ProgramSpec& spec) {
  const AttentionKernel kernel = prompt_kernel(spec, 1);
  const bool blocked = kernel == AttentionKernel::cudnn && cudnn_step_obstacle(spec.engine);
  return blocked ? AttentionKernel::dot_product : kernel;
}

std::optional<std::string> cudnn_step_obstacle(const EngineSettings& settings) {
  const Type type = array_type(settings.dtype);
  if (array_type(settings.key_type) != type || array_type(settings.value_type) != type)
    return "it cannot read a quantized cache";
  if (settings.prefill_order.back() != kDimAxis || settings.ar_order.back() != kDimAxis)
    return "it needs both cache orders to end in 3, the head's dimension";
  if (settings.prefill_orders().are_apart() || settings.ar_orders().are_apart())
    return "it needs keys and values in the same order";
  if (settings.prefill_capacity % 2 != 0 || settings.ar_capacity % 2 != 0)
    return "it needs both caches to have an even length";
  return std::nullopt;
}

Value attend_prompt(const ProgramSpec& spec, const Layer& layer, const Heads& heads, const Value& count,
                    Cache& prefix) {
  const AttentionSpec& attention = spec.architecture.layers[layer.number].attention;
  Builder& builder = *heads.query.builder;
  const int64_t length = heads.query.dim(0);
  const Value query = grouped(attention, unsqueeze(heads.query, 0));
  const Value keys = unsqueeze(heads.key, 0);
  const Value values = unsqueeze(heads.value, 0);
  const int64_t room = prefix.length(layer);
  const Columns kept =
      room < length ? Columns{maximum(count - static_cast<double>(room), 0), room} : Columns{};
  prefix.write(layer, kept.of(keys, kSequenceAxis), kept.of(values, kSequenceAxis),
               constant(builder, 0, {Type::s32}));

  // Padding follows the prompt, so the causal mask hides it from every true token.
  const KeySource source = {
      attention, length,
      [&](const Columns& columns) {
        return KeysAndValues{{columns.of(keys, kSequenceAxis)}, {columns.of(values, kSequenceAxis)}};
      },
      [&](const Value& columns) {
        const Value distance = iota(builder, {Type::s32, {1, length, 1}}, 1) - columns;
        return within_window(attention, distance >= 0, distance);
      }};
  const AttentionKernel kernel = prompt_kernel(spec, static_cast<int>(length));
  const Value output = kernel == AttentionKernel::cudnn
                           ? attend_prompt_fused(spec, query, source)
                           : finish_with(heads.sinks, attend_with(kernel, spec, query, source));
  return reshape(convert(output, query.type()), {length, -1});
}

Value attend_step(const ProgramSpec& spec, const Layer& layer, const Heads& heads, const SlotLengths& lengths,
                  StepCaches& caches) {
  const AttentionSpec& attention = spec.architecture.layers[layer.number].attention;
  const EngineSettings& settings = spec.engine;
  // Split like the caches, so that it is the new token that moves between devices and never a cache.
  const Mesh mesh(spec);
  const Sharding like_caches =
      mesh.sharding({mesh.for_slots(settings.slots), {}, mesh.for_model(attention.kv_heads)});
  const auto one_token = [&](const Value& x) { return with_sharding(unsqueeze(x, 1), like_caches); };
  Builder& builder = *heads.query.builder;
  const int64_t prompt_room = caches.prefill.length(layer);
  const int64_t ring_length = caches.ar.length(layer);
  const Value& ring_index = lengths.ring_indices.at(ring_length);
  const Value column = caches.newest ? constant(builder, 0, {Type::s32}) : ring_index;
  (caches.newest ? *caches.newest : caches.ar)
      .write(layer, one_token(heads.key), one_token(heads.value), column);

  const Value prompt = reshape(lengths.prompt, {-1, 1, 1});
  const Value generated = reshape(lengths.generated, {-1, 1, 1});
  // A cache that is shorter than the prompt holds its end.
  const Value kept =
      prompt_room < settings.prefill_capacity ? minimum(prompt, static_cast<double>(prompt_room)) : prompt;
  const auto seen_in_prompt = [&](const Value& columns) {
    return within_window(attention, columns < kept, kept + generated - columns);
  };
  // An occupied slot takes part in every step, so a column's age in steps is its distance in tokens.
  const auto seen_in_ring = [&](const Value& columns) {
    const Value behind = ring_index - columns;
    const Value age = where(behind < 0, behind + static_cast<double>(ring_length), behind);
    return within_window(attention, caches.newest ? (age > 0) & (age <= generated) : age <= generated, age);
  };
  const auto always_seen = [&](const Value& /*columns*/) {
    return constant(builder, 1, {Type::pred, {1, 1, 1}});
  };

  const AttentionKernel kernel = step_kernel(spec);
  Value query = grouped(attention, one_token(heads.query));
  if (settings.reshape_q || kernel == AttentionKernel::cudnn)  // which takes a mask only with even lengths
    query = broadcast(query, {query.dim(0), 2, query.dim(2), query.dim(3), query.dim(4)});
  const auto attend = [&](const Cache& cache, const std::function<Value(const Value&)>& seen) {
    const KeySource source = {attention, cache.length(layer),
                              [&](const Columns& columns) { return cache.read(layer, columns); }, seen};
    return kernel == AttentionKernel::cudnn ? attend_cache_fused(spec, query, source, cache.orders().keys)
                                            : attend_with(kernel, spec, query, source);
  };
  PartialSoftmax merged = attend(caches.prefill, seen_in_prompt);
  merged = merge(merged, attend(caches.ar, seen_in_ring));
  if (caches.newest) merged = merge(merged, attend(*caches.newest, always_seen));
  return reshape(convert(slice(finish_with(heads.sinks, merged), 1, 0, 1), query.type()),
                 {settings.slots, -1});
}

}  // namespace stridewise::xla
