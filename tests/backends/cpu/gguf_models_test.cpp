// GGUF files from llama.cpp's converter and quantizer, run in exact mode against transformers.
#include <gmock/gmock.h>

#include <cmath>
#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "backends/cpu/cpu_backend.h"
#include "base/json.h"
#include "model/model.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

double logprob_from_logits(std::span<const float> logits, int32_t token) {
  double total = 0;
  for (const float logit : logits) total += std::exp(static_cast<double>(logit) - logits[token]);
  return -std::log(total);
}

/// Of each token after the first `prefilled`.
std::vector<double> fixture_logprobs(const std::string& model_path, const std::vector<int32_t>& tokens,
                                     int prefilled) {
  const Config config = load_config(std::vector{"model=" + data_path(model_path).string()});
  const Model model = find_model(config);
  const auto loaded = cpu::load_model(model.architecture, *open_weights(model, config),
                                      {.weight_dtype = ElementType::f32}, 1);
  const auto engine = loaded->open(
      {.prefill_capacity = prefilled, .ar_capacity = static_cast<int>(tokens.size()) - prefilled});
  const auto prefix = engine->make_prefix();
  engine->prefill(std::span(tokens).first(prefilled), *prefix);
  engine->insert(*prefix, 0);
  std::vector<double> logprobs = {logprob_from_logits(prefix->logits(), tokens[prefilled])};
  for (size_t i = prefilled; i + 1 < tokens.size(); ++i) {
    engine->set_next_token(0, tokens[i]);
    engine->generate();
    logprobs.push_back(logprob_from_logits(engine->logits(0), tokens[i + 1]));
  }
  return logprobs;
}

void expect_gguf_to_match(const std::string& name, const std::string& expected_path) {
  const Json expected = read_json(data_path(expected_path));
  EXPECT_THAT(
      fixture_logprobs("gguf/" + name + ".gguf", expected["tokens"].get<std::vector<int32_t>>(), 1),
      ::testing::Pointwise(::testing::DoubleNear(1e-3), expected["logprobs"].get<std::vector<double>>()))
      << name;
}

TEST(GgufModels, EveryFamilyMatchesTransformers) {
  for (const std::string family : {"llama3.1", "mixtral", "qwen2", "qwen3", "gemma", "gpt2"}) {
    expect_gguf_to_match(family, "tiny-models/" + family + "/expected.json");
  }
  expect_gguf_to_match("gemma2", "gguf/gemma2.json");
}

// Its two heads of 16 in a width of 256 also show that the stated head_dim governs.
TEST(GgufModels, QuantizedTypesMatchTransformersOnTheDecodedWeights) {
  expect_gguf_to_match("quantized", "gguf/quantized/expected.json");
}

// Without the scaling, transformers' value at position 9000 is higher by 2.1.
TEST(GgufModels, Llama31ScalingHoldsAtPositions1And9000) {
  const Json expected = read_json(data_path("gguf/long/expected.json"));
  std::vector<int32_t> tokens(9002);
  for (int i = 0; i < 9002; ++i) tokens[i] = (i + i / 7 + i / 500) % 16;
  for (const char* model : {"gguf/long", "gguf/long.gguf"}) {
    EXPECT_NEAR(fixture_logprobs(model, {tokens.begin(), tokens.begin() + 3}, 1)[1],
                expected["position_1"].get<double>(), 1e-3)
        << model;
    EXPECT_NEAR(fixture_logprobs(model, tokens, 9000)[1], expected["position_9000"].get<double>(), 1e-3)
        << model;
  }
}

}  // namespace
}  // namespace stridewise::testing
