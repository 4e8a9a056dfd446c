// Putting a request's tools, calls and reasoning where a template looks for them.
#pragma once

#include <string_view>

#include "text/chat/conversation.h"

namespace stridewise {

/// Whether tools reach the prompt that this template writes.
bool takes_tools(std::string_view source);

/// Leaves a conversation as it is for a template that reads OpenAI's fields.
void fit_to_template(std::string_view source, Conversation& conversation);

}  // namespace stridewise
