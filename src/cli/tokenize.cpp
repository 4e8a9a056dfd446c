#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "cli/commands.h"
#include "text/chat/chat_template.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

void run_tokenize(const Config& config, Output& output) {
  const std::string file = config.text("text_file");
  if (!file.empty() && config.demanded("text_file") && config.demanded("prompt")) {
    throw InputError("tokenize needs prompt=TEXT or text_file=FILE, not both");
  }
  const bool from_file = !file.empty() && !config.demanded("prompt");
  const std::string text = from_file ? read_text(expand_home(file)) : config.text("prompt");
  const std::unique_ptr<Tokenizer> tokenizer = open_tokenizer(config);
  const std::optional<ChatPrompt> chat = chat_prompt(config, *tokenizer);
  if (chat && from_file)
    throw InputError("text_file is not wrapped as a chat; give prompt=TEXT or messages_file=FILE");
  const std::vector<int32_t> tokens = chat ? chat->tokens : tokenizer->encode(text, /*add_special=*/true);
  output.print("[{}]\n", fmt::join(tokens, ", "));
  Json document = {{"tokens", tokens}, {"count", tokens.size()}};
  if (chat) document["text"] = chat->text;
  output.set_document(std::move(document));
}

}  // namespace stridewise
