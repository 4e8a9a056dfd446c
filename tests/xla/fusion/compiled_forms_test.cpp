// Attention in many forms, and things that resemble it, as each real compiler leaves them. The expected count
// is the number of attentions that went in.
#include <gtest/gtest.h>

#include "backends/xla/programs.h"
#include "model/model.h"
#include "support/configs.h"
#include "support/plugins.h"
#include "support/program.h"
#include "xla/hlo/fusion.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;
using stridewise::testing::operator+;  // StableHLO's would hide it

Value softmax(const Value& x) {
  const Value exponentials = exp(x - reduce_max(x, {-1}));
  return exponentials / reduce_sum(exponentials, {-1});
}

Value floats(Builder& builder, const Dims& dims) { return builder.argument({Type::bf16, dims}); }

// Axes: b sequence, k key head, g query head within it, t query, s key, d channel.
struct Heads {
  Value query;
  Value key;
  Value value;

  Heads(Builder& builder, int64_t batch, int64_t kv_heads, int64_t group, int64_t queries)
      : query(floats(builder, {batch, kv_heads, group, queries, 64})),
        key(floats(builder, {batch, kv_heads, 256, 64})),
        value(floats(builder, {batch, kv_heads, 256, 64})) {}

  Value scores() const { return scores(key); }
  Value scores(const Value& keys) const { return einsum("bkgtd,bksd->bkgts", query, keys) * 0.125; }
  static Value mix(const Value& weights, const Value& values) {
    return einsum("bkgts,bksd->bkgtd", weights, values);
  }
  Value attend() const { return mix(softmax(scores()), value); }
};

Value deferred_divide(Builder& builder) {
  const Heads heads(builder, 2, 2, 2, 128);
  const Value scores = tanh(heads.scores() / 50) * 50;
  const Value exponentials = exp(scores - reduce_max(scores, {-1}));
  return Heads::mix(exponentials, heads.value) / reduce_sum(exponentials, {-1});
}

// The running maximum, the sum of exponentials and the unscaled output, after one more block of keys.
Values next_block(const Heads& heads, const Value& start, const Values& state) {
  const Value scores = heads.scores(dynamic_slice(heads.key, 2, start, 64));
  const Value top = maximum(state[0], reduce_max(scores, {-1}));
  const Value exponentials = exp(scores - top);
  const Value shrink = exp(state[0] - top);
  return {top, state[1] * shrink + reduce_sum(exponentials, {-1}),
          state[2] * shrink + Heads::mix(exponentials, dynamic_slice(heads.value, 2, start, 64))};
}

Value in_blocks(Builder& builder, bool unrolled) {
  const Heads heads(builder, 2, 4, 1, 32);
  const Shape rows{Type::bf16, {2, 4, 1, 32, 1}};
  Values state = {constant(builder, -1e30, rows), constant(builder, 0, rows),
                  constant(builder, 0, heads.query.shape)};
  const auto step = [&](const Value& block, const Values& carried) {
    return next_block(heads, block * 64, carried);
  };
  for (int block = 0; unrolled && block < 3; ++block)
    state = step(constant(builder, block, {Type::s32}), state);
  if (!unrolled) state = for_loop(builder.argument({Type::s32}), state, step);
  return state[2] / state[1];
}

Value int8_products(Builder& builder) {
  const Value query = builder.argument({Type::s8, {8, 4, 64}});
  const Value key = builder.argument({Type::s8, {8, 4096, 64}});
  const Value scales = floats(builder, {8, 1, 4096});
  const Value weights =
      softmax(convert(einsum("btd,bsd->bts", query, key, Type::s32), Type::bf16) * scales) * scales;
  const Value codes = convert(round_to_even(weights * (127 / reduce_max(abs(weights), {-1}))), Type::s8);
  return einsum("bts,bsd->btd", codes, key, Type::s32);
}

Value experts_with_silu(Builder& builder) {
  const Value gate = einsum("etd,edf->etf", floats(builder, {4, 32, 64}), floats(builder, {4, 64, 128}));
  return einsum("etf,efd->etd", gate * sigmoid(gate), floats(builder, {4, 128, 64}));
}

Value vocabulary_gradient(Builder& builder) {
  const Value table = floats(builder, {1024, 64});
  const Value chances = softmax(einsum("btd,vd->btv", floats(builder, {2, 16, 64}), table));
  return einsum("btv,vd->btd", chances - floats(builder, {2, 16, 1024}), table);
}

Value soft_embedding(Builder& builder) {
  const Value table = floats(builder, {1024, 64});
  return einsum("btv,vd->btd", softmax(einsum("btd,vd->btv", floats(builder, {2, 16, 64}), table)), table);
}

// The router is one layer's slice of stacked weights. Its gradient follows.
Value router(Builder& builder, int64_t tokens) {
  const Value matrix =
      squeeze(dynamic_slice(floats(builder, {2, 64, 64}), 0, builder.argument({Type::s32}), 1), 0);
  const Value gates = softmax(einsum("btd,de->bte", floats(builder, {1, tokens, 64}), matrix));
  const Value by_gates = floats(builder, gates.dims());
  return einsum("bte,bted->btd", gates, floats(builder, {1, tokens, 64, 64})) +
         einsum("bte,de->btd", gates * (by_gates - reduce_sum(gates * by_gates, {-1})), matrix);
}

struct Form {
  const char* name;
  size_t sites;
  Value (*build)(Builder&);
};

constexpr Form kForms[] = {
    {"grouped heads", 1, [](Builder& b) { return Heads(b, 2, 2, 4, 128).attend(); }},
    {"one query", 1, [](Builder& b) { return Heads(b, 4, 4, 1, 1).attend(); }},
    {"one query of one sequence", 1, [](Builder& b) { return Heads(b, 1, 4, 1, 1).attend(); }},
    {"one sequence and key head", 1, [](Builder& b) { return Heads(b, 1, 1, 8, 128).attend(); }},
    {"one query, sequence and key head", 1, [](Builder& b) { return Heads(b, 1, 1, 8, 1).attend(); }},
    {"soft cap and deferred divide", 1, deferred_divide},
    {"blocks in a loop", 1, [](Builder& b) { return in_blocks(b, false); }},
    {"unrolled blocks", 1, [](Builder& b) { return in_blocks(b, true); }},
    {"int8 products", 1, int8_products},
    {"experts with SiLU", 0, experts_with_silu},
    {"vocabulary gradient", 0, vocabulary_gradient},
    {"soft embedding", 0, soft_embedding},
    {"router", 0, [](Builder& b) { return router(b, 32); }},
    {"router of one token", 0, [](Builder& b) { return router(b, 1); }},
};

size_t unfused_sites(Compiler& compiler, const std::string& program) {
  const CompileOptions quick = {
      {"xla_backend_optimization_level", int64_t{0}}};  // of LLVM, after the HLO is final
  const CompileOptions options = compiler.plugin().platform == Platform::cpu ? quick : CompileOptions{};
  return count_attention(parse_hlo_proto(compiler.compile(program, options)->optimized_module()))
      .unfused.size();
}

void expect_forms(Compiler& compiler) {
  for (const Form& form : kForms) {
    // libtpu 0.0.42.1 overflows its stack while it generates code for this one.
    if (form.build == int8_products && compiler.plugin().platform == Platform::tpu) continue;
    Builder builder;
    builder.result(form.build(builder));
    EXPECT_EQ(unfused_sites(compiler, builder.finish("form", compiler.devices())), form.sites) << form.name;
  }
}

// A decode step attends to the prefill cache and the AR cache, and merges the two.
void expect_decode_steps(Compiler& compiler) {
  const std::vector<Arguments> settings = {
      {tiny_model_argument("gpt2"), "per_device_batch_size=1", "scan_layers=false"},
      {tiny_model_argument("mixtral"), "per_device_batch_size=2", "quantization=int8",
       "quantize_kvcache=true"}};
  for (const Arguments& words : settings) {
    const Config config = config_of(words + Arguments{"max_prefill_predict_length=16", "max_target_length=48",
                                                      "attention=dot_product", "backend=xla"});
    const Model model = find_model(config);
    const ProgramSpec spec{model.architecture,         model.stored_type,
                           weight_settings(config),    engine_settings(config, compiler.devices()),
                           compiler.plugin().platform, compiler.devices()};
    EXPECT_EQ(unfused_sites(compiler, generate_program(spec).text),
              spec.weights.scan_layers ? 1 : model.architecture.depth())
        << words.front();
  }
}

void expect_all_found(const std::shared_ptr<Compiler>& compiler) {
  expect_forms(*compiler);
  expect_decode_steps(*compiler);
}

TEST(CompiledForms, AreFoundOnACpu) {
  SKIP_WITHOUT_PLUGIN(Platform::cpu);
  expect_all_found(open_client(require_plugin(Platform::cpu)));
}

TEST(RealCompilerForms, AreFoundOnAnH100) {
  SKIP_WITHOUT_PLUGIN(Platform::cuda);
  expect_all_found(open_target_compiler(require_plugin(Platform::cuda), parse_target("h100")));
}

TEST(RealCompilerForms, AreFoundOnATpu) {
  SKIP_WITHOUT_PLUGIN(Platform::tpu);
  expect_all_found(open_target_compiler(require_plugin(Platform::tpu), parse_target("v6e-1")));
}

}  // namespace
}  // namespace stridewise::xla
