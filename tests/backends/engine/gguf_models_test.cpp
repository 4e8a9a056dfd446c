// GGUF files from llama.cpp's converter and quantizer, run in exact mode against transformers.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <string>
#include <vector>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "base/json.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

RUN_ON_EACH_BACKEND(GgufModels);

/// Of each token after the first `prefilled`.
std::vector<double> fixture_logprobs(Backend& backend, const std::string& model_path,
                                     const std::vector<int32_t>& tokens, int prefilled) {
  const OpenModel file(data_path(model_path).string());
  const auto loaded =
      backend.load(file.model.architecture, *file.source, {.weight_dtype = ElementType::f32}, 1);
  const auto engine =
      loaded->open({.prefill_capacity = prefilled,
                    .ar_capacity = static_cast<int>(tokens.size()) - prefilled,
                    .compile_options = prefilled > 1 ? xla::CompileOptions{} : quick_to_compile()});
  return forced_logprobs(*engine, tokens, {prefilled})[0];
}

void expect_gguf_to_match(Backend& backend, const std::string& name, const std::string& expected_path) {
  const Json expected = read_json(data_path(expected_path));
  EXPECT_THAT(
      fixture_logprobs(backend, "gguf/" + name + ".gguf", expected["tokens"].get<std::vector<int32_t>>(), 1),
      ::testing::Pointwise(::testing::DoubleNear(1e-3), expected["logprobs"].get<std::vector<double>>()))
      << name;
}

TEST_P(GgufModels, EveryFamilyMatchesTransformers) {
  for (const std::string family : {"llama3.1", "mixtral", "qwen2", "qwen3", "gemma", "gpt2"}) {
    expect_gguf_to_match(backend(), family, "tiny-models/" + family + "/expected.json");
  }
  expect_gguf_to_match(backend(), "gemma2", "gguf/gemma2.json");
}

// Its two heads of 16 in a width of 256 also show that the stated head_dim governs.
TEST_P(GgufModels, QuantizedTypesMatchTransformersOnTheDecodedWeights) {
  expect_gguf_to_match(backend(), "quantized", "gguf/quantized/expected.json");
}

// Without the scaling, transformers' value at position 9000 is higher by 2.1.
TEST_P(GgufModels, Llama31ScalingHoldsAtPositions1And9000) {
  const Json expected = read_json(data_path("gguf/long/expected.json"));
  std::vector<int32_t> tokens(9002);
  for (int i = 0; i < 9002; ++i) tokens[i] = (i + i / 7 + i / 500) % 16;
  for (const char* model : {"gguf/long", "gguf/long.gguf"}) {
    EXPECT_NEAR(fixture_logprobs(backend(), model, {tokens.begin(), tokens.begin() + 3}, 1)[1],
                expected["position_1"].get<double>(), 1e-3)
        << model;
    EXPECT_NEAR(fixture_logprobs(backend(), model, tokens, 9000)[1], expected["position_9000"].get<double>(),
                1e-3)
        << model;
  }
}

}  // namespace
}  // namespace stridewise::testing
