#include "backends/xla/programs.h"

#include <algorithm>
#include <bit>

#include "backends/made_up.h"
#include "backends/xla/forward.h"
#include "backends/xla/mesh.h"
#include "backends/xla/sampling.h"
#include "backends/xla/storage.h"

namespace stridewise::xla {
namespace {

// A builder that also records what the program takes and gives.
class ProgramWriter {
 public:
  ProgramWriter(const ProgramSpec& spec, std::string name) : spec_(spec), program_{std::move(name)} {
    check_spec(spec);
  }

  Builder& builder() { return builder_; }

  Value argument(const ProgramArgument& described, int donated_to = -1) {
    program_.arguments.push_back(described);
    return builder_.argument(described.array.shape, described.array.sharding, donated_to);
  }

  Value integers(std::string name, Dims dims) {
    return argument({std::move(name), ArgumentKind::other, {{Type::s32, std::move(dims)}}});
  }

  Weights weights() {
    const std::vector<WeightArray> arrays = weight_arrays(spec_);
    Values values;
    for (const WeightArray& array : arrays) {
      const std::string name = tensor_text(array.tensors.front());
      values.push_back(argument({name, ArgumentKind::weight, array.values}));
      if (array.scales) values.push_back(argument({name + " scale", ArgumentKind::weight, *array.scales}));
    }
    return {arrays, values, spec_.platform};
  }

  // Donated arrays must be the first of the results, in their order.
  Values cache(const std::vector<ProgramArgument>& arrays, bool donated) {
    Values values;
    for (const ProgramArgument& array : arrays)
      values.push_back(argument(array, donated ? donations_++ : -1));
    return values;
  }

  void result(const Value& value, const Sharding& sharding = {}) {
    program_.results.push_back({value.shape, sharding});
    builder_.result(value, sharding);
  }

  void cache_results(const Values& values, const std::vector<ProgramArgument>& arrays) {
    for (size_t i = 0; i < values.size(); ++i) result(values[i], arrays[i].array.sharding);
  }

  void sampled_results(const Value& logits, const Value& draws) {
    // Whole on every device, so that sampling needs no exchange in its loops.
    const Value whole = with_sharding(logits, Mesh(spec_).sharding({}));
    result(whole);
    result(sample_tokens(spec_.engine.sampling, whole, draws));
  }

  Program finish() {
    program_.text = builder_.finish(program_.name, spec_.devices);
    return std::move(program_);
  }

 private:
  const ProgramSpec& spec_;
  Builder builder_;
  Program program_;
  int donations_ = 0;
};

Values zeros_for(Builder& builder, const std::vector<ProgramArgument>& arrays) {
  Values zeros;
  for (const auto& [name, kind, array] : arrays)
    zeros.push_back(with_sharding(constant(builder, 0, array.shape), array.sharding));
  return zeros;
}

Cache empty_cache(Builder& builder, const ProgramSpec& spec, const CacheLayout& layout) {
  return {spec, layout.orders, zeros_for(builder, cache_arrays(spec, layout))};
}

// The position that each of `columns` holds once a cache of `length` has been given `count` of them.
Value held_positions(CacheName cache, const Value& columns, double length, const Value& count) {
  if (cache == CacheName::prefill) return columns + maximum(count - length, 0);
  return columns + (count - 1 - columns) / length * length;
}

// As `made_up_value` computes them.
Value made_up_values(const Value& seed, const Value& count, CacheName cache, const Dims& dims,
                     const AxisOrder& order) {
  Value hash = convert(seed, Type::u32);
  for (const Axis axis : {kBatchAxis, kSequenceAxis, kHeadAxis, kDimAxis}) {
    const int stored = stored_axis(order, axis);
    Value index = iota(*seed.builder, {Type::s32, dims}, stored);
    if (axis == kSequenceAxis)
      index = held_positions(cache, index, static_cast<double>(index.dim(stored)), count);
    hash = (hash + convert(index, Type::u32)) * 0x9E3779B1U;
  }
  hash = (hash ^ (hash >> 15)) * 0x85EBCA6BU;
  hash = (hash ^ (hash >> 13)) * 0xC2B2AE35U;
  return convert(hash >> 16, Type::f32) * 0x1p-15 - 1;
}

}  // namespace

int padded_length(const EngineSettings& settings, int tokens) {
  const unsigned power = std::bit_ceil(static_cast<unsigned>(std::max(tokens, 16)));
  return static_cast<int>(std::min<unsigned>(power, settings.prefill_capacity));
}

Program prefill_program(const ProgramSpec& spec, int length) {
  ProgramWriter writer(spec, "prefill_" + std::to_string(length));
  Builder& builder = writer.builder();
  const Weights weights = writer.weights();
  const Value prompt = writer.integers("prompt", {int64_t{length} + 2});

  const std::vector<ProgramArgument> arrays = cache_arrays(spec, prefix_cache_layout(spec, length));
  Cache prefix = empty_cache(builder, spec, prefix_cache_layout(spec, length));
  const Value count = reshape(slice(prompt, 0, length, 1), {});
  const auto attend = [&](const Layer& layer, const Heads& heads) {
    return attend_prompt(spec, layer, heads, count, prefix);
  };
  States states = {zeros_for(builder, state_arrays(spec, 1)), count};
  const Value x = run_layers(spec, weights,
                             {slice(prompt, 0, 0, length), iota(builder, {Type::s32, {length}}),
                              unsqueeze(count, 0), Mesh(spec).sharding({}), attend, prefix.arrays, states});
  const Value last = count - 1;
  const Value logits = output_logits(spec, weights, dynamic_slice(x, 0, last, 1));
  writer.cache_results(prefix.arrays, arrays);
  writer.cache_results(states.arrays, state_arrays(spec, 1));
  writer.sampled_results(logits, slice(prompt, 0, length + 1, 1));
  return writer.finish();
}

Program insert_program(const ProgramSpec& spec, int length) {
  ProgramWriter writer(spec, "insert_" + std::to_string(length));
  const std::vector<ProgramArgument> arrays = cache_arrays(spec, prefill_cache_layout(spec));
  std::vector<ProgramArgument> prefix_arrays = cache_arrays(spec, prefix_cache_layout(spec, length));
  for (ProgramArgument& array : prefix_arrays) array.kind = ArgumentKind::other;
  const std::vector<ProgramArgument> all_states = state_arrays(spec, spec.engine.slots);
  Cache cache(spec, spec.engine.prefill_orders(), writer.cache(arrays, /*donated=*/true));
  Values states = writer.cache(all_states, /*donated=*/true);
  const Values prefix = writer.cache(prefix_arrays, /*donated=*/false);
  const Values own_states = writer.cache(state_arrays(spec, 1), /*donated=*/false);
  const Value slot = writer.integers("slot", {});
  cache.place_slot(prefix, slot);
  for (size_t i = 0; i < states.size(); ++i)
    states[i] = dynamic_update(states[i], own_states[i], {{0, slot}});
  writer.cache_results(cache.arrays, arrays);
  writer.cache_results(states, all_states);
  return writer.finish();
}

Program generate_program(const ProgramSpec& spec) {
  const EngineSettings& settings = spec.engine;
  ProgramWriter writer(spec, "generate");
  const Weights weights = writer.weights();
  const std::vector<ProgramArgument> ar_arrays = cache_arrays(spec, ar_cache_layout(spec));
  StepCaches caches = {{spec, settings.prefill_orders(),
                        writer.cache(cache_arrays(spec, prefill_cache_layout(spec)), /*donated=*/false)},
                       {spec, settings.ar_orders(), writer.cache(ar_arrays, /*donated=*/true)}};
  States states = {writer.cache(state_arrays(spec, settings.slots), /*donated=*/true)};
  // A TPU's compiler gives what a loop writes a layout of its own, and would copy the whole AR cache into it
  // and back. So a loop over the layers only reads that cache, and its new column is written afterwards.
  if (has_layer_loop(spec) && step_kernel(spec) != AttentionKernel::cudnn)
    caches.newest.emplace(
        empty_cache(writer.builder(), spec, {"newest", settings.slots, 1, settings.ar_orders()}));
  const std::vector<int> rings = ring_lengths(spec);
  const Value rows = writer.integers("slots", {kFirstRingRow + std::ssize(rings), settings.slots});
  const auto row = [&](int index) { return squeeze(slice(rows, 0, index, 1), 0); };

  SlotLengths lengths = {row(kPromptLengthRow), row(kGeneratedRow)};
  for (int ring = 0; ring < std::ssize(rings); ++ring)
    lengths.ring_indices[rings[ring]] = reshape(slice(row(kFirstRingRow + ring), 0, 0, 1), {});
  const auto attend = [&](const Layer& layer, const Heads& heads) {
    return attend_step(spec, layer, heads, lengths, caches);
  };
  const Mesh mesh(spec);
  const Value x = run_layers(spec, weights,
                             {row(kTokenRow), lengths.prompt + lengths.generated, lengths.prompt,
                              mesh.sharding({mesh.for_slots(settings.slots)}), attend,
                              (caches.newest ? *caches.newest : caches.ar).arrays, states});
  if (caches.newest) caches.ar.place_column(caches.newest->arrays, lengths.ring_indices);
  const Value logits = output_logits(spec, weights, x);
  writer.cache_results(caches.ar.arrays, ar_arrays);
  writer.cache_results(states.arrays, state_arrays(spec, settings.slots));
  writer.sampled_results(logits, row(kDrawRow));
  return writer.finish();
}

Program fill_program(const ProgramSpec& spec, CacheName cache, int layer) {
  const CacheLayout layout = cache == CacheName::prefill ? prefill_cache_layout(spec) : ar_cache_layout(spec);
  ProgramWriter writer(spec, "fill");
  const Value given = writer.integers("seed_and_count", {2});
  Value seed = reshape(slice(given, 0, 0, 1), {});
  const Value count = reshape(slice(given, 0, 1, 1), {});
  const std::vector<ProgramArgument> arrays =
      stack_cache_arrays(spec, layout, stack_of_each_layer(spec)[layer]);
  auto next = arrays.begin();
  const auto give = [&](const Value& values) {
    const ArraySpec& array = (next++)->array;
    writer.result(broadcast(to_storage(values, array.shape.type), array.shape.dims), array.sharding);
  };
  const Value one = constant(writer.builder(), 1, {Type::f32});
  for (const auto& [type, order] : {std::pair{spec.engine.key_type, layout.orders.keys},
                                    {spec.engine.value_type, layout.orders.values}}) {
    if (next == arrays.end()) break;
    const Value values = made_up_values(seed, count, cache, next->array.shape.dims, order);
    seed = seed + kValuesSeed;
    give(is_quantized(type) ? cache_codes(values, one, array_type(type)) : values);
    if (is_quantized(type)) give(one);
  }
  return writer.finish();
}

Program empty_states_program(const ProgramSpec& spec) {
  ProgramWriter writer(spec, "empty_states");
  writer.integers("unused", {});
  const std::vector<ProgramArgument> arrays = state_arrays(spec, spec.engine.slots);
  writer.cache_results(zeros_for(writer.builder(), arrays), arrays);
  return writer.finish();
}

CompileOptions own_compile_options(Platform platform) {
  if (platform != Platform::cpu) return {};
  // That scheduler starts by transposing every layer's prefill cache, and so holds a second copy of it.
  return {{"xla_cpu_enable_concurrency_optimized_scheduler", false}};
}

}  // namespace stridewise::xla
