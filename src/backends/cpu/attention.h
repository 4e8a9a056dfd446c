// What the forward pass asks of the sequences' pasts: attention over their keys and values, and their states.
#pragma once

#include "backends/cpu/runtime.h"

namespace stridewise::cpu {

/// One token's heads after RoPE. Whoever takes them may change them.
struct TokenHeads {
  float* queries;  ///< null if the token's output is not needed
  float* keys;     ///< null in a layer that reads another's cache
  float* values;   ///< the same as `keys` in latent attention
};

/// Row 0 is token `first`.
struct Queries {
  int first;
  int tokens;
  FloatRows rows;
  const float* sinks;  ///< by head; null without

  Queries from_row(int row) const { return {first + row, tokens - row, {rows.row(row), rows.stride}, sinks}; }
};

/// Neighbouring tokens of one sequence, which advance its state in a recurrent layer.
struct StateRun {
  int round;  ///< runs of one sequence have rounds in their order
  int first;
  int tokens;
  const float* from;  ///< the state before them; null at the start of a sequence
  float* state;
  /// Set for drafted tokens. They go one at a time, as in steps of their own, and their inputs are kept here,
  /// so that the accepted ones can go again on the sequence's own state.
  FloatRows kept_inputs;
};

/// All calls are about `runtime.layer`. Tokens are numbered as in the forward pass's input.
class Attention {
 public:
  virtual ~Attention() = default;

  /// Keeps a token's keys and values. Called from several threads, for different tokens.
  virtual void take_token(const Runtime& runtime, int token, const TokenHeads& heads) = 0;

  /// Row 0 of `out` is the first of the queries.
  virtual void attend(const Runtime& runtime, const Queries& queries, const Activations& out) = 0;

  /// Writes the runs that a chunk is made of, and returns their end.
  virtual StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const = 0;
};

inline ScoreRule score_rule(const AttentionSpec& attention) { return {attention.query_scale, attention.cap}; }

}  // namespace stridewise::cpu
