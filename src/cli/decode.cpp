#include "inference/decode.h"

#include <nlohmann/json.hpp>

#include "base/log.h"
#include "base/text.h"
#include "cli/commands.h"
#include "text/chat/chat_template.h"

namespace stridewise {
namespace {

const char* stop_reason_name(StopReason reason) {
  switch (reason) {
    case StopReason::end_token: return "end_token";
    case StopReason::position_limit: return "position_limit";
    case StopReason::stop_text: return "stop_text";
    case StopReason::length: break;
  }
  return "length";
}

// A chat model often takes a bare question for a finished turn.
void hint_at_chat_template(const Config& config, const Decoded& decoded) {
  const bool is_bare = !config.flag("use_chat_template") && config.text("messages_file").empty();
  if (is_bare && decoded.stop_reason == StopReason::end_token && trim(decoded.text).empty() &&
      !find_template_files(config).source.empty())
    note("the model ended at once; it is a chat model, so try use_chat_template=true");
}

}  // namespace

void run_decode(const Config& config, Output& output) {
  const DecodeSettings settings = decode_settings(config);
  // The line starts with the first token, after the notes that loading prints.
  std::string opening =
      fmt::format("Input `{}` -> `",
                  config.text("messages_file").empty() ? settings.prompt : config.text("messages_file"));
  const Decoded decoded = decode(config, settings, [&](std::string_view chunk) {
    output.print("{}{}", std::exchange(opening, ""), chunk);
    output.require_reader();
  });
  output.print("{}`\n", opening);
  hint_at_chat_template(config, decoded);

  Json document = {{"prompt_tokens", decoded.prompt_tokens},
                   {"tokens", decoded.tokens},
                   {"text", decoded.text},
                   {"logprobs", decoded.logprobs},
                   {"stop_reason", stop_reason_name(decoded.stop_reason)}};
  if (decoded.speculation != DraftMethod::off) {
    note("speculation={}: {}", method_name(decoded.speculation), acceptance_text(decoded.drafts));
    document["speculation"] = {{"method", method_name(decoded.speculation)},
                               {"drafts", decoded.drafts.drafts},
                               {"drafted_tokens", decoded.drafts.drafted},
                               {"accepted_tokens", decoded.drafts.accepted}};
  }
  document.update(engine_json(decoded.engine));
  output.set_document(std::move(document));
  check_decode_assert(settings.expected, decoded.text);
}

}  // namespace stridewise
