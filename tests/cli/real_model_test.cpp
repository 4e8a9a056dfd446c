// Downloaded models against the outputs of transformers in float32.
#include "cli/checks.h"

namespace stridewise::testing {
namespace {

Json small_model_reference() { return read_json(data_path("reference/SmolLM2-135M-Instruct.json")); }

Json shared_reference(const std::string& name) {
  return read_json(shared_path("reference/" + name + ".json"));
}

Arguments exact_run(const std::string& command, const Json& reference) {
  return Arguments{command, "model=" + reference.at("model").get<std::string>()} + exact_mode_arguments();
}

void expect_greedy_tokens(const Json& reference, std::ptrdiff_t prompts) {
  for (const Json& expected : items_of(reference.at("greedy"), 0, prompts)) {
    const Json result = run_json(exact_run("decode", reference) + length_arguments(32, 56) +
                                 Arguments{"prompt=" + expected.at("prompt").get<std::string>()});
    for (const char* key : {"prompt_tokens", "tokens", "text"}) EXPECT_EQ(result.at(key), expected.at(key));
    expect_near_each(result.at("logprobs"), expected.at("logprobs"), 1e-3);
  }
}

// Returns the perplexity.
double expect_wikitext_logprobs(const Json& reference, std::ptrdiff_t windows) {
  const Json result =
      run_json(exact_run("score", reference) + length_arguments(257, 512) +
               Arguments{"text_file=" + shared_path("reference/wikitext-2-test-head.txt").string(),
                         "windows=" + std::to_string(windows)});
  expect_near_each(result.at("logprobs"), items_of(reference["wikitext"]["logprobs"], 0, windows * 255),
                   2e-3);
  return result.at("perplexity");
}

TEST(RealModelSmolLm135M, GivesTheReferenceIds) {
  const ScratchFolder folder;
  const Json reference = small_model_reference();
  for (const Json& expected : reference.at("tokenize")) {
    const std::string file = folder.write("text.txt", expected.at("text").get<std::string>()).string();
    EXPECT_EQ(run_json(exact_run("tokenize", reference) + Arguments{"text_file=" + file}).at("tokens"),
              expected.at("tokens"));
  }
}

TEST(RealModelSmolLm135M, GivesTheReferenceGreedyTokens) { expect_greedy_tokens(small_model_reference(), 4); }

TEST(RealModelSmolLm135M, SlowGivesTheReferencePerplexity) {
  SKIP_WITHOUT_SHARED();
  EXPECT_NEAR(expect_wikitext_logprobs(shared_reference("SmolLM2-135M-Instruct"), 16), 18.730, 0.01);
}

TEST(RealModelSmolLm360M, SlowMatchesTheReference) {
  SKIP_WITHOUT_SHARED();
  const Json reference = shared_reference("SmolLM2-360M-Instruct");
  expect_greedy_tokens(reference, 1);
  expect_wikitext_logprobs(reference, 1);
}

TEST(RealModelGpt2, SlowMatchesTheReference) {
  SKIP_WITHOUT_SHARED();
  const Json reference = shared_reference("gpt2");
  expect_greedy_tokens(reference, 4);
  expect_wikitext_logprobs(reference, 2);
}

}  // namespace
}  // namespace stridewise::testing
