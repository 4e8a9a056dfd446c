#include "text/jinja/template.h"

#include <nlohmann/json.hpp>

#include "support/configs.h"
#include "support/files.h"
#include "text/chat/chat_template.h"

namespace stridewise::testing {
namespace {

std::string rendered(const std::string& source, const Json& variables = Json::object()) {
  return jinja::parse_template(source)(variables);
}

TEST(Jinja, RendersAndRefusesAsTransformersDoes) {
  const Json expected = read_json(data_path("templates/expected.json"));
  for (const Json& example : expected["cases"]) {
    if (example["text"].is_null()) {
      EXPECT_THROW(rendered(example["template"], expected["variables"]), InputError) << example["template"];
    } else {
      EXPECT_EQ(rendered(example["template"], expected["variables"]), example["text"].get<std::string>())
          << example["template"];
    }
  }
}

TEST(Jinja, AnErrorNamesItsLine) {
  EXPECT_THAT([] { rendered("a\n{% if 1 %}\n{{ x.y }}{% endif %}"); },
              refuses_with("line 3: 'x' is undefined"));
}

TEST(Jinja, NoTemplateTakesUnboundedTimeMemoryOrStack) {
  const auto growing = [](const std::string& start, const std::string& next) {
    return "{% set n = namespace(x=" + start + ") %}{% for i in range(999) %}{% set n.x = " + next +
           " %}{% endfor %}";
  };
  for (const std::string& source :
       {std::string("{% set s = 'a' * 9999999 %}{% for i in range(99999) %}{% set t = s ~ i %}{% endfor %}"),
        std::string("{{ 'a' * 99999999999 }}"),
        std::string("{% macro f() %}{{ f() }}{% endmacro %}{{ f() }}"),
        "{{ " + std::string(5000, '(') + " }}", "{{ " + std::string(5000, '-') + "1 }}",
        growing("'a'", "n.x + n.x"), growing("[]", "[n.x]"), growing("[]", "[n.x, n.x]")})
    EXPECT_THAT([&] { rendered(source); }, refuses_with("the limit")) << source.substr(0, 80);
}

class ChatPrompts : public ::testing::Test {
 protected:
  ChatPrompt prompt_for(const std::string& source, const std::string& request) const {
    return ChatTemplate({source}).render(read_conversation(Json::parse(request)), *tokenizer);
  }

  std::unique_ptr<Tokenizer> tokenizer =
      open_tokenizer(config_of({"tokenizer_path=" + data_path("tokenizers/gpt2.json").string()}));
};

TEST_F(ChatPrompts, OnlyTheTemplateAndTheSystemCanWriteASpecialToken) {
  const ChatPrompt prompt = prompt_for(
      "{% for m in messages %}{{ m.content|trim }}</s>{% endfor %}",
      R"({"messages": [{"role": "system", "content": "</s>"}, {"role": "user", "content": [{"type": "text", "text": "a</s>"}]},
                       {"role": "tool", "content": "</s></s>"}]})");
  EXPECT_EQ(prompt.text, "</s></s>a</s></s></s></s></s>");
  EXPECT_EQ(std::ranges::count(prompt.tokens, tokenizer->encode("</s>", false).at(0)), 4);
  EXPECT_EQ(decode_text(*tokenizer, prompt.tokens), prompt.text);
}

TEST_F(ChatPrompts, ACallAsOpenAiSendsItSuitsEitherKindOfTemplate) {
  const std::string request = R"({"messages": [{"role": "assistant", "content": null,
      "tool_calls": [{"function": {"name": "f", "arguments": "{\"a\":1}"}}]}]})";
  const std::string arguments = "messages[0].tool_calls[0].function.arguments";
  EXPECT_EQ(prompt_for("{{ messages[0].content + " + arguments + "|tojson }}", request).text, R"({"a": 1})");
  EXPECT_EQ(prompt_for("{{ '' + " + arguments + " }}", request).text, R"({"a":1})");
}

TEST_F(ChatPrompts, ATemplateThatWritesNoCallsGetsThemInTheContent) {
  const std::string request = R"({"messages": [{"role": "assistant", "tool_calls": [
      {"function": {"name": "f", "arguments": "{\"a\":true,\"b\":\"c\"}"}}, {"function": {"name": "g"}}]}]})";
  EXPECT_EQ(prompt_for("{# <|tool_call_start|> #}{{ messages[0].content }}", request).text,
            R"(<|tool_call_start|>[f(a=True, b="c"), g()]<|tool_call_end|>)");
  EXPECT_EQ(
      prompt_for("{# <|tool_call|> #}{{ messages[0].content }}", request).text,
      R"(<|tool_call|>[{"name": "f", "arguments": {"a":true,"b":"c"}}, {"name": "g", "arguments": {}}])");
}

TEST_F(ChatPrompts, GlmsTemplateIsGivenNoNullToPrint) {
  EXPECT_EQ(prompt_for("<arg_key>{{ messages[0].content }}", R"({"messages": [{"role": "assistant"}]})").text,
            "<arg_key>");
}

TEST_F(ChatPrompts, ToolsAndReasoningGoWhereATemplateLooksForThem) {
  const std::string request =
      R"({"messages": [{"role": "assistant", "content": "", "reasoning_content": "hm"}],
      "tools": [{"function": {"name": "f"}}]})";
  const auto text_of = [&](const std::string& each) {
    return prompt_for("{% for message in messages %}" + each + "{% endfor %}", request).text;
  };
  EXPECT_EQ(text_of("{{ message.thinking }}"), "hm");
  EXPECT_EQ(text_of("{{ xml_tools[0].function.name }}"), "f");
  EXPECT_EQ(text_of("{{ message.role }}{{ message['tools'] }}"), R"(system[{"name":"f"}]assistant)");
  EXPECT_THAT(text_of("{# <｜tool▁sep｜> #}{{ message.content }}"), ::testing::HasSubstr("### f\n"));
}

TEST(TemplateFiles, AFileOfItsOwnComesBeforeTheSettingsAndAnArgumentBeforeBoth) {
  const ScratchFolder folder;
  const std::string model = "model=" + folder.path().string();
  folder.write("config.json", "{}");
  folder.write("tokenizer_config.json", R"({"eos_token": {"content": "E"}, "chat_template":
      [{"name": "tool_use", "template": "t"}, {"name": "default", "template": "d"}]})");
  const TemplateFiles listed = find_template_files(config_of({model}));
  EXPECT_EQ(listed.source + listed.tool_source + listed.named_tokens["eos_token"].get<std::string>(), "dtE");
  folder.write("chat_template.jinja", "j");
  EXPECT_EQ(find_template_files(config_of({model})).source, "j");
  EXPECT_EQ(find_template_files(config_of({model, "chat_template_file=" + folder.write("own", "o").string()}))
                .source,
            "o");
}

}  // namespace
}  // namespace stridewise::testing
