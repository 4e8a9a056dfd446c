// A model's attention: its shapes, its numbers on XLA's CPU plugin, and its verdict from the CUDA compiler.
#include "xla/fusion/probe.h"

#include <cmath>
#include <random>

#include "fusion_program.h"
#include "support/configs.h"
#include "support/plugins.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;
using stridewise::testing::operator+;  // StableHLO's would hide it
using ::testing::HasSubstr;
using Arrays = std::vector<std::vector<double>>;

std::string planned(const Arguments& config, const ProbeOptions& options) {
  const ProbePlan plan = plan_probe(config_of(config), options, Platform::cuda);
  std::string text;
  for (const ProbedAttention& spec : plan.layers) text += attention_text(spec) + "; ";
  return text + plan.why_unfused;
}

TEST(ProbePlan, ModelTypesHaveJaxToolboxsShapes) {
  EXPECT_EQ(planned({}, {"126M"}), "batch 4, 2048 tokens, 12 heads (12 for keys) of 64, bf16; ");
  EXPECT_EQ(planned({"dtype=float16"}, {.model_type = "5b", .batch = 2, .dropout = true}),
            "batch 2, 2048 tokens, 32 heads (32 for keys) of 128, f16, dropout 0.1; ");
  EXPECT_EQ(planned({}, {"LLaMA70BProxy"}), "batch 4, 1024 tokens, 64 heads (8 for keys) of 128, bf16; ");
  EXPECT_EQ(planned({}, {.model_type = "LLaMA70BProxy", .tensor_parallel = 16}),
            "batch 64, 1024 tokens, 4 heads (1 for keys) of 128, bf16; ");
}

TEST(ProbePlan, AConfigGivesItsOwnShapeAndSaysWhatCudnnCannotDo) {
  EXPECT_EQ(planned({"model_name=llama3-8b", "per_device_batch_size=1", "max_target_length=8192"}, {}),
            "batch 1, 8192 tokens, 32 heads (8 for keys) of 128, bf16; ");
  EXPECT_EQ(planned({"model_name=gemma2-2b", "max_target_length=8192"}, {}),
            "batch 4, 8192 tokens, 8 heads (4 for keys) of 256, bf16; "
            "batch 4, 8192 tokens, 8 heads (4 for keys) of 256, bf16, window 4096; "
            "cuDNN cannot cap the scores, as this model does");
  EXPECT_THAT(planned({"dtype=float32"}, {"126M"}), HasSubstr("only bfloat16 and float16"));
  EXPECT_THAT(planned({"head_dim=36"}, {}), HasSubstr("multiple of 8"));
  EXPECT_THAT(planned({"attention=dot_product"}, {"126M"}), HasSubstr("attention=dot_product"));
}

// Causal attention in plain loops.
std::vector<double> plain_attention(const ProbedAttention& spec, const Arrays& inputs) {
  std::vector<double> output(inputs[0].size());
  for (int64_t row = 0; row < spec.batch * spec.length * spec.heads; ++row) {
    const int64_t token = row / spec.heads;
    const int64_t kv_head = row % spec.heads / (spec.heads / spec.kv_heads);
    const int64_t visible =
        std::min<int64_t>(token % spec.length + 1, spec.window > 0 ? spec.window : spec.length);
    double total = 0;
    for (int64_t back = 0; back < visible; ++back) {
      const int64_t key = ((token - back) * spec.kv_heads + kv_head) * spec.head_dim;
      double score = 0;
      for (int64_t d = 0; d < spec.head_dim; ++d)
        score += spec.scale * inputs[0][row * spec.head_dim + d] * inputs[1][key + d];
      const double weight = std::exp(spec.cap > 0 ? spec.cap * std::tanh(score / spec.cap) : score);
      total += weight;
      for (int64_t d = 0; d < spec.head_dim; ++d)
        output[row * spec.head_dim + d] += weight * inputs[2][key + d];
    }
    for (int64_t d = 0; d < spec.head_dim; ++d) output[row * spec.head_dim + d] /= total;
  }
  return output;
}

class ProbeNumbers : public ::testing::Test {
 protected:
  void SetUp() override {
    SKIP_WITHOUT_PLUGIN(Platform::cpu);
    client_ = open_client(require_plugin(Platform::cpu));
  }

  std::unique_ptr<Executable> compile(const ProbedAttention& spec) {
    return client_->compile(attention_program(spec, 1), {});
  }

  Arrays run(Executable& program, const ProbedAttention& spec, const Arrays& inputs) {
    DeviceArrays uploaded;
    std::vector<const DeviceArray*> arguments;
    for (size_t i = 0; i < inputs.size(); ++i) {
      const std::vector<float> floats(inputs[i].begin(), inputs[i].end());
      arguments.push_back(
          uploaded.emplace_back(client_->upload(floats.data(), attention_inputs(spec)[i])).get());
    }
    Arrays results;
    for (const auto& result : program.run(arguments, attention_results(spec))) {
      std::vector<float> floats(attention_results(spec)[results.size()].shape.elements());
      result->read(floats.data());
      results.emplace_back(floats.begin(), floats.end());
    }
    return results;
  }

  // Each gradient is held to central differences of the loss sum(output x inputs[3]).
  void expect_gradients(const ProbedAttention& spec,
                        const std::function<std::vector<double>(const Arrays&)>& forward) {
    constexpr double kStep = 1e-2;
    std::mt19937 random(1);
    Arrays inputs;
    for (const ArraySpec& array : attention_inputs(spec)) {
      for (double& x : inputs.emplace_back(array.shape.elements()))
        x = std::uniform_real_distribution(-1.5, 1.5)(random);
    }
    const Arrays results = run(*compile(spec), spec, inputs);
    EXPECT_THAT(results[0], ::testing::Pointwise(::testing::DoubleNear(1e-5), forward(inputs)));
    for (int which = 0; which < 3; ++which) {
      for (size_t i = 0; i < inputs[which].size(); ++i) {
        const auto loss = [&](double shift) {
          Arrays moved = inputs;
          moved[which][i] += shift;
          const std::vector<double> output = forward(moved);
          return std::inner_product(output.begin(), output.end(), inputs[3].begin(), 0.0);
        };
        ASSERT_NEAR(results[which + 1][i], (loss(kStep) - loss(-kStep)) / (2 * kStep), 1e-3)
            << which << " " << i;
      }
    }
  }

  static constexpr ProbedAttention kSmall{.batch = 2,
                                          .length = 5,
                                          .heads = 4,
                                          .kv_heads = 2,
                                          .head_dim = 3,
                                          .type = Type::f32,
                                          .scale = 0.6,
                                          .fused = false};
  std::shared_ptr<Client> client_;
};

TEST_F(ProbeNumbers, UnfusedOutputAndGradientsMatchPlainLoops) {
  ProbedAttention capped = kSmall;
  capped.cap = 1.5;
  capped.window = 3;
  for (const ProbedAttention& spec : {kSmall, capped}) {
    expect_gradients(spec, [&](const Arrays& inputs) { return plain_attention(spec, inputs); });
  }
}

TEST_F(ProbeNumbers, GradientsUnderDropoutMatchItsOwnForwardPass) {
  ProbedAttention spec = kSmall;
  spec.dropout = 0.3;
  ProbedAttention forward_only = spec;
  forward_only.backward = false;
  const auto forward = compile(forward_only);
  expect_gradients(spec, [&](const Arrays& inputs) { return run(*forward, forward_only, inputs)[0]; });
}

TEST_F(ProbeNumbers, TheComparisonPassesRoundingAndCatchesAWrongKernel) {
  ProbedAttention spec{
      .batch = 2, .length = 32, .heads = 4, .kv_heads = 2, .head_dim = 16, .scale = 0.25, .fused = false};
  const AttentionComparison right = compare_with_unfused(*client_, *compile(spec), spec, 3, {});
  EXPECT_EQ(right.steps, 3);
  EXPECT_EQ(right.mismatch(), "");
  EXPECT_THAT(right.distances, ::testing::Each(::testing::Gt(1e-4)));  // bfloat16 cannot be exact

  ProbedAttention lost_keys = spec;
  lost_keys.window = 24;
  ProbedAttention not_a_number = spec;
  not_a_number.scale = 3e38;
  for (const ProbedAttention& wrong : {lost_keys, not_a_number}) {
    const ProbeResult probe{.comparison = compare_with_unfused(*client_, *compile(wrong), spec, 2, {})};
    EXPECT_EQ(judge_probe(probe, {}).word, "mismatch");
  }
}

TEST(FusionModel, OnADeviceItRunsTheStepsAndReportsDistances) {
  SKIP_WITHOUT_PLUGIN(Platform::cpu);
  const ScratchFolder folder;
  const ProgramResult result =
      run_fusion({tiny_model_argument(), "hardware=cpu", "device_count=2", "max_target_length=24", "-s", "3",
                  "--enable-dropout", "-o", folder.path()});
  EXPECT_EQ(outcome(result), "1 unfused 0 0 1");
  EXPECT_THAT(result.err, HasSubstr("has no cuDNN"));
  const Json comparison = result.json()["comparison"];
  EXPECT_EQ(comparison["steps"], 3);
  for (const std::string_view name : kAttentionResultNames)
    EXPECT_LT(comparison[std::string(name)], 0.01) << name;
  EXPECT_EQ(outcome(run_fusion({folder.path() / "hlo"})),
            "1 unfused 0 0 1");  // the text agrees with the proto
}

TEST(FusionModel, WithoutAGpuItAsksForATarget) {
  if (attached_accelerator() == Platform::cuda) GTEST_SKIP() << "this machine has a GPU";
  const ProgramResult result = run_fusion({"--model-type", "126M"});
  EXPECT_EQ(result.status, 2);
  EXPECT_THAT(result.err, HasSubstr("target=h100"));
}

class RealCompilerFusionModel : public ::testing::TestWithParam<const char*> {};

TEST_P(RealCompilerFusionModel, PassesForAnH100AndFailsWithFusionOff) {
  SKIP_WITHOUT_PLUGIN(Platform::cuda);
  const ScratchFolder folder;
  const Arguments model = {"--model-type", GetParam(), "target=h100", "-o", folder.path()};
  EXPECT_EQ(outcome(run_fusion(model)), "0 fused 1 1 0");
  EXPECT_EQ(outcome(run_fusion(model + Arguments{"--enable-fmha", "0"})), "1 unfused 0 0 1");
}

INSTANTIATE_TEST_SUITE_P(, RealCompilerFusionModel, ::testing::Values("126M", "5B", "LLaMA70BProxy"));

TEST(RealCompilerFusionConfig, OptionsReachTheKernel) {
  SKIP_WITHOUT_PLUGIN(Platform::cuda);
  const ProgramResult training =
      run_fusion({tiny_model_argument("mistral"), "target=h100-2", "--dtype=float16", "--enable-dropout"});
  ASSERT_EQ(outcome(training), "0 fused 1 1 0");
  EXPECT_EQ(training.json()["sites"][1]["kernel"], "__cudnn$fmhaSoftmaxDropoutBackward");
  EXPECT_THAT(training.json()["sites"][1]["shape"].get<std::string>(), ::testing::StartsWith("f16[4,"));
  EXPECT_TRUE(training.json()["comparison"].is_null());
  EXPECT_EQ(outcome(run_fusion({"--model-type", "llama3-8b", "target=h100", "--evaluate"})), "0 fused 1 0 0");
}

}  // namespace
}  // namespace stridewise::xla
