// A model's way of writing a conversation as one prompt.
#pragma once

#include <optional>

#include "config/config.h"
#include "text/chat/conversation.h"
#include "text/jinja/template.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

struct TemplateFiles {
  std::string source;                  ///< empty if the model has none
  std::string tool_source;             ///< for a conversation with tools, if that has one of its own
  Json named_tokens = Json::object();  ///< `bos_token` and its like, as texts
};

/// Those of the model, else of `tokenizer_path`. `chat_template_file` replaces both sources.
TemplateFiles find_template_files(const Config& config);

struct ChatPrompt {
  std::string text;
  std::vector<int32_t> tokens;
};

class ChatTemplate {
 public:
  /// Throws InputError if there is no source, or it does not parse.
  explicit ChatTemplate(TemplateFiles files);

  const std::string& source(bool with_tools) const {
    return with_tools && !files_.tool_source.empty() ? files_.tool_source : files_.source;
  }

  /// A special token's spelling in a message of the user or of a tool stays text.
  ChatPrompt render(const Conversation& conversation, const Tokenizer& tokenizer) const;

 private:
  TemplateFiles files_;
  jinja::Template plain_;
  jinja::Template with_tools_;
};

/// The prompt that `messages_file` or `use_chat_template` asks for; nothing if neither does.
std::optional<ChatPrompt> chat_prompt(const Config& config, const Tokenizer& tokenizer);

}  // namespace stridewise
