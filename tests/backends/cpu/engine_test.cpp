#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "backends/cpu/scenario.h"
#include "base/error.h"
#include "base/json.h"
#include "model/model.h"
#include "support/files.h"

namespace stridewise::cpu {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Model tiny_model(const std::string& family) {
  return find_model(
      load_config(std::vector{"model=" + testing::data_path("tiny-models/" + family).string()}));
}

class Family : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Tiny, Family,
                         ::testing::Values("llama", "llama3.1", "mistral", "mixtral", "qwen2", "qwen3",
                                           "gemma", "gemma2", "gpt2"));

TEST_P(Family, ThePlainModelAgreesWithTransformers) {
  const Model model = tiny_model(GetParam());
  const Json expected = read_json(model.path / "expected.json");
  const auto tokens = expected["tokens"].get<std::vector<int32_t>>();
  const auto logits = plain::run_model(model.architecture, *open_weights(model, load_config({})), tokens);
  for (size_t i = 1; i < tokens.size(); ++i) {
    EXPECT_NEAR(std::log(plain::softmax(logits[i - 1])[tokens[i]]), expected["logprobs"][i - 1].get<double>(),
                1e-4);
  }
}

TEST_P(Family, RunsInEveryOrder) {
  const Scenario scenario(tiny_model(GetParam()).architecture, 19, 11);
  const auto model = scenario.load();
  for (const AxisOrder& order : all_axis_orders()) {
    EngineSettings settings = scenario.settings(3);
    settings.prefill_order = settings.ar_order = order;
    EXPECT_LT(scenario.worst_error(*model->open(settings)), 2e-5) << order_text(order);
  }
}

TEST_P(Family, RunsUnderEveryQuantizationOnEveryInstructionSet) {
  Architecture architecture = tiny_model(GetParam()).architecture;
  architecture.experts_per_token = architecture.experts;  // rounding may change which experts come first
  const Scenario scenario(architecture, 19, 4);
  for (const std::string& isa : available_isas()) {
    for (const auto& [quantization, tolerance] :
         {std::pair{"", 2e-5}, {"int8", 0.06}, {"int8w", 0.04}, {"int4", 0.5}, {"int4w", 0.5}}) {
      EXPECT_LT(
          scenario.worst_error(*scenario.load(quantized(quantization, isa))->open(scenario.settings(3))),
          tolerance)
          << isa << " " << quantization;
    }
  }
}

TEST(CpuEngine, FloatWeightsTakeTheTypeAskedFor) {
  const Scenario scenario(odd_llama(), 13, 3);
  for (const auto& [type, tolerance] : {std::pair{ElementType::f16, 2e-3}, {ElementType::bf16, 2e-2}}) {
    const auto model = scenario.load({.weight_dtype = type});
    const auto engine = model->open(scenario.settings(2));
    EXPECT_LT(scenario.worst_error(*engine), tolerance);
    EXPECT_EQ(engine->info().weight_format, type_name(type));
    EXPECT_EQ(model->sizes().bytes, 2 * parameter_count(scenario.architecture));
  }
}

TEST(CpuEngine, MixedPrecisionFeedsOneInputToBothKindsOfMatrix) {
  const Scenario scenario(odd_llama(), 13, 3);
  for (const std::string& isa : available_isas()) {
    const WeightSettings settings = {.quantization = "intmp",
                                     .rules = {{".*/query", {8, 8}}, {".*/key", {8, 0}}, {".*/wi_0", {4, 8}}},
                                     .isa = isa};
    const auto model = scenario.load(settings);
    const auto engine = model->open(scenario.settings(2));
    EXPECT_LT(scenario.worst_error(*engine), 0.2);
    EXPECT_THAT(engine->info().weight_format,
                ::testing::AllOf(HasSubstr("int8"), HasSubstr("int4"), HasSubstr("f32")));
    EXPECT_EQ(engine->info().isa, isa);
  }
}

TEST(CpuEngine, HeadSizesAndGroupsOfRealModels) {
  for (const auto& [group, head_dim] : {std::pair{3, 64}, {4, 128}, {8, 256}, {7, 80}}) {
    const Scenario scenario(odd_llama(2, group, head_dim), 37, 3);
    for (const std::string& isa : available_isas()) {
      EXPECT_LT(scenario.worst_error(*scenario.load({.isa = isa})->open(scenario.settings(2))), 2e-5)
          << head_dim;
    }
  }
}

TEST(CpuEngine, MoreSlotsThanATaskTakes) {
  const Scenario scenario(odd_llama(), 4, 3);
  EXPECT_LT(scenario.worst_error(*scenario.load()->open(scenario.settings(203))), 2e-5);
}

TEST(CpuEngine, ResultsDoNotDependOnTheThreads) {
  Architecture architecture = odd_llama();
  architecture.experts = 3;
  architecture.experts_per_token = 2;
  const Scenario scenario(architecture, 270, 4);
  const auto model = scenario.load(quantized("int8"));
  EngineSettings settings = scenario.settings(5);
  settings.key_type = settings.value_type = CacheType::int4;
  const double alone = scenario.worst_error(*model->open(settings));
  for (const int threads : {2, 7}) {
    settings.threads = threads;
    EXPECT_EQ(scenario.worst_error(*model->open(settings)), alone);
  }
}

TEST(CpuEngine, GreedyStepsFeedTheirOwnTokens) {
  const Scenario scenario(odd_llama(), 4, 6);
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto prefix = engine->make_prefix();
  std::vector<int32_t> text = {5, 9, 2};
  engine->prefill(text, *prefix);
  engine->insert(*prefix, 1);
  text.push_back(prefix->first_token());
  for (int step = 0; step < 6; ++step) {
    const std::span<const int32_t> tokens = engine->generate();
    EXPECT_EQ(tokens[0], -1);
    text.push_back(tokens[1]);
  }
  const auto logits = plain::run_model(scenario.architecture, *scenario.source, text);
  for (size_t i = 3; i < text.size(); ++i)
    EXPECT_EQ(text[i], std::ranges::max_element(logits[i - 1]) - logits[i - 1].begin());
  EXPECT_THAT([&] { engine->generate(); }, ThrowsMessage<RunError>(HasSubstr("slot 1 is full")));
  engine->release(1);
  EXPECT_THAT(engine->generate(), ::testing::Each(-1));
}

TEST(CpuEngine, RefusesMisuseByName) {
  const Scenario scenario(odd_llama(), 4, 2);
  const auto model = scenario.load();
  const auto engine = model->open(scenario.settings(2));
  const auto prefix = engine->make_prefix();
  const auto refused = [](const char* text) { return ThrowsMessage<InputError>(HasSubstr(text)); };
  EXPECT_THAT([&] { engine->insert(*prefix, 0); }, refused("never prefilled"));
  EXPECT_THAT([&] { engine->prefill(std::vector<int32_t>(5), *prefix); }, refused("5 tokens"));
  EXPECT_THAT([&] { engine->prefill(std::vector{53}, *prefix); }, refused("token id 53"));
  EXPECT_THAT([&] { engine->insert(*prefix, 2); }, refused("no slot 2"));
  EXPECT_THAT([&] { engine->logits(0); }, refused("no logits"));
  EXPECT_THAT([&] { engine->fill(6); }, refused("cache_fill=6"));
  EXPECT_THAT([&] { model->open(scenario.settings(1))->insert(*prefix, 0); }, refused("another engine"));
  EXPECT_THAT([&] { scenario.load({.isa = "mmx"}); }, refused("isa=mmx"));
}

// Zeros, but for one tensor.
struct SpoiltWeights final : WeightSource {
  ElementType type(const TensorId& /*id*/) const override { return ElementType::f32; }
  void read_rows(const TensorId& id, int64_t /*first*/, int64_t count, float* out) const override {
    std::fill_n(out, count * shape_of(odd_llama(), id).columns, id == spoilt ? std::nanf("") : 0);
  }
  void read_blocks(const TensorId&, int64_t, int64_t, WeightBlock*) const override { FAIL(); }
  TensorId spoilt;
};

TEST(CpuEngine, NamesATensorThatIsNotFinite) {
  SpoiltWeights source;
  for (const Role role : {Role::mlp_norm, Role::down}) {
    source.spoilt = {role, 1};
    EXPECT_THAT([&] { load_model(odd_llama(), source, quantized("int4"), 2); },
                ThrowsMessage<InputError>(HasSubstr(tensor_text(source.spoilt))));
  }
}

TEST(CpuEngine, AQuantizedFileKeepsItsValuesInTheBitsAskedFor) {
  const Config config =
      load_config(std::vector{"model=" + testing::data_path("gguf/quantized.gguf").string()});
  const Model model = find_model(config);
  const auto source = open_weights(model, config);
  const std::vector<int32_t> tokens = {3, 14, 15, 9, 2};
  const plain::Vector expected = plain::softmax(plain::run_model(model.architecture, *source, tokens).back());
  for (const std::string& isa : available_isas()) {
    for (const std::string quantization : {"", "int8", "int8w"}) {
      const auto loaded = load_model(model.architecture, *source, quantized(quantization, isa), 1);
      const auto engine = loaded->open({});
      const auto prefix = engine->make_prefix();
      engine->prefill(tokens, *prefix);
      const plain::Vector actual = plain::softmax({prefix->logits().begin(), prefix->logits().end()});
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_NEAR(std::log(actual[i]), std::log(expected[i]), 0.15);
      EXPECT_EQ(engine->info().weight_format.find("int4") != std::string::npos, quantization.empty());
    }
  }
}

TEST(CpuEngine, SizesAnyBatchWithoutOverflow) {
  const Architecture architecture = odd_llama();
  EXPECT_EQ(engine_bytes(architecture, {.slots = 5, .prefill_capacity = 7, .ar_capacity = 4}).cache,
            5 * 11 * 2 * 2 * 30 * 4);
  EXPECT_GT(
      engine_bytes(architecture, {.slots = 1 << 30, .prefill_capacity = 1 << 29, .ar_capacity = 1 << 29})
          .total(),
      int64_t{1} << 57);
}

}  // namespace
}  // namespace stridewise::cpu
