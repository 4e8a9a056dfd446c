// What the forward pass asks of attention.
#pragma once

#include "backends/cpu/runtime.h"

namespace stridewise::cpu {

/// One token's heads after RoPE. Whoever takes them may change them.
struct TokenHeads {
  float* queries;  ///< null if the token's output is not needed
  float* keys;
  float* values;
};

/// Both calls are about `runtime.layer`. Tokens are numbered as in the forward pass's input.
class Attention {
 public:
  virtual ~Attention() = default;

  /// Keeps a token's keys and values. Called from several threads, for different tokens.
  virtual void take_token(const Runtime& runtime, int token, const TokenHeads& heads) = 0;

  /// Attends for `tokens` tokens from `first` on. Row 0 of `queries` and of `out` is token `first`.
  virtual void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
                      const Activations& out) = 0;
};

inline ScoreRule score_rule(const Architecture& architecture) {
  return {architecture.query_scale, architecture.attention_cap};
}

}  // namespace stridewise::cpu
