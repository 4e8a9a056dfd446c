#include <algorithm>
#include <cstring>

#include "cli/checks.h"

namespace stridewise::testing {
namespace {

// A tiny model with a tokenizer of one token a character: the id is the ASCII code less 32.
class Decode : public ::testing::Test {
 protected:
  Arguments arguments_for(const std::string& command, const std::string& family = "llama") const {
    Json vocab = {{"Ġ", 0}};
    for (int id = 1; id < 95; ++id) vocab[std::string(1, static_cast<char>(' ' + id))] = id;
    vocab["Ċ"] = 95;
    const Json byte_level = {{"type", "ByteLevel"}, {"add_prefix_space", false}, {"use_regex", true}};
    const Json tokenizer = {{"pre_tokenizer", byte_level},
                            {"decoder", byte_level},
                            {"model", {{"type", "BPE"}, {"vocab", vocab}, {"merges", Json::array()}}}};
    folder.write("tokenizer.json", tokenizer.dump());
    const std::string model = copy_tiny_model(family, folder);
    Json config = read_json(folder.path() / "config.json");
    config.erase("eos_token_id");
    folder.write("config.json", config.dump());
    return Arguments{command, model} + exact_mode_arguments();
  }

  static std::string text_of(const Json& tokens) {
    std::string text;
    for (const int token : tokens) text += token == 95 ? '\n' : static_cast<char>(' ' + token);
    return text;
  }

  ScratchFolder folder;
};

TEST_F(Decode, DraftsChangeNoTokenOrLogProbabilityAndAreReported) {
  const std::string own_model = "draft_model=" + folder.path().string();
  for (const char* family : {"gemma2", "qwen3_5"}) {
    for (const char* strategy : {"decode_sampling_strategy=greedy", "decode_sampling_strategy=weighted"}) {
      const Arguments arguments =
          arguments_for("decode", family) +
          Arguments{"prompt=abcabcabcabc", "max_new_tokens=150", "quantization=int8", strategy};
      const Json plain = run_json(arguments);
      EXPECT_FALSE(plain.contains("speculation"));
      for (const std::string& method : {std::string("speculation=lookup"), own_model}) {
        const Json drafted = run_json(arguments + Arguments{method});
        EXPECT_EQ(drafted.at("tokens"), plain.at("tokens"));
        EXPECT_EQ(drafted.at("logprobs"), plain.at("logprobs"));
        const Json& counts = drafted.at("speculation");
        EXPECT_EQ(counts.at("method"), method == own_model ? "draft" : "lookup");
        EXPECT_GE(counts.at("drafted_tokens"), method == own_model ? 1 : 0);
        EXPECT_LE(counts.at("accepted_tokens"), counts.at("drafted_tokens"));
      }
    }
  }
  EXPECT_THAT(
      run_program(arguments_for("decode") + Arguments{own_model, "draft_tokens=1", "max_new_tokens=3"}).err,
      ::testing::HasSubstr("speculation=draft: 1 of 1 drafted token accepted (100%)"));
}

TEST_F(Decode, RefusesDraftsThatCannotBe) {
  const Arguments arguments = arguments_for("decode") + Arguments{"max_new_tokens=2"};
  expect_failure(arguments + Arguments{"speculation=draft"}, 2, {"needs draft_model"});
  expect_failure(arguments + Arguments{"speculation=lookup", "draft_model=x"}, 2,
                 {"draft_model=x contradicts"});
  expect_failure(arguments + Arguments{"speculation=off", "draft_tokens=4"}, 2,
                 {"draft_tokens=4 contradicts"});

  const ScratchFolder other;
  copy_tiny_model("llama", other);
  Json tokenizer = read_json(folder.path() / "tokenizer.json");
  std::swap(tokenizer["model"]["vocab"]["a"], tokenizer["model"]["vocab"]["b"]);
  other.write("tokenizer.json", tokenizer.dump());
  const std::string draft_model = "draft_model=" + other.path().string();
  expect_failure(arguments + Arguments{draft_model}, 2, {draft_model, "vocabulary", "token 65"});

  // An argument may turn off what a file asks for.
  const std::string file = other.write("drafting.yml", "draft_model: x\n").string();
  const Arguments from_file =
      Arguments{"decode", file, "speculation=off"} + Arguments(arguments.begin() + 1, arguments.end());
  EXPECT_FALSE(run_json(from_file).contains("speculation"));
}

TEST_F(Decode, PrintsMaxTextsLineAndAgreesWithScore) {
  const Arguments arguments = arguments_for("decode") + Arguments{"prompt=A b"} + length_arguments(8, 20);
  const Json result = run_json(arguments);
  EXPECT_EQ(result.at("prompt_tokens"), Json({33, 0, 66}));
  ASSERT_EQ(result.at("tokens").size(), 12U);
  EXPECT_EQ(result.at("text"), text_of(result["tokens"]));
  EXPECT_EQ(result.at("stop_reason"), "length");
  EXPECT_EQ(result.at("backend"), "cpu");
  EXPECT_EQ(run_program(arguments).out, "Input `A b` -> `" + text_of(result["tokens"]) + "`\n");

  const std::string text_file = folder.write("text.txt", "A b" + text_of(result["tokens"])).string();
  const Json scored =
      run_json(arguments_for("score") + Arguments{"text_file=" + text_file} + length_arguments(3, 15));
  expect_near_each(result.at("logprobs"), scored.at("logprobs"), 1e-4);
}

TEST_F(Decode, WithNoLengthTakesAnyPromptAndMakes256Tokens) {
  const Json result = run_json(arguments_for("decode") + Arguments{"prompt=" + std::string(100, 'x')});
  EXPECT_EQ(result.at("prompt_tokens").size(), 100U);
  EXPECT_EQ(result.at("tokens").size(), 256U);
}

TEST_F(Decode, RefusesAPromptThatIsTooLongOrEmpty) {
  expect_failure(
      arguments_for("decode") + Arguments{"prompt=" + std::string(37, 'x'), "max_prefill_predict_length=21"},
      2, {"37", "21"});
  expect_failure(arguments_for("decode") + Arguments{"prompt="}, 2, {"prompt is empty"});
}

TEST_F(Decode, StopsAtAnEndTokenAndLeavesItOutOfTheText) {
  const Arguments arguments = arguments_for("decode") + length_arguments(16, 32);
  const Json unstopped = run_json(arguments).at("tokens");
  const std::ptrdiff_t end = std::ranges::find(unstopped, unstopped.at(5)) - unstopped.begin();
  folder.write("generation_config.json", Json({{"eos_token_id", unstopped[5]}}).dump());
  const Json result = run_json(arguments);
  EXPECT_EQ(result.at("tokens"), items_of(unstopped, 0, end + 1));
  EXPECT_EQ(result.at("text"), text_of(items_of(unstopped, 0, end)));
  EXPECT_EQ(result.at("stop_reason"), "end_token");
}

TEST_F(Decode, StopsAtTheLastLearnedPosition) {
  const Arguments arguments = arguments_for("decode", "gpt2");
  const size_t positions = read_json(folder.path() / "config.json").at("n_positions");
  for (const size_t room : {0, 5}) {
    const Json result = run_json(arguments + Arguments{"prompt=" + std::string(positions - room, 'x')});
    EXPECT_EQ(result.at("tokens").size(), room + 1);
    EXPECT_EQ(result.at("stop_reason"), "position_limit");
  }
  expect_failure(arguments + Arguments{"prompt=" + std::string(positions + 1, 'x')}, 2,
                 {"learned positions"});
}

TEST_F(Decode, ChecksTheExpectedStartOfTheText) {
  const Arguments arguments = arguments_for("decode") + length_arguments(16, 24);
  const std::string text = run_json(arguments).at("text");
  EXPECT_EQ(run_program(arguments + Arguments{"autoregressive_decode_assert=" + text.substr(0, 4)}).status,
            0);
  const ProgramResult failed =
      run_program(arguments + Arguments{"autoregressive_decode_assert=" + text + "x", "--json"});
  EXPECT_EQ(failed.status, 1);
  EXPECT_EQ(failed.json().at("text"), text);
  EXPECT_THAT(failed.json().at("error").get<std::string>(),
              ::testing::HasSubstr("autoregressive_decode_assert"));
}

TEST_F(Decode, SamplingRepeatsUnderOneSeed) {
  const Arguments arguments =
      arguments_for("decode") + length_arguments(16, 48) + Arguments{"decode_sampling_strategy=weighted"};
  const Json tokens = run_json(arguments).at("tokens");
  EXPECT_EQ(run_json(arguments).at("tokens"), tokens);
  EXPECT_NE(run_json(arguments + Arguments{"init_weights_seed=5"}).at("tokens"), tokens);
}

TEST_F(Decode, TokenizeNeedsNoWeights) {
  const Arguments arguments = arguments_for("tokenize");
  std::filesystem::remove(folder.path() / "model.safetensors");
  EXPECT_EQ(run_program(arguments + Arguments{"prompt=a=b"}).out, "[65, 29, 66]\n");
  const std::string text_file = "text_file=" + folder.write("é x.txt", "\xEF\xBB\xBF!\n").string();
  EXPECT_EQ(run_json(arguments + Arguments{text_file}).at("tokens"), Json({1, 95}));
  expect_failure(arguments + Arguments{text_file, "prompt=a"}, 2, {"not both"});
}

TEST_F(Decode, HasOneStartTokenAndScoreHasItInEveryWindow) {
  const Arguments score = arguments_for("score") + length_arguments(2, 4);
  const Arguments decode = arguments_for("decode") + length_arguments(8, 9);
  folder.write("tokenizer_config.json", R"({"bos_token": "~", "add_bos_token": true})");
  EXPECT_EQ(run_json(decode + Arguments{"prompt=~hi"})["prompt_tokens"], Json({94, 72, 73}));
  expect_near_each(
      run_json(score + Arguments{"text_file=" + folder.write("t.txt", "abcdefg").string()})["logprobs"],
      run_json(score + Arguments{tokens_argument({94, 65, 66, 67, 94, 69, 70, 71}, folder)})["logprobs"],
      1e-6);
}

TEST_F(Decode, LoadsWhatPythonWritesAndNamesAFieldThatItDoesNotUse) {
  const Arguments decode = arguments_for("decode") + length_arguments(16, 24);
  const ProgramResult clean = run_program(decode);
  EXPECT_THAT(clean.err, ::testing::Not(::testing::HasSubstr("warning")));
  folder.write("config.json", R"({"time_step_limit": [0.0, Infinity], "x_dropout": NaN,)" +
                                  read_bytes(folder.path() / "config.json").substr(1));
  const std::string weights = read_bytes(folder.path() / "model.safetensors");
  uint64_t size = 0;
  std::memcpy(&size, weights.data(), sizeof size);
  const Json tensors = Json::parse(weights.substr(sizeof size, size));
  Json compiled;
  for (const auto& item : tensors.items())
    compiled[(item.key().starts_with("__") ? "" : "_orig_mod.") + item.key()] = item.value();
  const std::string data = weights.substr(sizeof size + size);
  size = compiled.dump().size();
  folder.write("model.safetensors",
               std::string(reinterpret_cast<const char*>(&size), sizeof size) + compiled.dump() + data);
  const ProgramResult result = run_program(decode);
  EXPECT_EQ(result.out, clean.out);
  EXPECT_THAT(result.err, ::testing::HasSubstr("if the model needs it: time_step_limit\n"));
}

TEST_F(Decode, AnArgumentThatACommandDoesNotUseIsNamed) {
  using ::testing::HasSubstr;
  EXPECT_THAT(run_program(arguments_for("decode") + Arguments{"text_file=p.txt"}).err,
              HasSubstr("text_file has no effect on decode; it is for tokenize, score"));
  EXPECT_THAT(run_program(arguments_for("estimate") + Arguments{"max_step_ms=50"}).err,
              HasSubstr("max_step_ms has no effect on estimate; it is for tune"));
  EXPECT_THAT(run_program(arguments_for("estimate") + Arguments{"kv_quant_dtype=int4"}).err,
              HasSubstr("no effect without quantize_kvcache=true"));
}

TEST_F(Decode, AllRefusedKeysAreInOneMessage) {
  expect_failure(
      arguments_for("decode") + Arguments{"capacity_factor=1", "ici_context_autoregressive_parallelism=8"}, 2,
      {"capacity_factor", "ici_context_autoregressive_parallelism"});
}

TEST(RealModelDecode, HintsAtTheChatTemplateWhichThenGivesAnAnswer) {
  const Arguments asking = {"decode", "model=HuggingFaceTB/SmolLM2-135M-Instruct",
                            "prompt=What is the capital of France?"};
  EXPECT_THAT(run_program(asking).err, ::testing::HasSubstr("try use_chat_template=true"));
  EXPECT_THAT(run_program(asking + Arguments{"use_chat_template=true"}).out, ::testing::HasSubstr("Paris"));
}

}  // namespace
}  // namespace stridewise::testing
