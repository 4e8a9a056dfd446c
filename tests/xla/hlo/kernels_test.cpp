#include <gtest/gtest.h>

#include "census.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;

std::string one_call(std::string_view target, std::string_view scope = "", std::string_view config = "{}",
                     std::string_view name = "custom-call.1") {
  return fmt::format(R"(HloModule m
ENTRY main {{
  q = bf16[2,8,64] parameter(0)
  ROOT {} = bf16[2,8,64] custom-call(q, q, q), custom_call_target="{}", metadata={{op_name="{}"}}, backend_config={}
}})",
                     name, target, scope, config);
}

std::string role_of(const std::string& module, const std::vector<std::string>& named = {}) {
  const AttentionCensus census = census_of(module, named);
  if (census.incomplete) return census.damage;
  if (!census.fused_forward.empty()) return "forward";
  if (!census.fused_backward.empty()) return "backward";
  return census.unknown_kernels.empty() ? "nothing" : "unknown " + census.unknown_kernels.front().kernel;
}

TEST(Kernels, EveryCudnnSpellingIsKnown) {
  for (const std::string prefix : {"__cudnn$fmha", "__cudnn$fhma"}) {
    for (const char* form : {"Softmax", "SoftmaxDropout", "ScaleBiasSoftmax", "ScaleBiasSoftmaxDropout",
                             "ScaleMaskSoftmax", "ScaleBiasMaskSoftmaxDropout", "BmmBmm"}) {
      EXPECT_EQ(role_of(one_call(prefix + form)), "forward") << prefix << form;
      EXPECT_EQ(role_of(one_call(prefix + form + "Backward")), "backward") << prefix << form;
    }
  }
  EXPECT_EQ(role_of(one_call("__cudnn$fmhaSoftmaxF8")), "forward");
  EXPECT_EQ(role_of(one_call("__cudnn$fmhaSoftmaxBackwardF8")), "backward");
}

TEST(Kernels, TransformerEngineAndAiterAreKnown) {
  for (const char* pattern : {"te_self_fused_attn_{}", "te_cross_fused_attn_{}", "te_fused_attn_{}",
                              "te_fused_attn_{}_ffi", "te_fused_attn_score_mod_{}_ffi"}) {
    for (const char* pass : {"forward", "backward"}) {
      EXPECT_EQ(role_of(one_call(fmt::format(fmt::runtime(pattern), pass))), pass) << pattern;
    }
  }
  EXPECT_EQ(role_of(one_call("MhaFwdUnifiedJA")), "forward");
  EXPECT_EQ(role_of(one_call("MhaBwdUnifiedJA")), "backward");
}

TEST(Kernels, OtherLibraryCallsAreNeitherAttentionNorUnknown) {
  for (const char* target :
       {"__cublas$gemm", "__cublas$lt$matmul", "__cudnn$norm", "__onednn$matmul", "__onednn$softmax",
        "te_scaled_upper_triang_masked_softmax_forward_ffi", "te_norm_forward_ffi", "Sharding"}) {
    EXPECT_EQ(role_of(one_call(target, "jit(f)/fmha/flash_attention")), "nothing") << target;
  }
}

TEST(Kernels, TritonKernelsGoByTheNameInTheirConfig) {
  const std::pair<const char*, const char*> roles[] = {{"mha_forward", "forward"},
                                                       {"paged_attention_block_h_16", "forward"},
                                                       {"mha_backward", "backward"},
                                                       {"mha_preprocess_backward", "nothing"},
                                                       {"pallas_flash_attention_fwd_1", "forward"},
                                                       {"pallas_flash_attention_vjp", "backward"},
                                                       {"rms_norm", "unknown rms_norm"}};
  for (const auto& [name, role] : roles) {
    const std::string config =
        fmt::format(R"({{debug = false, ir = "ML\EFR{}", name = "{}", num_warps = 4 : i32}})",
                    std::string(9000, 'A'), name);
    EXPECT_EQ(role_of(one_call("__gpu$xla.gpu.triton", "jit(f)/mha_forward/pallas_call", config)), role);
  }
  EXPECT_EQ(role_of(one_call("triton_kernel_call_ffi", "", R"("{name = \"mha_backward\"}")")), "backward");
  EXPECT_EQ(role_of(one_call("triton_kernel_call", "jit(f)/mha_forward/pallas_call", R"("x\234")")),
            "forward");
}

TEST(Kernels, OnlyTheInnermostScopeNamesAKernel) {
  const std::pair<const char*, const char*> roles[] = {
      {"jit(f)/jit(flash_attention)/pallas_call", "forward"},
      {"jit(f)/jvp(jit(flash_attention))/pallas_call", "forward"},
      {"jit(f)/jit(flash_attention)/vmap(jvp())/pallas_call", "forward"},
      {"jit(f)/transpose(jvp(jit(flash_attention)))/flash_mha_bwd_dkv_block_q=128/pallas_call", "backward"},
      {"jit(f)/transpose(jvp(jit(flash_attention)))/flash_mha_bwd_dq_block_q=128/pallas_call", "nothing"},
      {"jit(f)/splash_mqa_fwd_segmented_residuals/pallas_call", "forward"},
      {"jit(f)/splash_mqa_dkv_segmented_no_residuals/pallas_call", "backward"},
      {"jit(f)/splash_mqa_dq_no_residuals/pallas_call", "nothing"},
      {"jit(f)/ragged_paged_attention_kernel/pallas_call", "forward"},
      {"jit(f)/jit(paged_attention)/pallas_call", "forward"},
      {"jit(f)/jit(ragged_paged_attention)/RPAm-p_256-bq_32/pallas_call", "forward"},
      {"jit(f)/RPAm-p_256-bq_32/pallas_call", "unknown RPAm-p_256-bq_32"},
      {"jit(f)/flash_attention/pallas_call", "unknown flash_attention"},  // the user's own scope
      {"jit(flash_attention)/jit(gmm)/pallas_call", "unknown gmm"},
      {"jit(f)/splash_mha_fwd/rope/pallas_call", "unknown rope"},
      {"jit(f)/jit(ragged_paged_attention)/update_cache/pallas_call", "unknown update_cache"}};
  for (const char* target : {"tpu_custom_call", "mosaic_gpu_v2"}) {
    for (const auto& [scope, role] : roles) EXPECT_EQ(role_of(one_call(target, scope)), role) << scope;
  }
}

TEST(Kernels, WithoutAScopeTheInstructionNamesTheKernelButNeverItsBody) {
  EXPECT_EQ(role_of(one_call("tpu_custom_call", "", "{}", "splash_mha_fwd_residuals.3")), "forward");
  EXPECT_EQ(role_of(one_call("tpu_custom_call", "", R"({"body": "flash_attention_kernel fmha"})")),
            "unknown custom-call");
  EXPECT_EQ(role_of(one_call("my_op", "jit(flash_attention)/pallas_call", "{}", "splash_mha_fwd")),
            "unknown my_op");
}

TEST(Kernels, AnUnknownKernelCountsOnlyWhenNamed) {
  const std::string forward = one_call("tpu_custom_call", "jit(f)/jvp(ring_attn)/pallas_call");
  EXPECT_EQ(summary(census_of(forward)), "no_attention 0 0 0");
  EXPECT_EQ(role_of(forward, {"ring"}), "unknown ring_attn");
  EXPECT_EQ(role_of(forward, {"other", "ring_attn"}), "forward");
  EXPECT_EQ(role_of(forward, {"ring_*:backward"}), "backward");
  EXPECT_EQ(role_of(one_call("tpu_custom_call", "transpose(jvp(ring_attn))/pallas_call"), {"ring_attn"}),
            "backward");
  EXPECT_EQ(role_of(one_call("fa3", "transpose(jvp())/rematted_computation/call"), {"fa3"}), "forward");
  EXPECT_EQ(role_of(one_call("fa3_bwd"), {"fa3*"}), "backward");
}

TEST(Kernels, EveryKindOfCallIsFollowedAndNothingElse) {
  const auto module = [](std::string_view attributes) {
    return fmt::format(R"(HloModule fmha
plain {{ ROOT p = f32[] parameter(0) }}
inner {{
  q = f32[] parameter(0)
  ROOT fmha = f32[] custom-call(q), custom_call_target="__cudnn$fmhaSoftmax"
}}
ENTRY main {{
  x = f32[] parameter(0)  // custom-call(x), custom_call_target="__cudnn$fmhaSoftmax"
  ROOT y = f32[] {}
}})",
                       attributes);
  };
  for (const char* call :
       {"fusion(x), kind=kLoop, calls=inner", "call(x), to_apply=%inner",
        "while(x), condition=plain, body=inner", "while(x), condition=inner, body=plain",
        "conditional(x, x, x), branch_computations={plain, inner}",
        "conditional(x, x, x), true_computation=plain, false_computation=inner",
        "async-start(x), calls=inner", "select-and-scatter(x), select=plain, scatter=inner",
        R"(custom-call(x), custom_call_target="TopK", called_computations={inner})",
        R"(custom-call-start(x), custom_call_target="__cudnn$fmhaSoftmax")"}) {
    EXPECT_EQ(summary(census_of(module(call))), "fused 1 0 0") << call;
  }
  EXPECT_EQ(summary(census_of(module(R"(call(x), to_apply=plain, metadata={op_name="x, calls=inner"})"))),
            "no_attention 0 0 0");
}

}  // namespace
}  // namespace stridewise::xla
