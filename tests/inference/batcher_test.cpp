// Paged steps against transformers' answers.
#include "inference/batcher.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "inference/logits.h"
#include "inference/plain_model.h"
#include "inference/served_model.h"
#include "inference/tiny_models.h"

namespace stridewise::testing {
namespace {

struct Made {
  Tokens tokens;
  std::vector<double> logprobs;  // of the prompt, if they were asked for, and then of the tokens
  int reused = 0;
};

struct Crowd {
  Crowd(const std::vector<std::string>& arguments, const PoolShape& pool)
      : config(exact_config(arguments)), executor(session.open_paged(config, run_settings(config), pool)) {}

  std::vector<Made> run(const std::vector<Tokens>& prompts, int count, bool scores_prompts = false) {
    std::vector<Made> all(prompts.size());
    for (size_t i = 0; i < prompts.size(); ++i) {
      batcher.add({.prompt = prompts[i],
                   .max_tokens = count,
                   .likeliest = 0,
                   .scores_prompt = scores_prompts,
                   .deliver = [&made = all[i]](const Increment& increment) {
                     EXPECT_EQ(increment.error, "");
                     made.reused = increment.reused_tokens;
                     for (const TokenScore& score : increment.prompt_scores)
                       made.logprobs.push_back(score.logprob);
                     if (!increment.token) return;
                     made.tokens.push_back(increment.token->token);
                     made.logprobs.push_back(increment.token->logprob);
                   }});
      batcher.step();  // so that prompts meet steps of decoding
    }
    while (batcher.step()) continue;
    return all;
  }

  // The largest error in a made token's log-probability, by plain loops.
  double error_of(Tokens tokens, const Made& made) const {
    const int first = static_cast<int>(tokens.size()) - 1;
    tokens.insert(tokens.end(), made.tokens.begin(), made.tokens.end());
    std::set<int> wanted;
    for (int i = 0; i < std::ssize(made.tokens); ++i) wanted.insert(first + i);
    double worst = 0;
    for (const auto& [at, logits] :
         plain_logits(session.architecture(), *open_weights(session.model()), tokens, wanted))
      worst = std::max(worst, std::abs(log_probability(logits, tokens[at + 1]) - made.logprobs[at - first]));
    return worst;
  }

  Config config;
  NoText tokenizer;
  Session session{config};
  std::unique_ptr<Executor> executor;
  Batcher batcher{*executor, tokenizer, session.architecture().vocab};
};

// Prompts that share beginnings of all lengths, in a pool that cannot hold them all.
double worst_error_in_a_crowd(const std::vector<std::string>& arguments) {
  Crowd crowd(arguments, {14, 7});
  const auto text = read_json(data_path("tiny-models/llama/expected.json"))["tokens"].get<Tokens>();
  std::vector<Tokens> prompts;
  for (const int length : {23, 1, 30, 14, 9, 23, 17})
    prompts.emplace_back(text.begin(), text.begin() + length).back() = length;
  const std::vector<Made> made = crowd.run(prompts, 24);
  EXPECT_GT(crowd.batcher.load().times_set_aside, 0);
  // A state is kept only for the end of a page, and LongRoPE's keys depend on the length.
  const StepLimits& limits = crowd.executor->limits();
  if (limits.short_context == 0) {
    EXPECT_EQ(made[2].reused, limits.pool.has_states ? 21 : 22);
  }
  double worst = 0;
  for (size_t i = 0; i < prompts.size(); ++i) worst = std::max(worst, crowd.error_of(prompts[i], made[i]));
  return worst;
}

TEST(PagedSteps, EveryFamilyScoresAPromptAsTransformersDoesAndGoesOnRightInACrowd) {
  for (const std::string family : kTinyFamilies) {
    const Json expected = read_json(data_path("tiny-models/" + family + "/expected.json"));
    const Made made = Crowd({tiny(family)}, {8, 7}).run({expected["tokens"].get<Tokens>()}, 0, true).front();
    EXPECT_THAT(made.logprobs, ::testing::Pointwise(::testing::DoubleNear(2e-4),
                                                    expected["logprobs"].get<std::vector<double>>()))
        << family;
    EXPECT_LT(worst_error_in_a_crowd({tiny(family)}), 2e-4) << family;
  }
}

TEST(PagedSteps, EveryOrderIsRight) {
  for (const AxisOrder& order : all_axis_orders())
    EXPECT_LT(worst_error_in_a_crowd({tiny("gemma2"), "ar_cache_axis_order=" + order_text(order)}), 2e-4)
        << order_text(order);
  EXPECT_LT(worst_error_in_a_crowd({tiny("llama"), "ar_key_axis_order=0231", "ar_value_axis_order=1320",
                                    "attention=dot_product"}),
            2e-4);
}

TEST(PagedSteps, RoundedCachesAndWeightsStayNear) {
  EXPECT_LT(worst_error_in_a_crowd({tiny("llama"), "dtype=float16", "ar_cache_axis_order=0231"}), 0.02);
  EXPECT_LT(worst_error_in_a_crowd({tiny("llama"), "quantization=int8", "quantize_kvcache=true"}), 0.3);
  EXPECT_LT(worst_error_in_a_crowd({tiny("llama"), "quantize_kvcache=true", "kv_quant_dtype=int4"}), 1.5);
}

TEST(PagedSteps, APromptLongerThanAStepIsCutIntoPiecesInFewerNearPagesThanPages) {
  for (const char* family : {"gemma2", "gemma4", "qwen3_5", "lfm2"}) {
    Crowd crowd({tiny(family)}, {12, kPageTokens, 4});
    Tokens prompt(650);
    for (size_t i = 0; i < prompt.size(); ++i) prompt[i] = static_cast<int32_t>(i * i % 89);
    const Made first = crowd.run({{5}, prompt}, 6).back();
    EXPECT_LT(crowd.error_of(prompt, first), 5e-4) << family;

    prompt.insert(prompt.end(), first.tokens.begin(), first.tokens.end());
    const Made second = crowd.run({prompt}, 2).front();
    EXPECT_EQ(second.reused, 655) << family;
    EXPECT_LT(crowd.error_of(prompt, second), 5e-4) << family;
  }
}

TEST(PagedSteps, ASequenceThatOutgrowsLongRopesOriginalContextIsComputedAgain) {
  Crowd crowd({tiny("phi3")}, {8, 7});
  const Json expected = read_json(data_path("tiny-models/phi3/expected.json"));
  Tokens tokens = expected["tokens"];
  EXPECT_THAT(
      crowd.run({tokens}, 0, true).front().logprobs,
      ::testing::Pointwise(::testing::DoubleNear(2e-4), expected["logprobs"].get<std::vector<double>>()));
  tokens.resize(9);  // of 12
  const Made made = crowd.run({tokens}, 8).front();
  EXPECT_EQ(made.reused, 0);
  for (size_t i = 0; i < made.tokens.size(); tokens.push_back(made.tokens[i++])) {
    const int last = static_cast<int>(tokens.size()) - 1;
    const auto logits =
        plain_logits(crowd.session.architecture(), *open_weights(crowd.session.model()), tokens, {last});
    EXPECT_NEAR(made.logprobs[i], log_probability(logits.at(last), made.tokens[i]), 2e-4) << i;
  }
}

TEST(RealModelBatcher, GreedyTokensAreTransformersAloneInACrowdReusedAndSetAside) {
  SKIP_WITHOUT_SHARED();
  const Json reference = read_json(shared_path("reference/SmolLM2-135M-Instruct.json"));
  std::vector<Tokens> prompts;
  int longest = 0;
  for (const Json& example : reference["greedy"])
    longest = std::max<int>(longest, prompts.emplace_back(example["prompt_tokens"].get<Tokens>()).size());
  const int count = 16;
  Crowd crowd({"model=" + reference["model"].get<std::string>(), "weight_dtype=float32"},
              {(longest + count) / 4 + 3, 4});
  const auto expect_reference = [&](const std::vector<Made>& made) {
    for (size_t i = 0; i < made.size(); ++i) {
      const auto expected = reference["greedy"][i]["tokens"].get<Tokens>();
      const auto compared = std::min<ptrdiff_t>(count, std::ssize(expected));
      EXPECT_EQ(Tokens(made[i].tokens.begin(), made[i].tokens.begin() + compared),
                Tokens(expected.begin(), expected.begin() + compared))
          << i;
    }
  };
  expect_reference(crowd.run({prompts.front()}, count));
  const std::vector<Made> together = crowd.run(prompts, count);
  expect_reference(together);
  EXPECT_EQ(together.front().reused, prompts.front().size() - 1);
  EXPECT_GT(crowd.batcher.load().times_set_aside, 0);
}

}  // namespace
}  // namespace stridewise::testing
