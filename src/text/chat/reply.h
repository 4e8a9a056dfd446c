// Telling a reply's reasoning, content and tool calls apart, as it streams.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

/// How a family writes a call: `open`, `{"name": NAME, ARGUMENTS_KEY: {...}}`, `close`.
struct ToolFormat {
  std::string_view sign;  ///< a text that its templates hold
  std::string_view open;
  std::string_view close;
  std::string_view arguments_key;
  bool is_list = false;      ///< the calls after one `open` are a JSON list
  bool may_be_bare = false;  ///< a reply that starts with `{` is a call too
  /// If not empty, a call is the name, this, and the arguments.
  std::string_view after_name;
};

struct ReasoningFormat {
  std::string_view open;
  std::string_view close;
};

struct ReplyFormat {
  const ToolFormat* tools = nullptr;
  const ReasoningFormat* reasoning = nullptr;
  bool starts_in_reasoning = false;  ///< the prompt has opened it

  /// The texts that must reach the parser, though they may be special tokens.
  std::vector<std::string> markers() const;
};

/// Known by the template's source. Calls are looked for only where tools were offered.
ReplyFormat reply_format(std::string_view source, std::string_view prompt, bool with_tools);

struct ToolCall {
  std::string name;
  std::string arguments;  ///< a JSON object
};

struct ReplyParts {
  std::string reasoning;
  std::string content;
  std::vector<ToolCall> calls;
};

class ReplyParser {
 public:
  explicit ReplyParser(const ReplyFormat& format)
      : format_(format), place_(format.starts_in_reasoning ? Place::reasoning : Place::start) {}

  /// The parts that are now sure.
  ReplyParts push(std::string_view chunk);

  /// The rest. Calls come only here, and text that looked like one and does not parse is content.
  ReplyParts finish();

 private:
  enum class Place { start, reasoning, content, calls };

  bool leave_start();
  bool pass_until(std::string_view marker, std::string& out);

  ReplyFormat format_;
  Place place_;
  bool drops_space_ = format_.starts_in_reasoning;
  bool has_content_ = false;
  std::string held_;
};

}  // namespace stridewise
