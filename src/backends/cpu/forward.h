// The forward pass, for any Architecture. Prefill, decode and a mixed step differ only in their Attention.
#pragma once

#include <span>

#include "backends/cpu/chunk.h"
#include "backends/cpu/step_attention.h"

namespace stridewise::cpu {

/// A prompt goes through a layer in chunks of this many tokens. Their activations stay in L2, unless experts
/// need more tokens to be worth reading.
int chunk_tokens_of(const Architecture& architecture);

ForwardBuffers take_forward_buffers(Arena& arena, const Architecture& architecture, int64_t tokens,
                                    int64_t chunk_tokens);

/// Floats of scratch that each thread needs, attention's kernels aside.
int64_t forward_scratch_floats(const Architecture& architecture);

struct ForwardInput {
  std::span<const int32_t> tokens;
  std::span<const TokenPlace> places;
  int chunk_tokens = 0;
  int wanted = 0;               ///< how many tokens, at the end, need logits; at most a chunk
  std::span<const int> picked;  ///< if not empty, only these of them do, in rising order
};

/// Writes a row of logits for each token that needs one, unless they are null.
void forward(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
             const ForwardInput& input, Attention& attention, FloatRows logits);

/// After a pass with this attention: lets the first `counts` tokens of each of its drafts advance the states.
void accept_in_states(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
                      const StepAttention& attention, std::span<const int> counts);

}  // namespace stridewise::cpu
