#include <nlohmann/json.hpp>

#include "fuzz/targets/targets.h"
#include "serve/completion.h"
#include "serve/fields.h"
#include "support/configs.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

constexpr const char* kTemplate =
    "{% macro say(m, c='<tool_call>') %}{{ m.role|upper ~ c }}{{ m.content.strip()[::-1] if m.content else "
    "[1, 2.5]|tojson }}{% endmacro %}\n"
    "{%- set ns = namespace(n=0) %}{% for m in messages if m is mapping %}{% set ns.n = ns.n + loop.index "
    "%}{{ say(m) }}{% endfor %}{{ tools }}";

constexpr const char* kChat =
    R"({"messages": [{"role": "user", "content": [{"type": "text", "text": "a</s>"}]},
    {"role": "assistant", "tool_calls": [{"function": {"name": "f", "arguments": "{}"}}]}], "tool_choice": "required",
    "tools": [{"function": {"name": "f", "parameters": {"maxItems": 2}}}], "logprobs": true, "stop": ["a"], "seed": -1})";

void read_request(std::string_view bytes) {
  static const auto tokenizer =
      open_tokenizer(config_of({"tokenizer_path=" + data_path("tokenizers/gpt2.json").string()}));
  static const serve::TextModel model = {
      "model", tokenizer.get(),           100'000, 1000,
      true,    ChatTemplate({kTemplate}), "",      [](std::span<const JsonForm>) { return Grammar(); }};
  const Json request = serve::parse_body(bytes);
  for (const Generation& choice :
       serve::read_completion(request, request.contains("messages"), model).choices)
    require(!choice.prompt.empty() && std::ssize(choice.prompt) + choice.max_tokens <= model.longest,
            "a sequence fits");
}

std::string reply_in_chunks(const ReplyFormat& format, std::string_view bytes, size_t size) {
  ReplyParser parser(format);
  std::string reasoning;
  std::string rest;
  for (size_t at = 0; at < bytes.size() + size; at += size) {
    const ReplyParts parts = at < bytes.size() ? parser.push(bytes.substr(at, size)) : parser.finish();
    reasoning += parts.reasoning;
    rest += parts.content;
    for (const ToolCall& call : parts.calls) rest += call.name + call.arguments;
  }
  return reasoning + '|' + rest;
}

void read_reply(std::string_view bytes) {
  for (const char* source : {"<tool_call></think>", "[ARGS]", "ipython", "<tool_call><function=",
                             "<tool_call><arg_key>", "<|tool_call><|channel>", "<|channel|><|message|>",
                             "<｜tool▁sep｜>", "<|tool_call_start|>", "<|/tool|><think><response>"}) {
    const ReplyFormat format = reply_format(source, "", true);
    require(reply_in_chunks(format, bytes, 7) == reply_in_chunks(format, bytes, bytes.size() + 1),
            "a reply is the same however it is cut");
  }
}

void write_argument_rules(std::string_view bytes) {
  const Json function = {{"name", "f"}, {"parameters", parse_json(bytes, "the parameters")}};
  for (const char* source : {"<tool_call><function=", "<|tool_call>", "<|tool_call_start|>"})
    form_of_call(*tool_format(source), function);
}

}  // namespace

std::vector<FuzzTarget> serving_targets() {
  return {
      {"template",
       [](std::string_view bytes) {
         jinja::parse_template(bytes)(Json::parse(R"({"messages": [{"role": "user", "content": " é"}]})"));
       },
       {kTemplate}},
      {"request",
       read_request,
       {kChat, R"({"prompt": ["a", [1, 2]], "echo": true, "logprobs": 1, "n": 2, "logit_bias": {"1": 2}})"}},
      {"reply",
       read_reply,
       {R"(<think>a</think> <tool_call>{"name": "f", "arguments": {}}</tool_call>)", "[TOOL_CALLS]f[ARGS]{}",
        "<tool_call><function=f><parameter=a>[1]</parameter></function></tool_call>",
        "<tool_call>f<arg_key>a</arg_key><arg_value>b</arg_value></tool_call>",
        R"(<|channel>thought a<channel|><|tool_call>call:f{a:{b:<|"|>c<|"|>}}<tool_call|>)",
        "<|channel|>analysis<|message|>a<|end|><|start|> to=functions.f<|channel|>c<|message|>{}",
        "<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>f<｜tool▁sep｜>{}<｜tool▁call▁end｜>",
        R"(<|tool_call_start|>[f(a='\x41', b=(None,))]<|tool_call_end|>)"}},
      {"parameters",
       write_argument_rules,
       {R"({"properties": {"a": {"anyOf": [{"$ref": "#"}, {"enum": ["b", 1]}]}, "c": {"type": ["array", "string"],
            "items": {"additionalProperties": true}}}, "required": ["a"]})"}}};
}

}  // namespace stridewise::testing
