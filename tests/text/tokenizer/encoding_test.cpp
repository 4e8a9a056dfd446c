// Ids against those of the libraries that define each format.
#include <sentencepiece_processor.h>

#include <iterator>
#include <nlohmann/json.hpp>
#include <sstream>

#include "base/files.h"
#include "base/json.h"
#include "text/tokenizer/helpers.h"
#include "text/tokenizer/named_splitters.h"

namespace stridewise::testing {
namespace {

void expect_recorded_ids(const std::string& file, const Json& texts, const Json& expected) {
  const auto tokenizer = tokenizer_at(tokenizer_fixture(file));
  EXPECT_EQ(tokenizer->encode("", true), expected["special"].get<Ids>()) << file;
  for (size_t i = 0; i < texts.size(); ++i) {
    if (expected["ids"][i].is_null()) continue;
    const auto ids = expected["ids"][i].get<Ids>();
    EXPECT_EQ(tokenizer->encode(texts[i].get<std::string>(), false), ids) << file << ": " << texts[i];
    if (!expected.contains("decoded")) continue;
    EXPECT_EQ(decode_text(*tokenizer, ids), expected["decoded"][i].get<std::string>()) << file;
  }
}

TEST(Encoding, EveryFormatAgreesWithItsOwnLibrary) {
  const Json recorded = read_json(tokenizer_fixture("expected.json"));
  ASSERT_EQ(recorded["cases"].size(), 16);
  for (const Json& expected : recorded["cases"]) {
    for (const Json& file : expected["files"]) expect_recorded_ids(file, recorded["texts"], expected);
  }
}

TEST(Encoding, LongRunsComeBackWhole) {
  for (const char* file :
       {"gpt2.json", "qwen2.gguf", "llama2.json", "bpe.gguf", "bpe.model", "ranks.tiktoken"}) {
    const auto tokenizer = tokenizer_at(tokenizer_fixture(file));
    for (const char* unit : {"a", " ", "\n ", "7", "日", "the keys "}) {
      const std::string text = repeated(unit, 3000);
      EXPECT_TRUE(decode_text(*tokenizer, tokenizer->encode(text, false)) == text) << file << ": " << unit;
    }
  }
}

TEST(Encoding, SentencePieceGivesTheSameIdsForATextThatItTakesInParts) {
  const std::string path = tokenizer_fixture("unigram.model");
  const std::string text = repeated("the keys and  the values, naïve cache\n holds ", 300);
  sentencepiece::SentencePieceProcessor library;
  ASSERT_TRUE(library.Load(path).ok());
  EXPECT_EQ(tokenizer_at(path)->encode(text, false), library.EncodeAsIds(text));
}

TEST(Encoding, TextThatIsNotUtf8IsRefusedWithItsLine) {
  const auto tokenizer = tokenizer_at(tokenizer_fixture("gpt2.json"));
  for (const char* bad : {"\xE9t", "\xC0\x80", "\xED\xA0\x80", "\xF4\x90\x80\x80", "\xE6\x97"}) {
    const auto encode = [&] { return tokenizer->encode(std::string("one\ntwo ") + bad, false); };
    EXPECT_THAT(encode, ::testing::ThrowsMessage<InputError>(::testing::ContainsRegex("not UTF-8.*line 2")));
  }
}

// Words are in the byte alphabet, where a space is Ġ.
std::vector<std::string> words_under(const std::string& name, const std::string& text) {
  std::vector<std::string> words = {text};
  for (const Splitter& splitter : byte_level_pipeline(name, {.pieces = {"a"}}).splitters) {
    for (const std::string& word : std::exchange(words, {}))
      splitter({word}, [&](Word part) { words.emplace_back(part.text); });
  }
  return words;
}

TEST(Encoding, FalconAndDeepSeekCutWordsWhereLlamaCppsTestsDo) {
  using ::testing::ElementsAre;
  EXPECT_THAT(words_under("falcon", "Hello, y'all 3333333"),
              ElementsAre("Hello", ",", "Ġy", "'", "all", "Ġ", "333", "333", "3"));
  EXPECT_THAT(words_under("deepseek-llm", "Hello, y'all 333"),
              ElementsAre("Hello", ",", "Ġy", "'", "all", "Ġ", "3", "3", "3"));
}

void expect_llama_cpp_ids(const std::string& file, const std::string& cases,
                          const fs::path& folder = shared_path("reference/tokenizers")) {
  const auto tokenizer = tokenizer_at(folder / file);
  const std::string texts = read_bytes(folder / (cases + ".inp"));
  std::istringstream lines(read_bytes(folder / (cases + ".out")));
  const std::string separator = "\n__ggml_vocab_test__\n";
  int count = 0;
  size_t start = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const size_t end = texts.find(separator, start);
    const std::string text = texts.substr(start, end - start);
    start = end + separator.size();
    std::istringstream numbers(line);
    const Ids ids{std::istream_iterator<int32_t>(numbers), std::istream_iterator<int32_t>()};
    EXPECT_EQ(tokenizer->encode(text, false), ids) << file << ": " << text;
    EXPECT_EQ(decode_text(*tokenizer, ids), text) << file;
  }
  EXPECT_GT(count, 40);
}

TEST(RealModelTokenizer, Llama2AndLlama3GiveTheirPublishedIds) {
  SKIP_WITHOUT_SHARED();
  expect_llama_cpp_ids("tokenizer.llama2", "ggml-vocab-llama-spm.gguf");
  expect_llama_cpp_ids("ggml-vocab-llama-spm.gguf", "ggml-vocab-llama-spm.gguf");
  expect_llama_cpp_ids("tokenizer_llama3.tiktoken", "ggml-vocab-llama-bpe.gguf");
  EXPECT_EQ(tokenizer_at(shared_path("reference/tokenizers/tokenizer.llama2"))->encode("I love to", true),
            (Ids{1, 306, 5360, 304}));
  EXPECT_EQ(
      tokenizer_at(shared_path("reference/tokenizers/tokenizer_llama3.tiktoken"))->encode("<|eot_id|>", true),
      (Ids{128000, 128009}));
}

TEST(RealModelTokenizer, NewerFamiliesPassLlamaCppsTests) {
  const char* folder = std::getenv("STRIDEWISE_LLAMA_CPP_MODELS");
  if (folder == nullptr) GTEST_SKIP() << "needs STRIDEWISE_LLAMA_CPP_MODELS, llama.cpp's folder models/";
  for (const char* file : {"ggml-vocab-qwen35.gguf", "ggml-vocab-gemma-4.gguf", "ggml-vocab-phi-3.gguf",
                           "ggml-vocab-refact.gguf"})
    expect_llama_cpp_ids(file, file, folder);

  const auto gemma = tokenizer_at(fs::path(folder) / "ggml-vocab-gemma-4.gguf");
  EXPECT_EQ(gemma->encode("<turn|><|tool_response><|channel>", true), (Ids{2, 106, 50, 100}));
  EXPECT_TRUE(gemma->is_end(106) && gemma->is_end(50) && !gemma->is_end(100) && gemma->is_special(100));
  const auto phi = tokenizer_at(fs::path(folder) / "ggml-vocab-phi-3.gguf");
  EXPECT_EQ(phi->encode("<|user|>\nHi<|end|>\n<|assistant|>\n", false), (Ids{32010, 6324, 32007, 32001}));
}

TEST(RealModelTokenizer, SmolLmAndGpt2GiveTheIdsOfTransformers) {
  SKIP_WITHOUT_SHARED();
  for (const char* file : {"reference/SmolLM2-135M-Instruct.json", "reference/gpt2.json"}) {
    const Json reference = read_json(shared_path(file));
    const auto tokenizer = tokenizer_for({"model=" + reference["model"].get<std::string>()});
    ASSERT_FALSE(reference["tokenize"].empty());
    for (const Json& sample : reference["tokenize"]) {
      EXPECT_EQ(tokenizer->encode(sample["text"].get<std::string>(), true), sample["tokens"].get<Ids>())
          << sample;
    }
  }
}

}  // namespace
}  // namespace stridewise::testing
