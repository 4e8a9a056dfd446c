// What the parts of a layer share: the buffers, and the tokens that are on their way through it.
#pragma once

#include <span>

#include "backends/cpu/attention.h"
#include "backends/cpu/experts.h"
#include "backends/cpu/linear.h"

namespace stridewise::cpu {

struct ForwardBuffers {
  FloatRows residual;     ///< [all tokens, width]
  FloatRows turns;        ///< [all tokens, ...]: for each rope its cosines, then its sines
  FloatRows side_inputs;  ///< [all tokens, layers * side_width]
  // The rest hold one chunk. A recurrent mixer has its input in `queries`, and its two numbers for each head
  // in `keys` and `values`.
  FloatRows queries;
  FloatRows keys;
  FloatRows values;
  FloatRows gates;
  FloatRows outputs;  ///< of attention, where more is done with them
  FloatRows branch;   ///< an output that is normed or scaled before it is added
  FloatRows twig;     ///< likewise, within such a branch
  Activations layer_input;
  Activations attended;
  Activations hidden;
  ExpertBuffers experts;
  StateRun* state_runs = nullptr;
};

/// Where a rope's turns start in a token's row.
inline int turns_offset(const Architecture& architecture, int rope) {
  int offset = 0;
  for (int earlier = 0; earlier < rope; ++earlier) offset += 2 * architecture.ropes[earlier].pairs();
  return offset;
}

struct TokenPlace {
  int position = 0;
  bool is_long = false;  ///< its sequence takes RoPE's long frequencies
};

/// Neighbouring tokens on their way through one layer.
struct Chunk {
  const Runtime& runtime;
  const ForwardBuffers& buffers;
  const LayerWeights& weights;
  const TokenPlace* places;  ///< of all tokens
  int first;
  int tokens;

  FloatRows residual() const { return buffers.residual.from_row(first); }
  Chunk from_token(int token) const {
    return {runtime, buffers, weights, places, first + token, tokens - token};
  }
};

/// Rows of `width` floats in the forms that `readers` need, normed unless the norm is empty.
Activations input_from(const Chunk& chunk, FloatRows rows, int width, const NormWeights& norm, float epsilon,
                       const Activations& room, std::initializer_list<const Linear*> readers);

/// The same for the residual.
Activations normed_input(const Chunk& chunk, Role norm, std::initializer_list<const Linear*> readers);

/// out += factor * rows, which are normed first unless the norm is empty.
void add_normed(const Chunk& chunk, FloatRows rows, Role norm, float factor, FloatRows out);

/// Lets `add_to(rows)` add a branch's output to the residual, through its norm if it has one.
template <typename AddTo>
void add_branch(const Chunk& chunk, Role post_norm, const AddTo& add_to) {
  const float scale = chunk.runtime.architecture.branch_scale;
  if (chunk.weights.vector(post_norm).weight == nullptr && scale == 1) return add_to(chunk.residual());
  const FloatRows branch = chunk.buffers.branch;
  std::fill_n(branch.data, chunk.tokens * branch.stride, 0.0F);
  add_to(branch);
  add_normed(chunk, branch, post_norm, scale, chunk.residual());
}

// Each mixer gives the input of its last projection. The first `skipped` tokens only leave their keys and
// values or advance their state, and have no row in that.
Activations mix_by_attention(const Chunk& chunk, int skipped, Attention& attention);
Activations mix_by_latent_attention(const Chunk& chunk, int skipped, Attention& attention);
Activations mix_by_recurrence(const Chunk& chunk, int skipped, const Attention& attention);

/// Advances states by the inputs that drafted tokens have left.
void replay_states(const Chunk& chunk, std::span<const StateRun> runs);

/// The MLP and the experts, and then the side input's branch.
void feed_forward(const Chunk& chunk);

}  // namespace stridewise::cpu
