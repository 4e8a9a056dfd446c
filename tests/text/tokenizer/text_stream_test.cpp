#include <nlohmann/json.hpp>

#include "text/tokenizer/helpers.h"

namespace stridewise::testing {
namespace {

/// Token i is byte i.
class ByteTokenizer final : public Tokenizer {
 public:
  Ids encode(std::string_view text, bool /*add_special*/) const override {
    return {text.begin(), text.end()};
  }
  std::string token_bytes(int32_t token) const override { return {static_cast<char>(token)}; }
  bool is_end(int32_t /*token*/) const override { return false; }
};

TEST(TextStream, ChunksAreValidAndJoinToTheText) {
  for (const char* file :
       {"gpt2.json", "llama2.json", "mistral.json", "gemma.json", "bpe.model", "bpe.gguf"}) {
    const auto tokenizer = tokenizer_at(tokenizer_fixture(file));
    for (const char* text : {"This is 🦙.cpp", "naïve 日本語", "unseen 🧪 ∑"}) {
      TextStream stream(*tokenizer, TextStream::Start::whole_text);
      std::string joined;
      for (const int32_t token : tokenizer->encode(text, false)) {
        const std::string chunk = stream.push(token);
        EXPECT_TRUE(nlohmann::json::accept('"' + chunk + '"')) << file;  // JSON admits only valid UTF-8
        joined += chunk;
      }
      EXPECT_EQ(joined + stream.finish(), text) << file;
    }
  }
}

TEST(TextStream, AContinuationKeepsItsLeadingSpace) {
  const auto tokenizer = tokenizer_at(tokenizer_fixture("llama2.json"));
  TextStream stream(*tokenizer);
  std::string text;
  for (const int32_t token : tokenizer->encode("the keys", false)) text += stream.push(token);
  EXPECT_EQ(text, " the keys");
}

TEST(TextStream, BrokenBytesAreReplacedAsUnicodeRecommends) {
  const ByteTokenizer bytes;
  EXPECT_EQ(decode_text(bytes, Ids{'a', 0xF1, 0x80, 0x80, 0xE1, 0x80, 0xC2, 'b', 0x80, 'c', 0x80, 0xBF, 'd'}),
            "a\uFFFD\uFFFD\uFFFDb\uFFFDc\uFFFD\uFFFDd");
  EXPECT_EQ(decode_text(bytes, Ids{'a', 0xE6, 0x97}), "a\uFFFD");
}

TEST(TextStream, AnIdOutsideTheVocabularyHasNoText) {
  for (const char* file : {"gpt2.json", "bpe.model"}) {
    EXPECT_EQ(decode_text(*tokenizer_at(tokenizer_fixture(file)), Ids{-1, 100000}), "");
  }
}

}  // namespace
}  // namespace stridewise::testing
