#include "engine/call_checks.h"

namespace stridewise {

void check_slot(int slot, const EngineSettings& settings) {
  if (slot < 0 || slot >= settings.slots)
    throw InputError("there is no slot {}: the engine has {}", slot, settings.slots);
}

void check_token(int32_t token, int vocab) {
  if (token < 0 || token >= vocab)
    throw InputError("token id {} is outside the model's vocabulary of {}", token, vocab);
}

void check_prompt(std::span<const int32_t> tokens, int vocab, const EngineSettings& settings) {
  if (tokens.empty() || std::ssize(tokens) > settings.prefill_capacity) {
    throw InputError("a prompt of {} tokens does not fit: max_prefill_predict_length allows 1 to {}",
                     tokens.size(), settings.prefill_capacity);
  }
  for (const int32_t token : tokens) check_token(token, vocab);
}

void check_prefilled(bool is_prefilled) {
  if (!is_prefilled) throw InputError("cannot insert a prefix that was never prefilled");
}

void check_has_logits(bool has_logits, int slot) {
  if (!has_logits) throw InputError("slot {} has no logits: it has not taken a step", slot);
}

RunError full_slot_error(int slot, const EngineSettings& settings) {
  return RunError("slot {} is full after {} generated tokens; raise max_target_length", slot,
                  settings.ar_capacity);
}

}  // namespace stridewise
