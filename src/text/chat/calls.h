// Reading and writing whole tool calls in a family's format.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "text/chat/reply_format.h"

namespace stridewise {

struct ToolCall {
  std::string name;
  std::string arguments;  ///< a JSON object
};

/// The bytes that end a name or a key which stands without quotes.
inline constexpr std::string_view kEndsOfName = "<>[({\n";
inline constexpr std::string_view kEndsOfKey = "<>[](){},:=\"'\n";

/// Takes the calls with which the text starts. If one of them does not parse, there are none and the text
/// stays. `offered` is a request's `tools`, or null.
std::vector<ToolCall> take_calls(const ToolFormat& format, const Json& offered, std::string_view& text);

/// What stands around the arguments of a single call.
struct CallFrame {
  std::string before;
  std::string after;
};

CallFrame frame_of_call(const ToolFormat& format, std::string_view name);

/// The calls as a model of the family writes them.
std::string write_calls(const ToolFormat& format, std::span<const ToolCall> calls);

}  // namespace stridewise
