#include <gtest/gtest.h>

#include "inference/logits.h"
#include "inference/session.h"

namespace stridewise {
namespace {

// The logits after a prompt and a few steps over a fixed text, so that both caches are read.
std::vector<float> logits_after_steps(Session& session, const Config& config) {
  const std::vector<int32_t> text = {504, 3575, 282, 4649, 314, 7042, 30, 7042, 314, 260};
  constexpr size_t kPrefilled = 5;
  const std::unique_ptr<Engine> engine = session.open(config);
  const std::unique_ptr<Prefix> prefix = engine->make_prefix();
  engine->prefill(std::span(text).first(kPrefilled), *prefix);
  engine->insert(*prefix, 1);
  for (const int32_t token : std::span(text).subspan(kPrefilled)) {
    engine->set_next_token(1, token);
    engine->generate();
  }
  return {engine->logits(1).begin(), engine->logits(1).end()};
}

TEST(RealModelKvQuantization, EveryOrderGivesTheSameLogitsForOneAxis) {
  const Config base = load_config(std::vector<std::string>{
      "model=HuggingFaceTB/SmolLM2-135M-Instruct", "dtype=float32", "quantize_kvcache=true",
      "per_device_batch_size=2", "max_prefill_predict_length=7", "max_target_length=18"});
  Session session(base);
  for (const char* axis : {"dkv", "heads_and_dkv"}) {
    const Config config = base.with({{"kv_quant_axis", axis}});
    const std::vector<float> expected = logits_after_steps(session, config);
    for (const AxisOrder& order : all_axis_orders()) {
      SCOPED_TRACE(std::string(axis) + " " + order_text(order));
      LogitDistance distance;
      distance.add(expected,
                   logits_after_steps(session, config.with({{"ar_cache_axis_order", order_text(order)}})));
      // Sums taken in another order can move a later layer's key across a rounding boundary.
      EXPECT_LE(distance.mean_kl(), 1e-3);
      EXPECT_EQ(distance.top_token_agreement(), 1);
    }
  }
}

}  // namespace
}  // namespace stridewise
