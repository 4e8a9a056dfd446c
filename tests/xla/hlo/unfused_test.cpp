// Forms that only other frameworks and libraries produce. tests/xla/fusion puts many more through real
// compilers.
#include <gtest/gtest.h>

#include "census.h"

namespace stridewise::xla {
namespace {

using namespace stridewise::testing;

constexpr std::string_view kReducers = R"(HloModule m
max { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] maximum(a, b) }
sum { a = f32[] parameter(0)  b = f32[] parameter(1)  ROOT c = f32[] add(a, b) }
softmax {
  x = f32[4,16,16] parameter(0)
  zero = f32[] constant(0)
  top = f32[4,16] reduce(x, zero), dimensions={2}, to_apply=max
  tops = f32[4,16,16] broadcast(top), dimensions={0,1}
  shifted = f32[4,16,16] subtract(x, tops)
  e = f32[4,16,16] exponential(shifted)
  total = f32[4,16] reduce(e, zero), dimensions={2}, to_apply=sum
  totals = f32[4,16,16] broadcast(total), dimensions={0,1}
  ROOT p = f32[4,16,16] divide(e, totals)
}
)";

constexpr std::string_view kScores =
    "dot(q, q), lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={2}";
constexpr std::string_view kMix =
    "lhs_batch_dims={0}, rhs_batch_dims={0}, lhs_contracting_dims={2}, rhs_contracting_dims={1}";

// `middle` leads from the scores `s` to `p`, which is multiplied by the values.
std::string around(std::string_view middle) {
  return summary(census_of(fmt::format(
      "{}ENTRY main {{\n q = f32[4,16,8] parameter(0)\n zero = f32[] constant(0)\n s = f32[4,16,16] {}\n{}\n"
      " ROOT o = f32[4,16,8] dot(p, q), {}\n}}",
      kReducers, kScores, middle, kMix)));
}

TEST(Unfused, LibrarySoftmaxBetweenTwoProductsIsNotFused) {
  for (const char* target : {"te_scaled_masked_softmax_forward_ffi", "__onednn$softmax"}) {
    EXPECT_EQ(around(fmt::format(R"(p = f32[4,16,16] custom-call(s), custom_call_target="{}")", target)),
              "unfused 0 0 1");
  }
}

TEST(Unfused, ASoftmaxThatLayersShareCountsForEachLayer) {
  EXPECT_EQ(around(fmt::format("first = f32[4,16,16] call(s), to_apply=softmax\n"
                               "x = f32[4,16,8] dot(first, q), {}\n"
                               "t = f32[4,16,16] dot(x, q), lhs_batch_dims={{0}}, rhs_batch_dims={{0}}\n"
                               "p = f32[4,16,16] call(t), to_apply=softmax",
                               kMix)),
            "unfused 0 0 2");
}

TEST(Unfused, AFusedForwardDoesNotHideAnUnfusedBackward) {
  EXPECT_EQ(
      around(R"(call = (f32[4,16,8], f32[4,16]) custom-call(q, q, q), custom_call_target="__cudnn$fmhaSoftmax"
                      lse = f32[4,16] get-tuple-element(call), index=1
                      lses = f32[4,16,16] broadcast(lse), dimensions={0,1}
                      shifted = f32[4,16,16] subtract(s, lses)
                      p = f32[4,16,16] exponential(shifted))"),
      "mixed 1 0 1");
}

TEST(Unfused, ValuesAreFollowedThroughBranchesAndAsynchronousSteps) {
  EXPECT_EQ(around(R"(start = (f32[4,16,16], f32[4,16,16], u32[]) copy-start(s)
                      done = f32[4,16,16] copy-done(start)
                      both = (f32[4,16,8], f32[4,16,16]) all-reduce(q, done), replica_groups=[2,4]<=[8], to_apply=sum
                      back = f32[4,16,16] get-tuple-element(both), index=1
                      which = s32[] constant(0)
                      p = f32[4,16,16] conditional(which, back), branch_computations={softmax})"),
            "unfused 0 0 1");
}

// The windows are libtpu 0.0.42.1's for two heads on a v5p.
TEST(Unfused, ATpuProductOverTwoHeadsIsBatchedWithoutDilation) {
  EXPECT_EQ(summary(census_of(std::string(kReducers) + R"(ENTRY main {
    q = f32[16,2,8] parameter(0)
    s = f32[2,16,16] convolution(q, q), window={size=2 lhs_dilate=2}, dim_labels=b0f_o0i->0bf
    p = f32[2,16,16] custom-call(s), custom_call_target="__onednn$softmax"
    ROOT o = f32[2,8,16] convolution(q, p), window={size=2 stride=2 pad=1_1 rhs_reversal=1},
        dim_labels=f0b_0oi->0fb
  })")),
            "unfused 0 0 1");
}

TEST(Unfused, AnExponentialNeedsAMaximumOrASumToBeASoftmax) {
  EXPECT_EQ(around("p = f32[4,16,16] exponential(s)"), "no_attention 0 0 0");
  EXPECT_EQ(around(R"(e = f32[4,16,16] exponential(s)
                      total = f32[4,16] reduce(e, zero), dimensions={2}, to_apply=sum
                      totals = f32[4,16,16] broadcast(total), dimensions={0,1}
                      p = f32[4,16,16] divide(e, totals))"),
            "unfused 0 0 1");
}

TEST(Unfused, TheSoftmaxMustLieBetweenTheProducts) {
  EXPECT_EQ(around("unused = f32[4,16,16] call(s), to_apply=softmax\n p = f32[4,16,16] tanh(s)"),
            "no_attention 0 0 0");
  EXPECT_EQ(around("x = f32[4,16,16] parameter(1)\n p = f32[4,16,16] call(x), to_apply=softmax"),
            "no_attention 0 0 0");
}

}  // namespace
}  // namespace stridewise::xla
