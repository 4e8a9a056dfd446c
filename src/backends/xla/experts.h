// Routing tokens to experts, and running only those that were chosen.
#pragma once

#include <functional>
#include <optional>

#include "model/architecture.h"
#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

/// Each is [tokens, chosen].
struct Routes {
  Value experts;
  Value shares;
};

/// From the router's f32 [tokens, experts].
Routes choose_experts(const ExpertSpec& spec, const Value& logits, const std::optional<Value>& choice_bias);

/// Runs one expert, whose number is a scalar, on some rows.
using Expert = std::function<Value(const Value& number, const Value& rows)>;

/// The tokens of each expert are gathered into tiles of one size, and a loop runs as many tiles as there are.
/// Gives f32 [tokens, width].
Value mix_experts(const ExpertSpec& spec, const Value& x, const Routes& routes, const Expert& run);

}  // namespace stridewise::xla
