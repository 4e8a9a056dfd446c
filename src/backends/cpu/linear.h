// Matrix products over all threads.
#pragma once

#include <initializer_list>
#include <span>

#include "backends/cpu/runtime.h"
#include "backends/cpu/weights.h"

namespace stridewise::cpu {

/// Room for a product's input in both forms.
Activations take_activations(Arena& arena, int64_t tokens, int width);

/// The forms of `room` that these matrices read. Empty matrices are passed over.
Activations input_for(const Runtime& runtime, const Activations& room,
                      std::initializer_list<const Linear*> readers);

/// Sets a token's input from a row of `width` floats, which must have room for padding.
void set_input(const Runtime& runtime, float* row, int width, const Activations& input, int token);

struct Projection {
  const Linear& linear;
  FloatRows out;
  bool accumulate = false;
};

/// Multiplies one input by up to four matrices in one job.
void project(const Runtime& runtime, const Activations& input, int tokens,
             std::initializer_list<Projection> projections);

/// hidden = activation(gate(input)) * up(input), quantized while it is still in L1.
void expand(const Runtime& runtime, const MlpWeights& mlp, const Activations& input, int tokens,
            const Activations& hidden);

/// The scratch floats that one task of `expand` needs.
inline constexpr int kExpandScratchFloats = 2 * kMostTokensPerTask * kMostRotatedBlocks * kPanelRows;

/// A task of `expand` makes as many blocks of `hidden` as share a scale, and counts such runs as its panels.
inline int expand_panels(const MlpWeights& mlp) {
  return mlp.up.matrix.panels / std::max(mlp.down.matrix.format.rotated_blocks(), 1);
}

/// A panel, or two that are neighbours in memory, with a group of tokens.
struct PanelTask {
  int panel;
  int first_token;
  int tokens;
  float* scratch = nullptr;
  int panels = 1;
};

// One task of each of the two.
void project_panel(const Runtime& runtime, const Activations& input, const PanelTask& task,
                   const Projection& projection);
void expand_panel(const Runtime& runtime, const MlpWeights& mlp, const Activations& input,
                  const PanelTask& task, const Activations& hidden);

/// In each row, `width` floats for each head, `stride` apart.
struct HeadRows {
  FloatRows rows;
  int stride;
  int width;
};

/// Multiplies each head by a matrix of its own.
void project_heads(const Runtime& runtime, std::span<const Linear> heads, const HeadRows& in, int tokens,
                   const HeadRows& out);

/// Tokens that one task of that takes at most, and the scratch floats that it needs for them.
inline constexpr int kHeadTokens = 24;
constexpr int64_t head_scratch_floats(int width) {
  return int64_t{kHeadTokens + 1} * (padded(width) + kPanelRows);
}

}  // namespace stridewise::cpu
