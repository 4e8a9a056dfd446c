// The part of a chat request that a template reads.
#pragma once

#include <nlohmann/json.hpp>

#include "base/json.h"

namespace stridewise {

struct Conversation {
  Json messages = Json::array();  ///< each `content` is a text or null
  Json tools;                     ///< null if there are none
  Json variables = Json::object();
  bool add_generation_prompt = true;
};

/// From `messages`, `tools`, `chat_template_kwargs` and `add_generation_prompt`, in OpenAI's forms.
Conversation read_conversation(const Json& request);

/// One turn by the user.
Conversation conversation_of(std::string_view text);

}  // namespace stridewise
