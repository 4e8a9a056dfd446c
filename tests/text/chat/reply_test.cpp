#include "text/chat/reply.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "text/chat/stop_scanner.h"

namespace stridewise::testing {
namespace {

// "reasoning|content|name arguments|...", which must not depend on how the text is cut.
std::string parts_in(const ReplyFormat& format, std::string_view reply) {
  std::vector<std::string> results;
  for (const size_t size : {size_t{1}, size_t{5}, reply.size()}) {
    ReplyParser parser(format);
    ReplyParts all;
    for (size_t at = 0; at < reply.size() + size; at += size) {
      const ReplyParts parts = at < reply.size() ? parser.push(reply.substr(at, size)) : parser.finish();
      all = {all.reasoning + parts.reasoning, all.content + parts.content, parts.calls};
    }
    results.push_back(all.reasoning + '|' + all.content);
    for (const ToolCall& call : all.calls) results.back() += '|' + call.name + ' ' + call.arguments;
    EXPECT_EQ(results.back(), results.front());
  }
  return results.front();
}

std::string parts_of(const std::string& source, std::string_view reply, const std::string& prompt = "") {
  return parts_in(reply_format(source, prompt, true), reply);
}

// Where the function `f` is offered, with these properties.
std::string typed_parts_of(const std::string& source, const char* properties, std::string_view reply) {
  ReplyFormat format = reply_format(source, "", true);
  const Json parameters = {{"properties", Json::parse(properties)},
                           {"$defs", {{"text", {{"type", "string"}}}}}};
  format.offered = std::make_shared<const Json>(
      Json::array({{{"function", {{"name", "f"}, {"parameters", parameters}}}}}));
  return parts_in(format, reply);
}

constexpr const char* kQwenXml = "<tool_call><function= <think>";
constexpr const char* kHarmony = "<|channel|><|message|>";

TEST(Reply, QwensReasoningContentAndCallsComeApart) {
  const std::string qwen = "<tool_call> </think>";
  EXPECT_EQ(parts_of(qwen,
                     "<think>\na < b\n</think>\n\nSure.\n<tool_call>\n{\"name\": \"f\", \"arguments\": "
                     "{\"x\": \"}</tool_call>\"}}\n"
                     "</tool_call>\n<tool_call>\n{\"name\": \"g\", \"arguments\": {}}\n</tool_call>"),
            R"(a < b|Sure.|f {"x":"}</tool_call>"}|g {})");
  EXPECT_EQ(parts_of(qwen, "so\n</think>\nyes <think>", "assistant\n<think>\n"), "so|yes <think>");
  EXPECT_EQ(parts_of(qwen, "<th"), "|<th");
}

TEST(Reply, Llama3AndMistralCallsAreFound) {
  EXPECT_EQ(parts_of("ipython", R"({"name": "f", "parameters": {"x": 1}}; {"name": "g", "parameters": {}})"),
            R"(||f {"x":1}|g {})");
  EXPECT_EQ(parts_of("ipython", R"(<|python_tag|>{"name": "f", "parameters": {}})"), "||f {}");
  EXPECT_EQ(parts_of("[TOOL_CALLS]", R"([TOOL_CALLS] [{"name": "f", "arguments": {"x": [1]}}])"),
            R"(||f {"x":[1]})");
  EXPECT_EQ(parts_of("[ARGS] [THINK]",
                     R"([THINK]t[/THINK][TOOL_CALLS]f[ARGS]{}[TOOL_CALLS]g[CALL_ID]1[ARGS]{"x": 1})"),
            R"(t||f {}|g {"x":1})");
}

TEST(Reply, WhatOnlyLooksLikeACallIsContent) {
  EXPECT_EQ(parts_of("ipython", R"({"name": "Ada", "age": 3})"), R"(|{"name": "Ada", "age": 3})");
  EXPECT_EQ(parts_of("<tool_call>", R"(<tool_call>{"name": )"), R"(|<tool_call>{"name": )");
}

TEST(Reply, XmlValuesGetTheirTypesFromTheSchema) {
  const auto read = [](const std::string& schema, const std::string& value) {
    const std::string properties = R"({"x": )" + schema + "}";
    const std::string qwen = typed_parts_of(
        kQwenXml, properties.c_str(),
        "<tool_call>\n<function=f>\n<parameter=x>\n" + value + "\n</parameter>\n</function>\n</tool_call>");
    EXPECT_EQ(qwen, typed_parts_of("<tool_call><arg_key>", properties.c_str(),
                                   "<tool_call>f\n<arg_key>x</arg_key>\n<arg_value>" + value +
                                       "</arg_value>\n</tool_call>"));
    return Json::parse(qwen.substr(qwen.find('{')))["x"].dump();
  };
  EXPECT_EQ(read(R"({"type": "string"})", "12"), R"("12")");
  EXPECT_EQ(read(R"({"type": "string"})", "  \"a\" <b>\n"), R"("  \"a\" <b>\n")");
  EXPECT_EQ(read(R"({"type": "string"})", R"("a")"), R"("\"a\"")");
  EXPECT_EQ(read(R"({"type": "string", "maxLength": 1})", R"("a")"), R"("a")");
  EXPECT_EQ(read(R"({"$ref": "#/$defs/text"})", "true"), R"("true")");
  EXPECT_EQ(read(R"({"enum": ["1", 2]})", "1"), R"("1")");
  EXPECT_EQ(read(R"({"type": "integer"})", "12"), "12");
  EXPECT_EQ(read(R"({"type": "integer"})", "a dozen"), R"("a dozen")");
  EXPECT_EQ(read(R"({"type": "boolean"})", "True"), "true");
  EXPECT_EQ(read(R"({"type": ["string", "null"]})", "None"), "null");
  EXPECT_EQ(read(R"({"anyOf": [{"type": "string"}, {"type": "null"}]})", "[1]"), R"("[1]")");
  EXPECT_EQ(read(R"({"type": "array"})", R"(["</parameter>", {"a": 1.5}])"), R"(["</parameter>",{"a":1.5}])");
  EXPECT_EQ(read("{}", "7"), "7");
}

TEST(Reply, XmlCallsMayLackArgumentsLinesOrTheirOpening) {
  EXPECT_EQ(parts_of(kQwenXml, "t\n</think>\n\nSo:\n<function=f>\n</function>\n</tool_call>", "<think>\n"),
            "t|So:|f {}");
  EXPECT_EQ(
      parts_of(
          "<tool_call></arg_key><arg_value>",
          "<tool_call>f</tool_call><tool_call>g<arg_key>a</arg_key><arg_value>b</arg_value></tool_call>"),
      R"(||f {}|g {"a":"b"})");
  const std::string cut = "So <tool_call>f<arg_key>a</arg_key><arg_value>b</arg_value>";
  EXPECT_EQ(parts_of("<tool_call><arg_key>", cut), "|" + cut);
}

TEST(Reply, Gemma4HasAThoughtChannelAndItsOwnQuotes) {
  const std::string gemma = "<|tool_call> <|channel>";
  EXPECT_EQ(
      parts_of(gemma,
               "<|channel>thought\nhm\n<channel|>"
               R"(<|tool_call>call:f{a:<|"|>"x",\n}<|"|>,b:{c d:[1,true,<|"|><|"|>]},e:None}<tool_call|>)"
               "<|tool_call>call:g{}<tool_call|>"),
      R"(hm||f {"a":"\"x\",\\n}","b":{"c d":[1,true,""]},"e":null}|g {})");
  EXPECT_EQ(parts_of(gemma, "One.<|channel>thought\nhm<channel|>Two.", "<|channel>thought\n<channel|>"),
            "hm|One.\n\nTwo.");
}

TEST(Reply, HarmonyMessagesGoWhereTheirHeadersSay) {
  const std::string thought = "<|channel|>analysis<|message|>hm<|end|><|start|>assistant";
  EXPECT_EQ(parts_of(kHarmony, thought + "<|channel|>final<|message|> a <| b"), "hm| a <| b");
  EXPECT_EQ(parts_of(kHarmony, thought + R"( to=functions.f<|channel|>commentary json<|message|>{"x": 1})"),
            R"(hm||f {"x":1})");
  EXPECT_EQ(parts_of(kHarmony,
                     "<|channel|>commentary<|message|>Wait.<|end|><|start|>assistant"
                     "<|channel|>commentary to=functions.f <|constrain|>json<|message|>{}"),
            "|Wait.|f {}");
  EXPECT_EQ(parts_of(kHarmony, " to=functions.f<|channel|>analysis<|message|>{}"), "||f {}");
  EXPECT_EQ(parts_of(kHarmony, thought + "<|channel|>fin"), "hm|");
  EXPECT_EQ(parts_of(kHarmony, "today"), "|today");
  const std::string endless(600, 'a');
  EXPECT_EQ(parts_of(kHarmony, "<|channel|>" + endless), "|" + endless);
}

TEST(Reply, DeepSeeksTwoFormatsAreRead) {
  EXPECT_EQ(
      parts_of(
          "<｜tool▁sep｜>```json",
          "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>function<｜tool▁sep｜>f\n```json\n{\"x\": \"```\"}\n```"
          "<｜tool▁call▁end｜>\n<｜tool▁call▁begin｜>function<｜tool▁sep｜>g\n```json\n{}\n```"
          "<｜tool▁call▁end｜><｜tool▁calls▁end｜>"),
      R"(||f {"x":"```"}|g {})");
  EXPECT_EQ(parts_of("<｜tool▁sep｜>",
                     "So<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜><"
                     "｜tool▁calls▁end｜>"),
            "|So|f {}");
}

// The values are those that Python's ast.literal_eval gives, but for the apostrophe that it refuses.
TEST(Reply, PythonCallsAreRead) {
  EXPECT_EQ(
      parts_of("<|tool_call_start|>",
               R"(<|tool_call_start|>[f(a='it's', b="\x41\U0001F999\d\'", c=(1, -2.5,), d={'e': None}), )"
               R"(m.g()]<|tool_call_end|>Looking.)"),
      R"(|Looking.|f {"a":"it's","b":"A🦙\\d'","c":[1,-2.5],"d":{"e":null}}|m.g {})");
  EXPECT_EQ(parts_of("<functions><function_calls>",
                     "<function_calls>f(a=true, b='''x\n'y''')\ng(c=False)</function_calls>"),
            R"(||f {"a":true,"b":"x\n'y"}|g {"c":false})");
  for (const std::string call : {"f(1)", "f(a=b)", "f(a=1 + 2)", "f(a='"}) {
    const std::string reply = "<|tool_call_start|>[" + call + "]";
    EXPECT_EQ(parts_of("<|tool_call_start|>", reply), "|" + reply);
  }
}

TEST(Reply, GraniteAndPhiListTheirCalls) {
  const std::string list = R"([{"name": "f", "arguments": {}}])";
  EXPECT_EQ(parts_of("<|tool_call|>", "<|tool_call|>" + list), "||f {}");
  EXPECT_EQ(parts_of("<|/tool|>", "<|tool_call|>" + list + "<|/tool_call|>"), "||f {}");
  EXPECT_EQ(typed_parts_of("<|/tool|>", "{}", list), "||f {}");
  EXPECT_EQ(typed_parts_of("<|/tool|>", "{}", R"([{"name": "Ada"}])"), R"(|[{"name": "Ada"}])");
  EXPECT_EQ(parts_of("<think><response>", "<think>hm</think><response>Yes.</response>"), "hm|Yes.");
}

TEST(Reply, AnEnforcedAnswerGetsPastTheReasoningAndMaySpellMarkers) {
  for (const auto& [source, prompt] : {std::pair{kHarmony, ""}, {kQwenXml, "<think>\n"}, {kQwenXml, ""}}) {
    ReplyFormat format = reply_format(source, prompt, true);
    format.content_is_json = true;
    const std::string json = R"({"a": "b <|end|> <function=f></function>"})";
    EXPECT_EQ(parts_in(format, format.before_content() + json), "|" + json);
  }
}

TEST(Reply, SpecialTokensThatTheParserNeedsAreMarkers) {
  using ::testing::IsSupersetOf;
  EXPECT_THAT(reply_format(kHarmony, "", false).markers(),
              IsSupersetOf({"<|start|>", "<|channel|>", "<|message|>", "<|end|>"}));
  EXPECT_THAT(reply_format("<|tool_call><|channel>", "", true).markers(),
              IsSupersetOf({"<|channel>", "<channel|>", "<|tool_call>", "<tool_call|>", "<|\"|>"}));
}

TEST(Stops, NoPartOfOneIsEverPassedOn) {
  StopScanner stops({"END", "aab"});
  EXPECT_EQ(stops.push("xE"), "x");
  EXPECT_EQ(stops.push("Naa"), "EN");
  EXPECT_EQ(stops.push("abEND"), "a");
  EXPECT_TRUE(stops.has_stopped());
  EXPECT_EQ(stops.finish(), "");
}

TEST(Reply, ACutClosingIsNoContentAndOtherXmlIsNotTakenForJson) {
  EXPECT_EQ(parts_of("<tool_call>", R"(<tool_call>{"name": "f", "arguments": {}}</tool_)"), "||f {}");
  EXPECT_EQ(reply_format("ipython <function=", "", true).tools, nullptr);
}

}  // namespace
}  // namespace stridewise::testing
