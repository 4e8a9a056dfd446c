#include "text/chat/reply_format.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

constexpr ToolFormat glm_calls(TemplateSigns signs, std::string_view after_name, std::string_view after_key,
                               std::string_view after_value) {
  return {.signs = signs,
          .notation = Notation::tags,
          .open = "<tool_call>",
          .after_name = after_name,
          .before_key = "<arg_key>",
          .after_key = after_key,
          .after_value = after_value,
          .close = "</tool_call>"};
}

constexpr ToolFormat deepseek_calls(TemplateSigns signs, std::string_view before_name,
                                    std::string_view after_name, std::string_view after_arguments) {
  return {.signs = signs,
          .notation = Notation::json,
          .grouping = Grouping::several,
          .open = "<｜tool▁calls▁begin｜>",
          .before_name = before_name,
          .after_name = after_name,
          .after_arguments = after_arguments,
          .close = "<｜tool▁calls▁end｜>"};
}

constexpr ToolFormat python_calls(TemplateSigns signs, Grouping grouping, std::string_view open,
                                  std::string_view close) {
  return {.signs = signs,
          .notation = Notation::python,
          .grouping = grouping,
          .open = open,
          .after_name = "(",
          .after_key = "=",
          .between_arguments = ", ",
          .after_arguments = ")",
          .close = close};
}

constexpr ToolFormat lfm_calls(TemplateSigns signs) {
  return python_calls(signs, Grouping::bracketed_list, "<|tool_call_start|>", "<|tool_call_end|>");
}

constexpr ToolFormat listed_objects(std::string_view sign, std::string_view open, std::string_view close = {},
                                    std::string_view bare_start = {}) {
  return {.signs = {sign},
          .grouping = Grouping::bracketed_list,
          .open = open,
          .before_name = R"({"name": ")",
          .after_name = R"(", "arguments": )",
          .after_arguments = "}",
          .close = close,
          .bare_start = bare_start};
}

// The first whose signs a template holds is its format.
constexpr std::array kToolFormats = {
    ToolFormat{.signs = {harmony::kChannel, harmony::kMessage},  // gpt-oss
               .notation = Notation::json,
               .open = "<|channel|>commentary to=functions.",
               .after_name = " <|constrain|>json<|message|>"},
    ToolFormat{.signs = {"<|tool_call>"},  // Gemma 4
               .notation = Notation::gemma,
               .open = "<|tool_call>",
               .before_name = "call:",
               .after_name = "{",
               .after_key = ":",
               .between_arguments = ",",
               .after_arguments = "}",
               .close = "<tool_call|>"},
    ToolFormat{.signs = {"[ARGS]"},  // Mistral, since Small 3.2
               .notation = Notation::json,
               .open = "[TOOL_CALLS]",
               .after_name = "[ARGS]",
               .before_id = "[CALL_ID]"},
    listed_objects("[TOOL_CALLS]", "[TOOL_CALLS]"),
    ToolFormat{.signs = {"<tool_call>", "<function="},  // Qwen3.5, Qwen3-Coder
               .notation = Notation::tags,
               .open = "<tool_call>",
               .before_name = "\n<function=",
               .after_name = ">\n",
               .before_key = "<parameter=",
               .after_key = ">\n",
               .after_value = "\n</parameter>\n",
               .after_arguments = "</function>\n",
               .close = "</tool_call>",
               .bare_start = "<function="},
    ToolFormat{.signs = {"<function="}},  // other XML, which no later row must claim
    glm_calls({"<tool_call>", "</arg_key><arg_value>"}, "", "</arg_key><arg_value>", "</arg_value>"),  // 4.7
    glm_calls({"<tool_call>", "<arg_key>"}, "\n", "</arg_key>\n<arg_value>", "</arg_value>\n"),
    deepseek_calls({"<｜tool▁sep｜>", "```json"}, "<｜tool▁call▁begin｜>function<｜tool▁sep｜>",  // V3, R1
                   "\n```json\n", "\n```<｜tool▁call▁end｜>"),
    deepseek_calls({"<｜tool▁sep｜>"}, "<｜tool▁call▁begin｜>", "<｜tool▁sep｜>", "<｜tool▁call▁end｜>"),
    ToolFormat{.signs = {"<tool_call>"},  // Qwen, Hermes, SmolLM3, Granite 4
               .open = "<tool_call>",
               .before_name = "\n{\"name\": \"",
               .after_name = R"(", "arguments": )",
               .after_arguments = "}\n",
               .close = "</tool_call>"},
    lfm_calls({"<|tool_call_start|>"}),
    lfm_calls({"List of tools: ", "<|im_start|>"}),  // its first templates write no calls
    python_calls({"<function_calls>", "<functions>"}, Grouping::several, "<function_calls>",  // OLMo 3
                 "</function_calls>"),
    listed_objects("<|/tool|>", "<|tool_call|>", "<|/tool_call|>", "[{"),  // Phi-4-mini
    listed_objects("<|tool_call|>", "<|tool_call|>"),                      // Granite 3
    ToolFormat{.signs = {"ipython"},                                       // Llama 3
               .open = "<|python_tag|>",
               .before_name = R"({"name": ")",
               .after_name = R"(", "parameters": )",
               .after_arguments = "}",
               .bare_start = "{",
               .is_usually_bare = true},
};

constexpr std::array kReasoningFormats = {
    ReasoningFormat{.signs = {harmony::kChannel, harmony::kMessage}, .close = "<|end|>", .is_harmony = true},
    ReasoningFormat{.signs = {"<|channel>"},  // Gemma 4
                    .open = "<|channel>thought",
                    .close = "<channel|>",
                    .may_recur = true},
    ReasoningFormat{{"THINK]"}, "[THINK]", "[/THINK]"},
    ReasoningFormat{
        {"<think>", "<response>"}, "<think>", "</think>", "<response>", "</response>"},  // Granite
    ReasoningFormat{{"Here is my thought process:"}, "Here is my thought process:", "Here is my response:"},
    ReasoningFormat{{"<think>"}, "<think>", "</think>"},
    ReasoningFormat{{"</think>"}, "<think>", "</think>"},
};

template <typename Formats>
const typename Formats::value_type* first_with_signs(const Formats& formats, std::string_view source) {
  const auto is_held = [&](std::string_view sign) { return source.find(sign) != std::string::npos; };
  for (const auto& format : formats) {
    if (std::ranges::all_of(format.signs, is_held)) return &format;
  }
  return nullptr;
}

// Special tokens are spelt in angle or square brackets.
void add_bracketed(std::string_view text, std::vector<std::string>& found) {
  for (size_t at = 0; (at = text.find_first_of("<[", at)) != std::string::npos; ++at) {
    const size_t end = text.find(text[at] == '<' ? '>' : ']', at);
    if (end != std::string::npos) found.emplace_back(text.substr(at, end + 1 - at));
  }
}

}  // namespace

std::vector<std::string> ReplyFormat::markers() const {
  std::vector<std::string_view> texts;
  if (tools != nullptr) {
    texts = {tools->open,      tools->before_name, tools->after_name,      tools->before_key,
             tools->after_key, tools->after_value, tools->after_arguments, tools->close,
             tools->before_id};
    if (tools->notation == Notation::gemma) texts.push_back(kGemmaQuote);
  }
  if (reasoning != nullptr) {
    texts.insert(texts.end(),
                 {reasoning->open, reasoning->close, reasoning->answer_open, reasoning->answer_close});
    if (reasoning->is_harmony)
      texts.insert(texts.end(), {harmony::kStart, harmony::kChannel, harmony::kMessage});
  }
  std::vector<std::string> all;
  for (const std::string_view text : texts) add_bracketed(text, all);
  return all;
}

std::string ReplyFormat::before_content() const {
  if (reasoning == nullptr || !reasoning->is_harmony) return skips_reasoning;
  return fmt::format("{}final{}", harmony::kChannel, harmony::kMessage);
}

const ToolFormat* tool_format(std::string_view source) {
  const ToolFormat* format = first_with_signs(kToolFormats, source);
  return format != nullptr && !format->open.empty() ? format : nullptr;
}

ReplyFormat reply_format(std::string_view source, std::string_view prompt, bool with_tools) {
  ReplyFormat format = {.tools = with_tools ? tool_format(source) : nullptr,
                        .reasoning = first_with_signs(kReasoningFormats, source)};
  if (format.reasoning == nullptr || format.reasoning->is_harmony) return format;
  format.starts_in_reasoning = trim(prompt).ends_with(format.reasoning->open);
  if (format.starts_in_reasoning) {
    // The spacing with which the templates write empty reasoning.
    const bool has_lines = prompt.ends_with("<think>\n");
    format.skips_reasoning = has_lines ? "\n</think>\n\n" : format.reasoning->close;
  }
  return format;
}

}  // namespace stridewise
