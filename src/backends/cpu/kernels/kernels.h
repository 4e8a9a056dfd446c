// The kernels of one instruction set. They assume valid input, allocate nothing and run on one thread.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "backends/cpu/kernels/formats.h"
#include "model/architecture.h"

namespace stridewise::cpu {

inline constexpr int kMostLanes = 16;
inline constexpr int kLargestHeadDim = 1024;

struct PackOptions {
  bool search = true;  ///< try several scales for each row of a block, and keep the one with least error
  float clip = 1;      ///< the share of the largest magnitude that the codes reach
};

struct NormWeights {
  const float* weight = nullptr;
  const float* bias = nullptr;  ///< null for an RMS norm; with one, the input is centred first
};

/// Where the products of one panel go, or of two. The second is the one that follows the first in memory, and
/// has its format.
struct PanelOutputs {
  FloatRows rows;
  bool accumulate = false;
  int panels = 1;
  int64_t second = kPanelRows;  ///< from a token's first 32 outputs to its other 32
};

/// What shapes attention scores.
struct ScoreRule {
  float scale = 1;
  float cap = 0;
};

/// Queries that prefill attention takes at once. They run over tokens and, within one, the group's heads.
inline constexpr int kQueryBlock = 32;

/// Keys that flash attention takes at once in prefill: their scores stay in L1.
inline constexpr int kKeyTile = 128;

/// A prompt's keys and values of one KV head as 16-bit codes, which x86 multiplies twice as fast as floats.
/// `head_dim` must be even.
struct Int16Head {
  int16_t* keys = nullptr;        ///< [position, head_dim]
  int16_t* values = nullptr;      ///< [position / 2, head_dim, position % 2]
  float* key_scales = nullptr;    ///< [position]
  float* value_scales = nullptr;  ///< [position]
};

/// Causal attention of one block of queries over one KV head.
struct PrefillAttention {
  FloatRows queries;       ///< a row per token, at the group's first head
  FloatRows out;           ///< likewise
  int first_position = 0;  ///< of row 0
  int first_query = 0;     ///< token * group + head
  int query_count = 0;
  int group = 1;
  int head_dim = 0;
  const float* keys = nullptr;    ///< [position, head_dim]
  const float* values = nullptr;  ///< [position, head_dim]
  int window = 0;
  int key_tile = kKeyTile;  ///< keys whose scores exist at once
  ScoreRule rule;
  Int16Head codes;  ///< if set, read in place of `keys` and `values`; `key_tile` is then kKeyTile
  const float* sinks = nullptr;  ///< of the group's heads, if they have any
};

constexpr int64_t prefill_scratch_floats(int64_t head_dim, int64_t key_tile) {
  return (2 * head_dim + key_tile) * kQueryBlock;
}

/// The queries of one (slot, KV head) and the cache positions that they see.
struct AttentionLane {
  int slot = 0;
  int head = 0;
  int begin = 0;
  int end = 0;
  const float* queries = nullptr;  ///< [group, head_dim]
  float* partials = nullptr;       ///< [group, head_dim + 2]: unnormalised output, top score (base 2), sum
};

/// What attention must know of the order of keys, or of values.
struct PlaneWalk {
  bool dims_inside = true;  ///< whether the dimension axis lies inside the sequence axis
  int period = 1;           ///< how many pairs lie inside both; 1 if one of the two is innermost
};

/// One-token attention over a span of one cache, for (slot, head) pairs that are neighbours in memory.
struct DecodeAttention {
  const CachePlane* keys = nullptr;
  const CachePlane* values = nullptr;
  PlaneWalk key_walk;
  PlaneWalk value_walk;
  int first_position = 0;
  int positions = 0;
  int group = 1;
  ScoreRule rule;
  int lane_count = 1;
  std::array<AttentionLane, kMostLanes> lanes;
  const uint8_t* next_keys = nullptr;    ///< where this thread will probably read next; may be null
  const uint8_t* next_values = nullptr;  ///< likewise; only where values do not lie as keys do
};

/// The partial results of one head over neighbouring spans.
struct PartialRun {
  const float* first = nullptr;
  int count = 0;
  int64_t stride = 0;
  const float* sink = nullptr;
};

/// Query heads that share one pass over a span, at most.
inline constexpr int kMostHeadsAtOnce = 4;

/// A scratch row has room for whole vectors and whole groups of four positions.
constexpr int64_t decode_row_floats(int64_t length, int64_t lanes) {
  return ((length + 4) * lanes / kMostLanes + 3) * kMostLanes;
}

constexpr int64_t decode_scratch_floats(int64_t head_dim, int64_t positions, int64_t lanes) {
  return kMostHeadsAtOnce * 3 * decode_row_floats(head_dim, lanes) +
         (kMostHeadsAtOnce * 2 + 3) * decode_row_floats(positions, lanes);
}

/// A causal convolution of each channel by itself, in place.
struct Convolution {
  FloatRows rows;
  int tokens = 0;
  int channels = 0;
  int taps = 0;
  int64_t stride = 0;              ///< of the weights and the history
  const float* weights = nullptr;  ///< [taps, channels], the oldest first
  const float* bias = nullptr;
  float* history = nullptr;  ///< [taps - 1, channels]: the inputs before these, and afterwards the latest
  bool with_silu = false;
};

/// The gated delta rule for one head of one sequence. Each of the rows is by token.
struct DeltaRule {
  FloatRows queries;
  FloatRows keys;
  FloatRows values;  ///< replaced by the outputs
  FloatRows strengths;
  FloatRows decays;
  int tokens = 0;
  int key_dim = 0;
  int value_dim = 0;
  float* state = nullptr;  ///< [strip of 32 value channels][key_dim][32]; no strip depends on another
};

/// Tokens that the delta rule takes at once.
inline constexpr int kDeltaChunk = 32;

constexpr int64_t delta_scratch_floats(int64_t key_dim) {
  return kDeltaChunk * (3 * key_dim + 4 * int64_t{kDeltaChunk});
}

struct Kernels {
  std::string_view isa;
  std::string_view int8_instruction;
  std::string_view int16_instruction;  ///< empty where an Int16Head is no faster than floats
  int lanes;                           ///< floats in a vector
  bool narrow_sums;                    ///< whether int8 products need an ActivationLimit

  /// Writes a header and its bodies from floats [column][row]. False if a weight is not finite or is too
  /// large.
  bool (*pack_blocks)(const float* floats, const MatrixFormat& format, const PackOptions& options,
                      uint8_t* out);

  /// Sets `count` blocks of the first `tokens`, from `first_block` on. Blocks that are rotated together come
  /// together.
  void (*store_activations)(FloatRows values, int tokens, int first_block, int count,
                            const Activations& into);

  /// out[token, 0:32] = or += the panel's rows times each token's input. A token's result has the same bits
  /// however many others there are.
  using PanelProduct = void(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                            const PanelOutputs& to);
  PanelProduct* multiply_int8;
  PanelProduct* multiply_float;
  PanelProduct* product_for(const MatrixFormat& format) const {
    return format.integer ? multiply_int8 : multiply_float;
  }

  /// `out` may be `x`.
  void (*normalize)(const float* x, const NormWeights& norm, float epsilon, int count, float* out);
  /// Turns the pairs (i, i + pairs) of each head. `turns` is their cosines, then their sines.
  void (*rotate)(float* x, const float* turns, int pairs, int heads, int head_dim);
  /// x = activation(x), times `factors` unless that is null.
  void (*activate)(Activation activation, float* x, const float* factors, int count);
  /// gates = (up + 1) * gate * sigmoid(alpha * gate), each held within the limit; the gate only from above.
  void (*clamped_swiglu)(float* gates, const float* ups, float limit, float alpha, int count);
  /// x += factor * y
  void (*add_scaled)(float* x, const float* y, float factor, int count);
  /// x = cap(scale * x)
  void (*scale_and_cap)(float* x, const ScoreRule& rule, int count);
  /// An orthonormal Hadamard transform, its own inverse, of runs of the largest power of two that divides
  /// `head_dim`.
  void (*hadamard)(float* x, int heads, int head_dim);

  /// Writes one token's [heads, head_dim] into a cache.
  void (*store_in_cache)(const CachePlane& plane, int slot, int position, const float* row);
  /// Reads that back.
  void (*load_from_cache)(const CachePlane& plane, int slot, int position, float* row);
  void (*store_int16)(const Int16Head& head, int position, int head_dim, const float* key,
                      const float* value);
  void (*attend_prefill)(const PrefillAttention& task, float* scratch);
  void (*attend_decode)(const DecodeAttention& task, float* scratch);
  /// Joins one head's partial results.
  void (*merge_partials)(const PartialRun& run, int head_dim, float* out);

  void (*convolve)(const Convolution& task);
  /// Scales x to this Euclidean length.
  void (*set_length)(float* x, int count, float length);
  void (*apply_delta_rule)(const DeltaRule& task, float* scratch);

  /// Loops that do nothing but read or multiply. Each returns a value that depends on all of its work.
  float (*read_memory)(const uint8_t* data, int64_t bytes, int streams);
  /// These run `rounds` times kPeakChains vector multiply-adds.
  float (*spin_float)(int64_t rounds);
  float (*spin_int8)(int64_t rounds);
};

inline constexpr int kPeakChains = 12;

/// Whether streams of weights ask for each of their cache lines. On AMD's Zen 5 and Intel's Ice Lake that
/// gains up to a fifth; on earlier Zen cores it costs a fifth.
extern const bool kPrefetchEveryLine;

struct BuiltKernels {
  const Kernels* kernels;
  bool runs_here;
};

/// All that were compiled, best first.
const std::vector<BuiltKernels>& built_kernels();

/// The kernels that this processor can run, best first. The last are the portable ones.
const std::vector<const Kernels*>& available_kernels();

}  // namespace stridewise::cpu
