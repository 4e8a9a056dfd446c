// Which replies a forced call allows, and that each of them is read back as a call of the schema.
#include "text/grammar/grammar.h"

#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

#include "support/configs.h"
#include "support/files.h"
#include "text/tokenizer/spelling.h"

namespace stridewise::testing {
namespace {

constexpr const char* kQwenXml = "<tool_call><function=";
constexpr const char* kGemma = "<|tool_call>";
constexpr const char* kLfm = "<|tool_call_start|>";

constexpr const char* kParameters = R"({"type": "object", "required": ["city", "days"], "properties": {
    "city": {"type": "string"}, "days": {"type": "integer", "minimum": 1, "maximum": 9},
    "unit": {"anyOf": [{"$ref": "#/$defs/unit"}, {"type": "null"}]}},
    "$defs": {"unit": {"enum": ["c", "7"]}}})";

class ForcedCalls : public ::testing::Test {
 protected:
  static constexpr int kVocab = 259;  // the fixture's three special tokens and its bytes
  static constexpr int32_t kEnd = 2;

  void SetUp() override {
    try {
      compile(std::vector{form_of_schema({{"type", "null"}}, "")});
    } catch (const InputError& error) {
      if (std::getenv("STRIDEWISE_REQUIRE_PLUGINS") == nullptr) GTEST_SKIP() << error.what();
      throw;
    }
  }

  Grammar grammar_for(std::string_view source, const char* parameters) const {
    const Json function = {{"name", "f"}, {"parameters", Json::parse(parameters)}};
    return compile(std::vector{form_of_call(*tool_format(source), function)});
  }

  static std::vector<int32_t> allowed_by(TokenFilter& filter) {
    std::vector<float> logits(kVocab);
    filter.mask(logits);
    std::vector<int32_t> allowed;
    for (int32_t token = 0; token < kVocab; ++token) {
      if (std::isfinite(logits[token])) allowed.push_back(token);
    }
    return allowed;
  }

  bool allows(const Grammar& grammar, std::string_view reply) const {
    const auto filter = grammar();
    for (const char byte : reply) {
      const int32_t token = tokenizer->encode({&byte, 1}, false).at(0);
      if (std::ranges::count(allowed_by(*filter), token) == 0) return false;
      filter->accept(token);
    }
    return std::ranges::count(allowed_by(*filter), kEnd) > 0;
  }

  // Left to chance, a free text would never reach its closing marker, so this writes that at times.
  std::string random_reply(const Grammar& grammar, std::string_view closing, std::mt19937& random) const {
    const auto filter = grammar();
    TextStream stream(*tokenizer);
    std::string reply;
    for (std::string_view planned;;) {
      const std::vector<int32_t> allowed = allowed_by(*filter);
      if (planned.empty() && allowed.size() > 100 && random() % 8 == 0) planned = closing;
      int32_t token = allowed.at(random() % allowed.size());
      if (!planned.empty()) {
        const int32_t wanted = tokenizer->encode(planned.substr(0, 1), false).at(0);
        planned.remove_prefix(1);
        if (std::ranges::count(allowed, wanted) > 0) token = wanted;
      }
      if (token == kEnd) return reply;
      filter->accept(token);
      reply += stream.push(token);
    }
  }

  std::unique_ptr<Tokenizer> tokenizer =
      open_tokenizer(config_of({"tokenizer_path=" + data_path("tokenizers/gpt2.gguf").string()}));
  GrammarCompiler compile = grammar_compiler(*tokenizer, kVocab, {});
};

TEST_F(ForcedCalls, XmlHasBareStringsAndKeepsToTheSchema) {
  const Grammar grammar = grammar_for(kQwenXml, kParameters);
  const std::string reply =
      "<tool_call>\n<function=f>\n<parameter=city>\na <b>\n\"c\" <\n</parameter>\n<parameter=days>\n3\n"
      "</parameter>\n<parameter=unit>\nc\n</parameter>\n</function>\n</tool_call>";
  EXPECT_TRUE(allows(grammar, reply));
  EXPECT_TRUE(allows(grammar, replace_every(reply, "<parameter=unit>\nc\n</parameter>\n", "")));
  EXPECT_FALSE(allows(grammar, replace_every(reply, "<parameter=days>\n3\n</parameter>\n", "")));
  EXPECT_FALSE(allows(grammar, replace_every(reply, "\n3\n", "\n30\n")));
  EXPECT_FALSE(allows(grammar, replace_every(reply, "\nc\n", "\nk\n")));
}

TEST_F(ForcedCalls, GemmaKeepsItsNotationAtEveryDepth) {
  const Grammar grammar = grammar_for(kGemma, R"({"properties": {"name": {"type": "string"},
      "kids": {"type": "array", "items": {"$ref": "#"}}}})");
  EXPECT_TRUE(
      allows(grammar, R"(<|tool_call>call:f{kids:[{},{name:<|"|>"<<|"|>}],name:<|"|><|"|>}<tool_call|>)"));
  EXPECT_FALSE(allows(grammar, R"(<|tool_call>call:f{kids:[{name:1}]}<tool_call|>)"));
  EXPECT_FALSE(allows(grammar, R"(<|tool_call>call:f{,name:<|"|><|"|>}<tool_call|>)"));
}

TEST_F(ForcedCalls, AJsonValueInsideAPythonCallKeepsItsReferencesAndPatterns) {
  const Grammar grammar =
      grammar_for(kLfm, R"({"$defs": {"code": {"type": "string", "pattern": "^[a-c\\]]x$"}},
      "properties": {"codes": {"type": "array", "items": {"$ref": "#/$defs/code"}}, "on": {"type": "boolean"}}})");
  EXPECT_TRUE(allows(grammar, R"(<|tool_call_start|>[f(codes=["ax", "]x"], on=True)]<|tool_call_end|>)"));
  EXPECT_FALSE(allows(grammar, R"(<|tool_call_start|>[f(codes=["dx"])]<|tool_call_end|>)"));
}

TEST_F(ForcedCalls, WhateverAFormatAllowsIsReadAsACallOfTheSchema) {
  std::mt19937 random(1);
  for (const auto& [source, closing] :
       std::vector<std::pair<const char*, const char*>>{{kQwenXml, "\n</parameter>"},
                                                        {"<tool_call><arg_key>", "</arg_value>"},
                                                        {"<tool_call></arg_key><arg_value>", "</arg_value>"},
                                                        {kGemma, "<|\"|>"},
                                                        {kLfm, "\""},
                                                        {"<functions><function_calls>", "\""},
                                                        {"<|channel|><|message|>", "\""},
                                                        {"<｜tool▁sep｜>", "\""},
                                                        {"<｜tool▁sep｜>```json", "\""},
                                                        {"<|tool_call|>", "\""},
                                                        {"<|/tool|>", "\""},
                                                        {"<tool_call>", "\""},
                                                        {"[TOOL_CALLS]", "\""},
                                                        {"[ARGS]", "\""},
                                                        {"ipython", "\""}}) {
    const Grammar grammar = grammar_for(source, kParameters);
    ReplyFormat format = reply_format(source, "", true);
    format.offered = std::make_shared<const Json>(
        Json::array({{{"function", {{"name", "f"}, {"parameters", Json::parse(kParameters)}}}}}));
    for (int round = 0; round < 20; ++round) {
      const std::string reply = random_reply(grammar, closing, random);
      ReplyParser parser(format);
      EXPECT_EQ(parser.push(reply).content, "") << reply;
      const ReplyParts parts = parser.finish();
      ASSERT_EQ(parts.calls.size(), 1) << reply;
      Json arguments = Json::parse(parts.calls[0].arguments);
      EXPECT_TRUE(arguments["city"].is_string()) << reply;
      EXPECT_TRUE(arguments["days"] >= 1 && arguments["days"] <= 9) << reply;
      EXPECT_THAT(arguments["unit"].dump(), ::testing::AnyOf("null", R"("c")", R"("7")")) << reply;
    }
  }
}

TEST_F(ForcedCalls, WhatANotationCannotBeHeldToIsRefused) {
  EXPECT_THAT([&] { grammar_for(kGemma, R"({"minProperties": 1})"); },
              refuses_with("a condition on their keys"));
  EXPECT_THAT([&] { grammar_for(kLfm, R"({"properties": {"a=b": {}}})"); }, refuses_with("the key \"a=b\""));
  EXPECT_THAT([&] { grammar_for(kQwenXml, R"({"$ref": "#"})"); }, refuses_with("a circle"));
  EXPECT_THAT([&] { grammar_for(kQwenXml, R"({"$ref": "#/a"})"); }, refuses_with("leads nowhere"));
  EXPECT_THAT([] { form_of_call(*tool_format(kLfm), {{"name", "f(x)"}}); }, refuses_with("a tool named"));
}

}  // namespace
}  // namespace stridewise::testing
