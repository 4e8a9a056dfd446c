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

void read_reply(std::string_view bytes) {
  for (const char* source : {"<tool_call></think>", "[ARGS]", "ipython"}) {
    ReplyParser parser(reply_format(source, "", true));
    for (size_t at = 0; at < bytes.size(); at += 7) parser.push(bytes.substr(at, 7));
    parser.finish();
  }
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
       {R"(<think>a</think> <tool_call>{"name": "f", "arguments": {}}</tool_call>)",
        "[TOOL_CALLS]f[ARGS]{}"}}};
}

}  // namespace stridewise::testing
