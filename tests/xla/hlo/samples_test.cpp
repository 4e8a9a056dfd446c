// Real modules. The answers are those of the README beside them.
#include <gmock/gmock.h>

#include "census.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;
using ::testing::EndsWith;
using ::testing::HasSubstr;

AttentionCensus census_of_file(const std::filesystem::path& path) {
  return count_attention_in_file(path).front().attention;
}

TEST(HloSamples, CompiledModulesGetTheirAnswers) {
  const std::pair<const char*, const char*> answers[] = {
      {"gpu-cudnn-forward.txt", "fused 1 0 0"},   {"gpu-cudnn-train.txt", "fused 1 1 0"},
      {"gpu-plain-forward.txt", "unfused 0 0 1"}, {"tpu-flash-forward.txt", "fused 1 0 0"},
      {"tpu-splash-train.txt", "fused 1 1 0"},    {"tpu-mixed-forward.txt", "mixed 1 0 1"},
      {"tpu-plain-train.txt", "unfused 0 0 1"}};
  for (const auto& [name, answer] : answers) {
    const std::filesystem::path path = data_path("hlo") / name;
    EXPECT_EQ(summary(census_of_file(path)), answer) << name;
    EXPECT_EQ(summary(count_attention(read_hlo_file(path))), answer) << name;
    EXPECT_TRUE(census_of_file(path).unknown_kernels.empty()) << name;
  }
}

TEST(HloSamples, PublicModulesGetTheirAnswers) {
  SKIP_WITHOUT_SHARED();
  const std::pair<const char*, const char*> answers[] = {
      {"01-tpu-splash-forward.txt", "fused 1 0 0"},
      {"02-tpu-unfused-forward.txt", "unfused 0 0 1"},  // two copies of one exponential
      {"03-tpu-maxtext-llama3-truncated.txt", "incomplete 1 0 0"},
      {"04-gpu-cudnn-paged-forward.txt", "fused 1 0 0"},
      {"05-gpu-cudnn-forward-backward.txt", "fused 1 1 0"},
      {"06-gpu-unfused-forward-backward.txt", "unfused 0 0 1"},
      {"07-gpu-cudnn-fp8-backward-only.txt", "fused 0 1 0"},
      {"08-gpu-te-llama70b-train.txt", "fused 2 1 0"},
      {"09-gpu-maxtext-unfused-train.txt",
       "unfused 0 0 1"},  // one scanned layer, recomputed for its gradient
  };
  for (const auto& [name, answer] : answers) {
    const AttentionCensus census = census_of_file(shared_path("hlo-samples") / name);
    EXPECT_EQ(summary(census), answer) << name;
    EXPECT_TRUE(census.unknown_kernels.empty()) << name;
  }
}

TEST(HloSamples, PaxProtoHasOneSiteInEachOfItsTwelveLayers) {
  SKIP_WITHOUT_SHARED();
  const std::filesystem::path path = shared_path("hlo-samples/10-gpu-pax-126m-unfused-train.hlo.pb.xz");
  const AttentionCensus census = census_of_file(path);
  ASSERT_EQ(summary(census), "unfused 0 0 12");
  for (int layer = 0; layer < 12; ++layer) {
    EXPECT_THAT(census.unfused[layer].scope, HasSubstr(fmt::format("/x_layers_{}/self_attention/", layer)));
    EXPECT_THAT(census.unfused[layer].shape, EndsWith("[4,12,2048,2048]"));
  }
  int gemms = 0;
  for (const HloComputation& computation : read_hlo_file(path).computations) {
    gemms +=
        std::ranges::count(computation.instructions, "__cublas$gemm", &HloInstruction::custom_call_target);
  }
  EXPECT_EQ(gemms, 175);
}

TEST(HloSamples, SitesCarryKernelShapeAndScope) {
  const AttentionCensus gpu = census_of(compiled_sample("gpu-cudnn-train.txt"));
  EXPECT_EQ(gpu.fused_backward.at(0).kernel, "__cudnn$fmhaSoftmaxBackward");
  EXPECT_EQ(gpu.fused_backward.at(0).shape, "bf16[2,4,512,128]");
  EXPECT_EQ(gpu.fused_backward.at(0).scope, "jit(<lambda>)/transpose(jvp())/dot_product_attention_bwd");

  const AttentionCensus tpu = census_of(compiled_sample("tpu-mixed-forward.txt"));
  EXPECT_EQ(tpu.fused_forward.at(0).kernel, "splash_mha_fwd_no_residuals");
  EXPECT_EQ(tpu.fused_forward.at(0).shape, "bf16[2,4,512,128]");  // not the scratch arrays before it
  EXPECT_EQ(tpu.unfused.at(0).kernel, "convolution, softmax, convolution");
  EXPECT_EQ(tpu.unfused.at(0).shape, "f32[2,4,512,512]");
}

}  // namespace
}  // namespace stridewise::xla
