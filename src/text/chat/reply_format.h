// How each family writes its reasoning and its tool calls.
#pragma once

#include <array>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace stridewise {

/// How a call's arguments are written.
enum class Notation {
  call_object,  ///< inside one JSON object with the name, whose keys may come in any order
  json,         ///< as a JSON object
  python,       ///< key by key, with Python's or JSON's literals
  gemma,        ///< key by key, with bare keys at every depth and strings between two `kGemmaQuote`
  tags,         ///< key by key, with bare strings, so that only the schema tells a value's type
};

inline constexpr std::string_view kGemmaQuote = "<|\"|>";

/// What stands between one `open` and its `close`.
enum class Grouping { one_call, several, bracketed_list };

/// Texts that all of a family's templates hold.
using TemplateSigns = std::array<std::string_view, 2>;

/// The fixed texts of a call, in their order. They are written as they stand, and read with any spacing.
struct ToolFormat {
  TemplateSigns signs;
  Notation notation = Notation::call_object;
  Grouping grouping = Grouping::one_call;

  std::string_view open;
  std::string_view before_name;
  std::string_view after_name;
  std::string_view before_key;
  std::string_view after_key;
  std::string_view after_value;
  std::string_view between_arguments;
  std::string_view after_arguments;
  std::string_view close;

  std::string_view before_id;   ///< of an id that may follow the name
  std::string_view bare_start;  ///< how a call begins if the model leaves `open` out
  bool is_usually_bare = false;
};

struct ReasoningFormat {
  TemplateSigns signs;
  std::string_view open;
  std::string_view close;
  /// Around the content, after reasoning.
  std::string_view answer_open;
  std::string_view answer_close;
  bool may_recur = false;  ///< `open` counts after content too, being a special token
  /// A reply is a row of messages, each with a header that says what it is. `close` ends any of them.
  bool is_harmony = false;
};

namespace harmony {
inline constexpr std::string_view kStart = "<|start|>";
inline constexpr std::string_view kChannel = "<|channel|>";
inline constexpr std::string_view kMessage = "<|message|>";
}  // namespace harmony

struct ReplyFormat {
  const ToolFormat* tools = nullptr;
  const ReasoningFormat* reasoning = nullptr;
  bool starts_in_reasoning = false;     ///< the prompt has opened it
  std::string skips_reasoning;          ///< if so, the text that closes it at once
  std::shared_ptr<const Json> offered;  ///< the request's `tools`, whose schemas give values their types
  bool content_is_json = false;         ///< then a marker in it is part of a string

  /// The texts that must reach the parser, though they may be special tokens.
  std::vector<std::string> markers() const;

  /// What a reply without reasoning has before its content.
  std::string before_content() const;
};

/// Known by the template's source; null if it is none of the known ones.
const ToolFormat* tool_format(std::string_view source);

/// Calls are looked for only where tools were offered.
ReplyFormat reply_format(std::string_view source, std::string_view prompt, bool with_tools);

}  // namespace stridewise
