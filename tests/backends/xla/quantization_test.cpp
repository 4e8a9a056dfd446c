// Quantized weights, activations and caches against the plain model with MaxText's rounding written out.
#include <gmock/gmock.h>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "backends/xla/describe.h"
#include "support/configs.h"

namespace stridewise::testing {
namespace {

using XlaQuantization = OnXla;

double largest_in(std::span<const double> values) {
  return std::max(std::ranges::max(values), -std::ranges::min(values));
}

double in_bf16(double x) { return bf16_to_float(float_to_bf16(static_cast<float>(x))); }

// Rounds each group of values to multiples of `step_for(its largest magnitude)`, from `lowest` to `highest`.
void round_groups(plain::Vector& values, int group, double lowest, double highest,
                  const std::function<double(double)>& step_for) {
  const size_t size = group > 0 ? group : values.size();
  for (size_t start = 0; start < values.size(); start += size) {
    const std::span part = std::span(values).subspan(start, std::min(size, values.size() - start));
    const double step = step_for(largest_in(part));
    for (double& value : part) value = step * std::clamp(std::nearbyint(value / step), lowest, highest);
  }
}

plain::Rounding maxtext_rounding(const WeightSettings& weights, const EngineSettings& engine, int head_dim) {
  return {.weight_row =
              [=](const TensorId& id, plain::Vector& row) {
                const MatrixQuantization rule = quantization_of(weights, id);
                if (rule.weight_bits == 0) return;
                const double top = rule.weight_bits == 8 ? 127 : 7;
                round_groups(row, rule.tile_size, -top, top, [&](double largest) {
                  return in_bf16(largest * rule.weight_clip / (top + 0.5));
                });
              },
          .input =
              [=](const TensorId& id, plain::Vector& x) {
                const MatrixQuantization rule = quantization_of(weights, id);
                if (rule.activation_bits == 0) return;
                round_groups(x, rule.tile_size, -127, 127, [](double largest) { return largest / 127.5; });
              },
          .cached =
              [=](Role role, plain::Vector& heads) {
                const CacheType type = role == Role::key ? engine.key_type : engine.value_type;
                if (!is_quantized(type)) return;
                const double top = type == CacheType::int8 ? 127 : 7;
                round_groups(heads, engine.scale_axis == CacheScaleAxis::dkv ? head_dim : -1, -top - 1, top,
                             [&](double largest) { return in_bf16(largest) / (top + 0.5); });
              },
          .prompt_length = 2};
}

// A value that lies on the edge between two codes may round either way, so the median of several texts
// counts.
void expect_maxtext_rounding(const Architecture& architecture, const WeightSettings& weights,
                             EngineSettings settings = {}) {
  const Scenario scenario(architecture, 2, 1, xla_backend());
  settings.prefill_capacity = settings.ar_capacity = 2;
  settings.compile_options = quick_to_compile();
  const auto model = scenario.load(weights);
  const auto engine = model->open(settings);
  const auto prefix = engine->make_prefix();
  std::vector<double> errors;
  for (int32_t first = 0; first < 7; ++first) {
    const std::vector<int32_t> tokens = {first, first + 10, first + 20};
    engine->prefill(std::span(tokens).first(2), *prefix);
    engine->insert(*prefix, 0);
    engine->set_next_token(0, tokens[2]);
    engine->generate();
    const auto expected =
        plain::run_model(architecture, *scenario.source, tokens,
                         maxtext_rounding(weights, settings, architecture.layers[0].attention.head_dim));
    errors.push_back(
        std::max(logit_error(prefix->logits(), expected[1]), logit_error(engine->logits(0), expected[2])));
    EXPECT_GT(logit_error(engine->logits(0), plain::run_model(architecture, *scenario.source, tokens)[2]),
              5e-4);
  }
  std::ranges::sort(errors);
  EXPECT_LT(errors[errors.size() / 2], 2e-5)
      << engine->info().weight_format << "; " << engine->info().cache_format;
}

TEST_F(XlaQuantization, WeightsAndActivations) {
  for (const char* mode : {"int8", "int4", "int8w", "int4w"})
    expect_maxtext_rounding(odd_llama(), quantized(mode));
}

TEST_F(XlaQuantization, RulesWithTilesAndClippingOverExperts) {
  Architecture architecture = odd_llama();
  set_experts(architecture, 3, 2);
  expect_maxtext_rounding(architecture, {.quantization = "intmp",
                                         .rules = {{".*/query", {8, 8, 16}},
                                                   {".*layers_1.*/key", {4, 0, 8, 0.75F}},
                                                   {".*/wi_0", {4, 8, 19}},
                                                   {".*/wi_1", {8, 8}},
                                                   {".*/wo", {8, 0, 32}}}});
}

TEST_F(XlaQuantization, KeysAndValuesApartUnderBothScaleAxes) {
  using enum CacheType;
  expect_maxtext_rounding(odd_llama(), {},
                          {.key_type = int8, .value_type = int4, .scale_axis = CacheScaleAxis::dkv});
  expect_maxtext_rounding(odd_llama(), {.scan_layers = false}, {.key_type = int4, .value_type = int8});
}

TEST_F(XlaQuantization, SixteenBitActivations) {
  const Scenario scenario(odd_llama(), 9, 3, xla_backend());
  for (const auto& [type, cache, tolerance] :
       {std::tuple{ElementType::bf16, CacheType::bf16, 0.04}, {ElementType::f16, CacheType::f16, 0.005}}) {
    EngineSettings settings = scenario.settings(2);
    settings.dtype = type;
    settings.key_type = settings.value_type = cache;
    const double error = scenario.worst_error(*scenario.load({.weight_dtype = type})->open(settings));
    EXPECT_LT(error, tolerance);
    EXPECT_GT(error, tolerance / 30);
  }
}

// The figures are those published with MaxText's pull request 667.
TEST(XlaSizes, AreMaxTextsForLlama2) {
  const Config config = config_of({"model_name=llama2-7b", "quantization=int8", "quantize_kvcache=true",
                                   "kv_quant_axis=dkv", "weight_dtype=bfloat16", "per_device_batch_size=24",
                                   "max_prefill_predict_length=1024", "max_target_length=2048"});
  const xla::ProgramSpec spec = {find_model(config).architecture, ElementType::bf16,  weight_settings(config),
                                 engine_settings(config, 4),      xla::Platform::tpu, 4};
  EXPECT_EQ(xla::weight_sizes(spec).bytes, 7'003'545'600);
  EXPECT_EQ(xla::engine_bytes(spec).cache, 52'370'079'872);

  std::map<bool, int64_t> held;
  for (const xla::ProgramArgument& argument : xla::generate_program(spec).arguments) {
    if (argument.kind != xla::ArgumentKind::other)
      held[argument.kind == xla::ArgumentKind::weight] += argument.array.shape.bytes();
  }
  constexpr int64_t kSegmentIdsAndRingIndices =
      32 * (96 * 2048 + 1) * 4;  // the host's lengths stand for them
  EXPECT_EQ(held[true], 7'003'545'600);
  EXPECT_EQ(held[false] + kSegmentIdsAndRingIndices, 52'370'079'872);
}

}  // namespace
}  // namespace stridewise::testing
