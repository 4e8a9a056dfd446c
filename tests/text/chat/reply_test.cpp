#include "text/chat/reply.h"

#include <gtest/gtest.h>

#include "text/chat/stop_scanner.h"

namespace stridewise::testing {
namespace {

// "reasoning|content|name arguments|...", which must not depend on how the text is cut.
std::string parts_of(const std::string& source, std::string_view reply, const std::string& prompt = "") {
  std::vector<std::string> results;
  for (const size_t size : {size_t{1}, size_t{5}, reply.size()}) {
    ReplyParser parser(reply_format(source, prompt, true));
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

TEST(Stops, NoPartOfOneIsEverPassedOn) {
  StopScanner stops({"END", "aab"});
  EXPECT_EQ(stops.push("xE"), "x");
  EXPECT_EQ(stops.push("Naa"), "EN");
  EXPECT_EQ(stops.push("abEND"), "a");
  EXPECT_TRUE(stops.has_stopped());
  EXPECT_EQ(stops.finish(), "");
}

TEST(Reply, ACutClosingIsNoContentAndXmlCallsAreNotTakenForJson) {
  EXPECT_EQ(parts_of("<tool_call>", R"(<tool_call>{"name": "f", "arguments": {}}</tool_)"), "||f {}");
  EXPECT_EQ(reply_format("<tool_call><function=", "", true).tools, nullptr);
}

}  // namespace
}  // namespace stridewise::testing
