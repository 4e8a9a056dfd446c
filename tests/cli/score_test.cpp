#include <cmath>
#include <cstring>

#include "cli/checks.h"

namespace stridewise::testing {
namespace {

Json tiny_reference(const std::string& family) {
  return read_json(data_path("tiny-models/" + family + "/expected.json"));
}

Json scattered_tokens(int count) {
  Json tokens = Json::array();
  for (int i = 0; i < count; ++i) tokens.push_back((i * i + 7 * i) % 4099 % 96);
  return tokens;
}

// Multiplies the first row of a float32 tensor of the tiny Llama in the folder.
void scale_first_row(const ScratchFolder& folder, const std::string& tensor, float factor) {
  std::string file = read_bytes(folder.path() / "model.safetensors");
  uint64_t header_size = 0;
  std::memcpy(&header_size, file.data(), sizeof header_size);
  const Json entry = Json::parse(file.substr(sizeof header_size, header_size)).at(tensor);
  char* bytes = &file[sizeof header_size + header_size + entry["data_offsets"][0].get<size_t>()];
  std::vector<float> row(entry["shape"].back().get<size_t>());
  std::memcpy(row.data(), bytes, row.size() * sizeof(float));
  for (float& weight : row) weight *= factor;
  std::memcpy(bytes, row.data(), row.size() * sizeof(float));
  folder.write("model.safetensors", file);
}

class ScoreFamily : public ::testing::TestWithParam<std::string> {};

TEST_P(ScoreFamily, MatchesTransformersWhereverThePrefillEnds) {
  const ScratchFolder folder;
  const Json reference = tiny_reference(GetParam());
  for (const int prefill : {1, 17, 39}) {
    SCOPED_TRACE(prefill);
    const Json result = run_json(
        Arguments{"score", tiny_model_argument(GetParam()), tokens_argument(reference["tokens"], folder)} +
        exact_mode_arguments() + length_arguments(prefill, 40));
    expect_near_each(result.at("logprobs"), items_of(reference["logprobs"], prefill - 1, 40 - prefill), 1e-3);
  }
}

INSTANTIATE_TEST_SUITE_P(Tiny, ScoreFamily,
                         ::testing::Values("llama", "llama3.1", "mistral", "mixtral", "qwen2", "qwen3",
                                           "gemma", "gemma2", "gpt2"));

TEST(Score, GivesWindowAfterWindowWhateverTheSlots) {
  const ScratchFolder folder;
  const Json reference = tiny_reference("llama");
  // Windows 0, 2 and 4 hold the reference's text, and a short sixth one is dropped.
  Json tokens = scattered_tokens(5 * 40 + 39);
  for (const size_t window : {0, 2, 4}) {
    for (size_t i = 0; i < 40; ++i) tokens[window * 40 + i] = reference["tokens"][i];
  }
  const Arguments arguments = Arguments{"score", tiny_model_argument(), tokens_argument(tokens, folder)} +
                              exact_mode_arguments() + length_arguments(10, 40);
  const Json together = run_json(arguments);
  EXPECT_EQ(together.at("slots"), 5);
  ASSERT_EQ(together.at("logprobs").size(), 150U);
  for (const std::ptrdiff_t window : {0, 2, 4}) {
    expect_near_each(items_of(together["logprobs"], window * 30, 30), items_of(reference["logprobs"], 9, 30),
                     1e-3);
  }
  double sum = 0;
  for (const double logprob : together["logprobs"]) sum += logprob;
  EXPECT_NEAR(together.at("perplexity").get<double>(), std::exp(-sum / 150), 1e-6);

  for (const int slots : {1, 2, 7}) {
    const Json result = run_json(arguments + Arguments{"per_device_batch_size=" + std::to_string(slots)});
    EXPECT_EQ(result.at("slots"), slots);
    expect_near_each(result.at("logprobs"), together["logprobs"], 1e-4);
  }
  expect_near_each(run_json(arguments + Arguments{"windows=2"}).at("logprobs"),
                   items_of(together["logprobs"], 0, 60), 1e-4);
}

TEST(Score, SaysWhatRan) {
  const ScratchFolder folder;
  const Json result = run_json(Arguments{"score", tiny_model_argument(), "isa=portable", "threads=3",
                                         tokens_argument(scattered_tokens(8), folder)} +
                               length_arguments(4, 8));
  EXPECT_EQ(result.at("isa"), "portable");
  EXPECT_EQ(result.at("threads"), 3);
  for (const char* key : {"backend", "device", "attention_kernel", "matmul_kernel"})
    EXPECT_NE(result.at(key), "");
}

TEST(Score, RefusesBadInputWithItsCause) {
  const ScratchFolder folder;
  const Arguments score = Arguments{"score", tiny_model_argument()} + length_arguments(1, 3);
  const auto file = [&](const char* text) {
    return Arguments{"tokens_file=" + folder.write("t.json", text).string()};
  };
  expect_failure(score, 2, {"text_file", "tokens_file"});
  expect_failure(score + file("[1, 2, 3]") + Arguments{"text_file=a.txt"}, 2, {"not both"});
  expect_failure(score + Arguments{"tokens_file=absent.json"}, 2, {"absent.json"});
  expect_failure(score + file("[1, 2]"), 2, {"2 tokens", "window of 3"});
  expect_failure(score + file("[1, 96, 3]"), 2, {"token 2", "96", "95"});
  expect_failure(score + file("[1, 2"), 2, {"t.json", "JSON"});
  expect_failure(score + file("{}"), 2, {"array"});
  for (const char* text :
       {"[1, -1, 3]", "[1, 2.5, 3]", "[1, \"2\", 3]", "[1, [2], 3]", "[1, 4294967297, 3]"}) {
    expect_failure(score + file(text), 2, {"item 2"});
  }
  expect_failure({"score", tiny_model_argument("gpt2"), tokens_argument(scattered_tokens(2048), folder)}, 2,
                 {"2048", "learned positions"});
}

TEST(Score, FailsWhenTheLogitsAreNotFinite) {
  const ScratchFolder folder;
  const std::string model = copy_tiny_model("llama", folder);
  scale_first_row(folder, "model.norm.weight", 1e30F);
  scale_first_row(folder, "lm_head.weight", 1e30F);
  expect_failure(
      Arguments{"score", model, tokens_argument(scattered_tokens(8), folder)} + length_arguments(4, 8), 1,
      {"not finite"});
}

TEST(CompareExact, MeasuresAgainstTheLogProbabilitiesOfTransformers) {
  const ScratchFolder folder;
  const Json reference = tiny_reference("llama");
  const Arguments arguments = Arguments{"score", tiny_model_argument(), "compare_exact=true",
                                        tokens_argument(reference["tokens"], folder)} +
                              length_arguments(1, 40);
  const Json quantized = run_json(arguments + Arguments{"quantization=int4", "quantize_kvcache=true"});
  double change = 0;
  for (size_t i = 0; i < 39; ++i) {
    change += std::abs(quantized.at("logprobs").at(i).get<double>() - reference["logprobs"][i].get<double>());
  }
  EXPECT_NEAR(quantized.at("mean_logprob_change").get<double>(), change / 39, 1e-3);
  EXPECT_GT(quantized.at("mean_kl"), 1e-4);

  const Json exact = run_json(arguments + exact_mode_arguments());
  EXPECT_EQ(exact.at("mean_kl"), 0);
  EXPECT_EQ(exact.at("top_token_agreement"), 1);
  EXPECT_EQ(exact.at("perplexity"), quantized.at("exact_perplexity"));
}

// Scores the model with an int4 or int8 cache, and expects a warning exactly if the loss is large.
Json compare_cache(const Arguments& arguments, int length, const std::string& types) {
  const ProgramResult run =
      run_program(arguments + length_arguments(length - 128, length) +
                  Arguments{"dtype=float32", "compare_exact=true", "quantize_kvcache=true",
                            "kv_quant_dtype=" + types, "--json"});
  Json result = run.json();
  EXPECT_EQ(result.at("context_length"), length);
  result["warned"] =
      run.err.find("large loss against exact mode at " + std::to_string(length)) != std::string::npos;
  EXPECT_EQ(result["warned"], result.at("mean_kl") > 0.05 || result.at("top_token_agreement") < 0.8);
  return result;
}

TEST(CompareExact, AnOutlierKeyChannelWarnsUnderInt4AndMoreKeyBitsHelp) {
  const ScratchFolder folder;
  const Arguments arguments = {"score", copy_tiny_model("llama", folder), "windows=1",
                               tokens_argument(scattered_tokens(4096), folder)};
  scale_first_row(folder, "model.layers.0.self_attn.k_proj.weight", 50);
  scale_first_row(folder, "model.layers.1.self_attn.k_proj.weight", 50);
  bool int4_warned = false;
  for (const int length : {256, 4096}) {
    SCOPED_TRACE(length);
    const Json int4 = compare_cache(arguments, length, "int4");
    const Json mixed = compare_cache(arguments, length, "int8,int4");
    const Json int8 = compare_cache(arguments, length, "int8");
    EXPECT_LT(mixed.at("mean_kl"), int4.at("mean_kl"));
    EXPECT_LT(int8.at("mean_kl"), mixed.at("mean_kl"));
    EXPECT_EQ(int8.at("warned"), false);
    int4_warned = int4_warned || int4.at("warned").get<bool>();
  }
  EXPECT_TRUE(int4_warned);
}

}  // namespace
}  // namespace stridewise::testing
