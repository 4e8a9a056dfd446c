// The forward pass, for any Architecture. Prefill, decode and a mixed step differ only in their Attention.
#pragma once

#include <span>

#include "backends/cpu/attention.h"
#include "backends/cpu/experts.h"

namespace stridewise::cpu {

/// A prompt goes through a layer in chunks of this many tokens, whose activations stay in L2.
inline constexpr int kChunkTokens = kMostTokensPerTask;

struct ForwardBuffers {
  FloatRows residual;  ///< [all tokens, width]
  FloatRows turns;     ///< [all tokens, head_dim]: RoPE's cosines, then its sines
  // The rest hold one chunk.
  FloatRows queries;
  FloatRows keys;
  FloatRows values;
  FloatRows normed;  ///< the experts' input
  FloatRows branch;  ///< an output that is normed before it is added
  Activations layer_input;
  Activations attended;
  Activations hidden;
  ExpertBuffers experts;
};

ForwardBuffers take_forward_buffers(Arena& arena, const Architecture& architecture, int64_t tokens,
                                    int64_t chunk_tokens);

/// Floats of scratch that each thread needs, attention aside.
int64_t forward_scratch_floats(const Architecture& architecture);

struct ForwardInput {
  std::span<const int32_t> tokens;
  std::span<const int> positions;
  int chunk_tokens = 0;
  int wanted = 0;               ///< how many tokens, at the end, need logits; at most a chunk
  std::span<const int> picked;  ///< if not empty, only these of them do, in rising order
};

/// Writes a row of logits for each token that needs one, unless they are null.
void forward(Runtime& runtime, const Weights& weights, const ForwardBuffers& buffers,
             const ForwardInput& input, Attention& attention, FloatRows logits);

}  // namespace stridewise::cpu
