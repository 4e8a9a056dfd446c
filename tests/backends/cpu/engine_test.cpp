// What only the CPU engine has: instruction sets, threads and its own quantized formats.
#include <gmock/gmock.h>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "base/error.h"
#include "model/model.h"
#include "support/files.h"

namespace stridewise::cpu {
namespace {

using ::testing::HasSubstr;
using testing::odd_llama;
using testing::quantized;
using testing::Scenario;
using ::testing::ThrowsMessage;

class Family : public ::testing::TestWithParam<std::string> {};
INSTANTIATE_TEST_SUITE_P(Tiny, Family, ::testing::ValuesIn(testing::tiny_families()));

TEST_P(Family, RunsUnderEveryQuantizationOnEveryInstructionSet) {
  Architecture architecture = testing::tiny_model(GetParam()).model.architecture;
  // Rounding may change which experts come first.
  for (LayerSpec& layer : architecture.layers) layer.experts.chosen = layer.experts.count;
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

TEST(CpuEngine, PrefillsInInt16OnlyWithRoundedActivationsAndSaysSo) {
  const Scenario scenario(odd_llama(2, 3, 64), 271, 2);  // several chunks and tiles, and half a pair
  for (const std::string& isa : available_isas()) {
    for (const std::string quantization : {"int8", "int8w"}) {
      const auto model = scenario.load(quantized(quantization, isa));
      for (const AttentionChoice attention : {AttentionChoice::flash, AttentionChoice::dot_product}) {
        EngineSettings settings = scenario.settings(1);
        settings.attention = attention;
        const auto engine = model->open(settings);
        EXPECT_LT(scenario.worst_error(*engine), 0.06) << isa << " " << quantization;
        EXPECT_EQ(engine->info().attention_kernel.find("int16") != std::string::npos,
                  isa.starts_with("avx") && quantization == "int8" && attention == AttentionChoice::flash);
      }
    }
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
  testing::set_experts(architecture, 3, 2);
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

TEST(CpuEngine, AQuantizedFileKeepsItsValuesInTheBitsAskedFor) {
  const Config config =
      load_config(std::vector{"model=" + testing::data_path("gguf/quantized.gguf").string()});
  const Model model = find_model(config);
  const auto source = open_weights(model);
  const std::vector<int32_t> tokens = {3, 14, 15, 9, 2};
  const plain::Vector expected = plain::softmax(plain::run_model(model.architecture, *source, tokens).back());
  for (const std::string& isa : available_isas()) {
    for (const std::string quantization : {"", "int8", "int8w"}) {
      const auto loaded = backend().load(model.architecture, *source, quantized(quantization, isa), 1);
      const auto engine = loaded->open({});
      const auto prefix = engine->make_prefix();
      engine->prefill(tokens, *prefix);
      const plain::Vector actual = plain::softmax({prefix->logits().begin(), prefix->logits().end()});
      for (size_t i = 0; i < actual.size(); ++i)
        EXPECT_NEAR(std::log(actual[i]), std::log(expected[i]), 0.15);
      EXPECT_EQ(engine->info().weight_format.find("int4") != std::string::npos, quantization != "int8w");
    }
  }
}

TEST(CpuEngine, RefusesAnInstructionSetByName) {
  EXPECT_THAT([] { Scenario(odd_llama(), 4, 2).load({.isa = "mmx"}); },
              ThrowsMessage<InputError>(HasSubstr("isa=mmx")));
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
