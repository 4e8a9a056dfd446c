// Which files are read, what they say about special tokens, and what is refused.
#include <nlohmann/json.hpp>

#include "base/files.h"
#include "text/tokenizer/helpers.h"
#include "text/tokenizer/spelling.h"

namespace stridewise::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// In every fixture <unk> is 0, <s> is 1 and </s> is 2.
class TokenizerFiles : public ::testing::Test {
 protected:
  static std::string fixture(const std::string& name) { return read_bytes(tokenizer_fixture(name)); }
  static std::string path_of(const std::string& name) {
    return "tokenizer_path=" + tokenizer_fixture(name).string();
  }
  std::string model() const { return "model=" + folder_.path().string(); }
  void write(std::string_view name, std::string_view content) const { folder_.write(name, content); }
  std::string path(const std::string& name) const { return (folder_.path() / name).string(); }
  Ids encoded(std::string_view text) const { return tokenizer_for({model()})->encode(text, true); }

 private:
  ScratchFolder folder_;
};

TEST_F(TokenizerFiles, BosIsAddedOnlyWhenTheFilesSaySo) {
  write("tokenizer.json", fixture("gpt2.json"));
  write("tokenizer_config.json", R"({"bos_token": "<s>"})");
  EXPECT_EQ(encoded(""), Ids{});
  EXPECT_THAT(refusal_of({model(), "add_bos=true"}), HasSubstr("add_bos=true contradicts"));
  write("tokenizer_config.json", R"({"bos_token": {"content": "<s>"}, "add_bos_token": True})");
  EXPECT_EQ(encoded(""), Ids{1});
  write("tokenizer.json", fixture("llama2.json"));
  EXPECT_EQ(encoded(""), Ids{1});  // once, though the post-processor asks for it too
}

TEST_F(TokenizerFiles, AddBosDecidesForABareFile) {
  for (const char* file : {"bpe.model", "ranks.tiktoken"}) {
    EXPECT_EQ(tokenizer_for({path_of(file)})->encode("", true).size(), 1);
    EXPECT_EQ(tokenizer_for({path_of(file), "add_bos=false"})->encode("", true), Ids{});
  }
}

TEST_F(TokenizerFiles, ASentencePieceFolderFollowsItsSettings) {
  write("tokenizer.model", fixture("bpe.model"));
  write("tokenizer_config.json", R"({"add_bos_token": false, "add_eos_token": true, "eos_token": "</s>",
      "added_tokens_decoder": {"900": {"content": "<tool>", "special": true}}})");
  EXPECT_EQ(encoded("<tool></s>"), (Ids{900, 2, 2}));
}

TEST_F(TokenizerFiles, EndTokensFollowTransformersPrecedence) {
  write("tokenizer.json", fixture("gpt2.json"));
  write("tokenizer_config.json", R"({"eos_token": "</s>", "pad_token": null})");
  write("generation_config.json", R"({"eos_token_id": [7, 9]})");
  write("config.json", R"({"eos_token_id": 11})");
  const auto tokenizer = tokenizer_for({model()});
  for (const int32_t id : {2, 7, 9}) EXPECT_TRUE(tokenizer->is_end(id)) << id;
  for (const int32_t id : {0, 1, 8, 11}) EXPECT_FALSE(tokenizer->is_end(id)) << id;
  write("generation_config.json", "{}");
  EXPECT_TRUE(tokenizer_for({model()})->is_end(11));
  EXPECT_TRUE(tokenizer_for({path_of("gpt2.gguf")})->is_end(2));
  EXPECT_TRUE(tokenizer_for({path_of("bpe.model")})->is_end(2));
}

TEST_F(TokenizerFiles, AMultimodalConfigMayLeaveItsIdsToTheTextModel) {
  write("tokenizer.json", fixture("gpt2.json"));
  write("tokenizer_config.json", R"({"add_bos_token": true})");
  write("config.json", R"({"text_config": {"bos_token_id": 1, "eos_token_id": [7, 9]}})");
  EXPECT_EQ(encoded(""), Ids{1});
  EXPECT_TRUE(tokenizer_for({model()})->is_end(9));
  write("config.json", R"({"eos_token_id": 8, "text_config": {"bos_token_id": 1, "eos_token_id": 9}})");
  EXPECT_FALSE(tokenizer_for({model()})->is_end(9));
}

TEST_F(TokenizerFiles, VocabAndMergesStandInForTokenizerJson) {
  const auto document = nlohmann::json::parse(fixture("gpt2.json"));
  std::string merges = "#version: 0.2\r\n";
  for (const auto& merge : document["model"]["merges"]) merges += merge.get<std::string>() + "\r\n";
  write("vocab.json", document["model"]["vocab"].dump());
  write("merges.txt", merges);
  const std::string text = "the keys'  1234567 naïve";
  EXPECT_EQ(encoded(text), tokenizer_for({path_of("gpt2.json")})->encode(text, true));
  write("tokenizer_config.json", R"({"tokenizer_class": "CLIPTokenizer"})");
  EXPECT_THAT(refusal_of({model()}), HasSubstr("CLIPTokenizer"));
}

TEST_F(TokenizerFiles, AByteOrderMarkAndCrLfChangeNothing) {
  for (const char* file : {"qwen2.json", "ranks.tiktoken"}) {
    write("tokenizer.model", "\xEF\xBB\xBF\r\n" + replace_every(fixture(file), "\n", "\r\n"));
    EXPECT_EQ(encoded("the keys"), tokenizer_for({path_of(file)})->encode("the keys", true));
  }
}

TEST_F(TokenizerFiles, UnknownPartsAreRefusedByName) {
  const std::vector<std::pair<const char*, const char*>> edits = {
      {R"({"normalizer": {"type": "Precompiled"}})", "normalizer `Precompiled`"},
      {R"({"pre_tokenizer": {"type": "UnicodeScripts"}})", "pre-tokenizer `UnicodeScripts`"},
      {R"({"pre_tokenizer": {"type": "Split", "pattern": {"Regex": "(a"}}})", "(a does not compile"},
      {R"({"pre_tokenizer": {"type": "Split"}})", "pattern"},
      {R"({"post_processor": {"type": "BertProcessing"}})", "post-processor `BertProcessing`"},
      {R"({"decoder": {"type": "CTC"}})", "decoder `CTC`"},
      {R"({"model": {"type": "Unigram", "vocab": [["a", -1.0]]}})", "`Unigram`"},
      {R"({"model": {"dropout": 0.1}})", "dropout"},
      {R"({"model": {"end_of_word_suffix": "</w>"}})", "end_of_word_suffix"},
      {R"({"model": {"merges": ["q zz"]}})", "`zz`"},
      {R"({"model": {"vocab": {"a": 99999999999}}})", "99999999999"},
  };
  for (const auto& [edit, cause] : edits) {
    auto document = nlohmann::json::parse(fixture("gpt2.json"));
    document.merge_patch(nlohmann::json::parse(edit));
    write("tokenizer.json", document.dump());
    EXPECT_THAT(refusal_of({model()}), AllOf(HasSubstr("tokenizer.json"), HasSubstr(cause)));
  }
}

TEST_F(TokenizerFiles, AnUnknownPreTokenizerInGgufIsRefusedByName) {
  write("model.gguf", replace_every(fixture("smollm.gguf"), "smollm", "novel1"));
  EXPECT_THAT(refusal_of({model()}), HasSubstr("pre-tokenizer `novel1`"));
}

TEST_F(TokenizerFiles, ADamagedFileIsNamed) {
  for (const std::string& content :
       {fixture("gpt2.json").substr(0, 3000), fixture("bpe.model").substr(0, 3001),
        fixture("bpe.gguf").substr(0, 3000), fixture("ranks.tiktoken") + "QU", std::string("<html>"),
        std::string(), repeated("{\"a\":", 1000)}) {
    write("tokenizer.model", content);
    EXPECT_THAT(refusal_of({model()}),
                AllOf(HasSubstr(path("tokenizer.model")), HasSubstr("tokenizer_path")));
  }
}

TEST_F(TokenizerFiles, WithNoTokenizerTheErrorSaysWhatToGive) {
  EXPECT_THAT(refusal_of({}), AllOf(HasSubstr("model="), HasSubstr("tokenizer_path=")));
  EXPECT_THAT(refusal_of({"tokenizer_path=assets/tokenizer.llama2"}), HasSubstr("no tokenizer at"));
  EXPECT_THAT(refusal_of({model()}), HasSubstr("has no usable tokenizer"));
  EXPECT_EQ(tokenizer_for({model(), path_of("bpe.model")})->encode("", true), Ids{1});
}

TEST_F(TokenizerFiles, TheModelsOwnTokenizerComesBeforeAConfigFiles) {
  write("assets/tokenizer.small", fixture("bpe.model"));
  write("tokenizer.json", fixture("gpt2.json"));
  write("base.yml", "tokenizer_path: assets/tokenizer.small\nadd_bos: true\n");
  EXPECT_EQ(tokenizer_for({path("base.yml")})->encode("", true), Ids{1});
  EXPECT_EQ(tokenizer_for({path("base.yml"), model()})->encode("", true), Ids{});
  EXPECT_EQ(tokenizer_for({model(), path_of("gpt2.gguf")})->encode("", true), Ids{});
  EXPECT_THAT(refusal_of({model(), path_of("bpe.model")}), HasSubstr("contradicts"));
}

TEST_F(TokenizerFiles, LegacyFalsePutsNoSpaceAfterASpecialToken) {
  SKIP_WITHOUT_SHARED();
  write("tokenizer.model", read_bytes(shared_path("reference/tokenizers/tokenizer.llama2")));
  write("tokenizer_config.json", R"({"legacy": false, "add_bos_token": true, "bos_token": "<s>",
      "added_tokens_decoder": {"32000": {"content": "<|im_end|>", "special": true},
                               "32001": {"content": "<|im_start|>", "special": true}}})");
  EXPECT_EQ(encoded("<|im_start|>user\nHi<|im_end|>\n"), (Ids{1, 32001, 1792, 13, 18567, 32000, 13}));
}

TEST_F(TokenizerFiles, ASettingThatIsNotAppliedIsNamed) {
  write("tokenizer.json", fixture("gpt2.json"));
  write("tokenizer_config.json", R"({"do_lower_case": true, "keep_accents": false, "model_max_length": 9})");
  ::testing::internal::CaptureStderr();
  encoded("");
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              ::testing::EndsWith("transformers': do_lower_case\n"));
}

TEST_F(TokenizerFiles, AGgufThatNamesNoPreTokenizerLoadsWithAWarning) {
  write("model.gguf", replace_every(fixture("gpt2.gguf"), "tokenizer.ggml.pre", "tokenizer.ggml.xyz"));
  ::testing::internal::CaptureStderr();
  EXPECT_EQ(encoded("the keys"), tokenizer_for({path_of("gpt2.gguf")})->encode("the keys", true));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("names no pre-tokenizer"));
}

TEST_F(TokenizerFiles, AGgufsEndTokenIsKnownByItsTextThoughTypedAsNormal) {
  std::string file = fixture("bpe.gguf");
  const std::string five_bytes("\5\0\0\0\0\0\0\0", 8);  // the length before a text
  file.replace(file.find(five_bytes + "\xE2\x96\x81") + 8, 5, "<eos>");
  write("model.gguf", file);
  const auto tokenizer = tokenizer_for({model()});
  const Ids ids = tokenizer->encode("<eos>", false);
  ASSERT_EQ(ids.size(), 1);
  EXPECT_TRUE(tokenizer->is_end(ids[0]));
}

}  // namespace
}  // namespace stridewise::testing
