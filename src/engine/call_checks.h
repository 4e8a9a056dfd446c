// What every engine checks of its caller's arguments, in the same words.
#pragma once

#include <cstdint>
#include <span>

#include "base/error.h"
#include "engine/engine.h"

namespace stridewise {

void check_slot(int slot, const EngineSettings& settings);
void check_token(int32_t token, int vocab);
void check_prompt(std::span<const int32_t> tokens, int vocab, const EngineSettings& settings);
void check_prefilled(bool is_prefilled);
void check_has_logits(bool has_logits, int slot);

/// The error for a step of a slot whose AR cache is full.
RunError full_slot_error(int slot, const EngineSettings& settings);

/// A prefix as the engine's own type, which names its `maker`.
template <typename Own, typename Given>
Own& own_prefix(Given& given, const Engine& engine) {
  auto* prefix = dynamic_cast<Own*>(&given);
  if (prefix == nullptr || prefix->maker != &engine)
    throw InputError("this prefix was made by another engine");
  return *prefix;
}

}  // namespace stridewise
