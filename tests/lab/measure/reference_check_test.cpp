// The real kernels against plain loops, with faults that are the same in every layout.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "inference/logits.h"
#include "inference/plain_model.h"
#include "lab/measure/lab.h"
#include "lab/measure/simulated_machine.h"

namespace stridewise::testing {
namespace {

using Arguments = std::vector<std::string>;

constexpr std::array kFamilies = {"llama", "llama3.1", "mistral", "mixtral", "qwen2",
                                  "qwen3", "gemma",    "gemma2",  "gpt2"};

// `plant` changes the model that the back end runs, and not the one that the plain loops do.
OutputCheck checked(Arguments arguments, const std::function<void(Architecture&)>& plant = nullptr) {
  Machine machine;
  machine.measure_limits = [](const std::string&, int, int64_t) { return Simulation::kLimits; };
  machine.load_miniature = [&, load = machine.load_miniature](const BenchSetup& setup, Architecture model,
                                                              const auto& source, const auto& weights) {
    if (plant) plant(model);
    return load(setup, model, source, weights);
  };
  arguments.insert(arguments.end(), {"threads=1", "inference_microbenchmark_loop_iters=1"});
  Lab lab(machine);
  return lab.measure(lab.prepare(small_bench_config(arguments)), false).check;
}

Arguments long_step(const Arguments& more) {
  Arguments arguments = {"max_prefill_predict_length=256", "max_target_length=1024",
                         "inference_microbenchmark_stages=generate"};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return arguments;
}

std::vector<Arguments> precisions() {
  return {{}, {"dtype=bfloat16"}, {"quantization=int8"}, {"quantization=int8", "quantize_kvcache=true"}};
}

TEST(PlainLoops, AgreeWithTransformers) {
  for (const std::string family : kFamilies) {
    const Model model =
        find_model(small_bench_config({"model=" + data_path("tiny-models/" + family).string()}));
    const Json expected = read_json(model.path / "expected.json");
    const auto tokens = expected["tokens"].get<std::vector<int32_t>>();
    for (const auto& [at, logits] :
         plain_logits(model.architecture, *open_weights(model), tokens, {0, 17, 38}))
      EXPECT_NEAR(log_probability(logits, tokens[at + 1]), expected["logprobs"][at], 1e-4) << family;
  }
}

TEST(ReferenceCheck, PassesEveryFamilyInEveryPrecision) {
  for (const std::string family : kFamilies) {
    std::vector<Arguments> all = precisions();
    all.push_back({"quantization=int4", "quantize_kvcache=true", "kv_quant_dtype=int4"});
    for (Arguments arguments : all) {
      arguments.insert(arguments.end(), {"model=" + data_path("tiny-models/" + family).string(),
                                         "max_prefill_predict_length=40", "max_target_length=64"});
      const OutputCheck check = checked(arguments);
      EXPECT_TRUE(check.passed()) << ::testing::PrintToString(arguments) << distance_text(check);
    }
  }
}

// Gemma 4 leaves its scores undivided, so with heads of its real size made-up weights would give a softmax so
// sharp that rounding changes which key wins.
TEST(ReferenceCheck, PassesAModelWithUnscaledScoresAtFourBitsAndStillCatchesAFault) {
  const Arguments gemma4 =
      long_step({"model=", "base_emb_dim=256", "base_mlp_dim=256", "base_num_decoder_layers=6",
                 "base_num_query_heads=4", "base_num_kv_heads=2", "vocab_size=96", "decoder_block=gemma4",
                 "v_norm_with_scale=false", "sliding_window_size=512", "head_dim=256", "quantization=int4",
                 "quantize_kvcache=true"});
  const OutputCheck check = checked(gemma4);
  EXPECT_TRUE(check.passed()) << distance_text(check);
  EXPECT_FALSE(checked(gemma4, [](Architecture& model) { model.layers[0].attention.window -= 32; }).passed());
}

TEST(ReferenceCheck, CatchesAWrongScaleThatNoComparisonOfLayoutsCanSee) {
  for (const Arguments& precision : precisions()) {
    const OutputCheck check = checked(long_step(precision), [](Architecture& model) {
      for (LayerSpec& layer : model.layers) layer.attention.query_scale *= 1.2F;
    });
    EXPECT_LE(check.distance, check.tolerance);
    EXPECT_FALSE(check.passed()) << distance_text(check);
  }
}

TEST(ReferenceCheck, CatchesAMaskThatFailsOnlyPast512Positions) {
  const auto plant = [](Architecture& model) {
    for (LayerSpec& layer : model.layers) layer.attention.window = 512;
  };
  for (const Arguments& precision : precisions()) {
    EXPECT_TRUE(checked(long_step(precision)).passed());
    EXPECT_FALSE(checked(long_step(precision), plant).passed());
  }
  EXPECT_TRUE(checked(long_step({"cache_fill=500"}), plant).passed());
  EXPECT_FALSE(checked({"inference_microbenchmark_stages=prefill", "max_prefill_predict_length=600",
                        "max_target_length=601", "inference_microbenchmark_prefill_lengths=600"},
                       plant)
                   .passed());
}

TEST(ReferenceCheck, CatchesABlockOf32PositionsLeftOutOf1024) {
  for (const Arguments& precision : precisions()) {
    const OutputCheck check = checked(long_step(precision), [](Architecture& model) {
      for (LayerSpec& layer : model.layers) layer.attention.window = 1024 - 32;
    });
    EXPECT_FALSE(check.passed()) << distance_text(check);
    EXPECT_THAT(distance_text(check), ::testing::HasSubstr("up to 1024 positions"));
  }
}

}  // namespace
}  // namespace stridewise::testing
