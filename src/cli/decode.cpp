#include "inference/decode.h"

#include <nlohmann/json.hpp>

#include "cli/commands.h"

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

  Json document = {{"prompt_tokens", decoded.prompt_tokens},
                   {"tokens", decoded.tokens},
                   {"text", decoded.text},
                   {"logprobs", decoded.logprobs},
                   {"stop_reason", stop_reason_name(decoded.stop_reason)}};
  document.update(engine_json(decoded.engine));
  output.set_document(std::move(document));
  check_decode_assert(settings.expected, decoded.text);
}

}  // namespace stridewise
