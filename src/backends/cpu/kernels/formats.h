// How weights, activations and caches lie in memory. The same on every instruction set.
#pragma once

#include <array>
#include <bit>
#include <cstdint>

#include "config/axis_order.h"
#include "engine/settings.h"

namespace stridewise::cpu {

/// A matrix is cut into panels of 32 rows, and a panel into blocks of 32 columns, stored in reading order.
/// Within a block the row varies fastest, so each vector lane is one output and no lanes need summing.
inline constexpr int kPanelRows = 32;
inline constexpr int kBlockColumns = 32;
inline constexpr int kCacheLine = 64;

/// Tokens that one product with a panel takes at most.
inline constexpr int kMostTokensPerTask = 192;

/// Blocks that are rotated together, where a row has an even number. One integer sum then covers both.
inline constexpr int kMostRotatedBlocks = 2;

/// A float block is [column][row]. A quantized one has a header, f16 scales [row] and then any offsets [row],
/// and a body of codes. Those are unsigned, in planes of 32-bit words [word][row] whose bytes are four
/// neighbouring columns. In a plane of b bits, group g of four columns starts at bit g * b of a byte's
/// stream.
///   q8, q4, q4_levels, q5: the code plus half its range. q5 has planes of 4 + 1 bits
///   q4_stepped, q5_stepped: codes from 0 on. Before them come bytes [row] with the steps, then the lifts
///   q6, q3, q2: the codes from the lowest on, in planes of 4 + 2, 2 + 1 and 2 bits. Before them come bytes
///   [half of the block][row] with the steps, and for q2 with the lifts in their high halves.
enum class WeightFormat { f32, f16, bf16, q8, q4, q4_levels, q5, q4_stepped, q5_stepped, q6, q3, q2 };

constexpr bool is_quantized(WeightFormat format) { return format >= WeightFormat::q8; }
constexpr bool has_steps(WeightFormat format) { return format >= WeightFormat::q4_stepped; }

/// The runs of columns in a block that have a step of their own.
constexpr int runs_of(WeightFormat format) { return format >= WeightFormat::q6 ? 2 : 1; }

constexpr int bits_of(WeightFormat format) {
  constexpr std::array<int, 12> kBits = {32, 16, 16, 8, 4, 4, 5, 4, 5, 6, 3, 2};
  return kBits[static_cast<int>(format)];
}

/// The bits of the first plane. Any others are in a second.
constexpr int low_bits_of(WeightFormat format) {
  return static_cast<int>(std::bit_floor<unsigned>(bits_of(format)));
}

/// What is added to a code to store it.
constexpr int code_bias(WeightFormat format) {
  const bool has_lifts = format == WeightFormat::q2 || (has_steps(format) && runs_of(format) == 1);
  return has_lifts ? 0 : 1 << (bits_of(format) - 1);
}

inline constexpr int kScaleBytes = kPanelRows * 2;

struct MatrixFormat {
  WeightFormat type = WeightFormat::f32;
  bool has_offsets = false;   ///< weight = scale * code + offset
  bool norm_limited = false;  ///< q8 codes obey kLargestHalfNorm
  bool integer = false;       ///< multiplies 8-bit activations, not floats. All formats after q4 do
  /// The weights of a row that share a scale are Hadamard-transformed, and so are their 8-bit inputs, which
  /// then share a scale too. Products stay the same, but an outlier among the activations no longer sets the
  /// step for its neighbours: a fifth of the error.
  bool rotated = false;
  int bodies = 1;                  ///< that follow one header. Above 1 only if `integer`
  const int8_t* levels = nullptr;  ///< what the 16 codes of q4_levels stand for

  constexpr int rotated_blocks() const { return rotated ? bodies : 0; }
  constexpr int header_bytes() const { return is_quantized(type) ? (has_offsets ? 2 : 1) * kScaleBytes : 0; }
  constexpr int step_bytes() const { return has_steps(type) ? 2 * kPanelRows : 0; }
  constexpr int body_bytes() const { return step_bytes() + kPanelRows * kBlockColumns * bits_of(type) / 8; }
  /// With its share of a header.
  constexpr int block_bytes() const { return header_bytes() / bodies + body_bytes(); }

  // Where a block's two parts lie in its panel.
  constexpr int64_t header_at(int64_t block) const { return block / bodies * bodies * block_bytes(); }
  constexpr int64_t body_at(int64_t block) const {
    return header_at(block) + header_bytes() + block % bodies * body_bytes();
  }
  bool operator==(const MatrixFormat&) const = default;
};

/// Rows and columns are padded with zeros to whole panels and blocks.
struct PackedMatrix {
  MatrixFormat format;
  uint8_t* data = nullptr;
  int panels = 0;
  int blocks = 0;   ///< in a panel
  int64_t gap = 0;  ///< bytes between panels, where those of another matrix lie

  int64_t panel_bytes() const { return int64_t{blocks} * format.block_bytes(); }
  uint8_t* panel(int index) const { return data + index * (panel_bytes() + gap); }
};

/// AVX2 multiplies bytes into 16-bit sums, so there activations are scaled down until none can overflow.
enum class ActivationLimit {
  none,   ///< codes reach 127
  pairs,  ///< also |a[2j] + a[2j+1]| <= 128: times weights of up to 255, a pair fits 16 bits
  norms,  ///< also kLargestHalfNorm: against norm-limited weights, a whole block fits
};

/// A 16-bit lane sums half a block: columns 4k and 4k+1, or 4k+2 and 4k+3. If either side's 16 codes have a
/// Euclidean norm of at most 181, Cauchy-Schwarz bounds the sum by 32,761. Rounding adds at most 2 to a norm.
inline constexpr float kLargestHalfNorm = 178.99F;

/// 32 activations of one token. Stored weights are unsigned, so each sum starts at what cancels their bias.
/// The starts are in the form of the instruction set's sums.
struct ActivationBlock {
  std::array<int8_t, kBlockColumns> codes;
  float scale;
  float code_sum;
  int32_t q8_start;                 ///< -128 times the sum of the codes, up to the end of the integer sum
  int32_t narrow_q8_start;          ///< the same for narrow sums
  int32_t narrow_q4_start;          ///< likewise for -8
  std::array<int16_t, 2> run_sums;  ///< of the first 16 codes, and of the rest
};

/// The input of a matrix product, in whichever forms its matrices need; the other is null.
struct Activations {
  float* floats = nullptr;               ///< [tokens, blocks * 32]
  ActivationBlock* quantized = nullptr;  ///< [tokens, blocks]
  int blocks = 0;
  ActivationLimit limit = ActivationLimit::none;
  int rotated_blocks = 0;  ///< as in the matrices that read the quantized form

  Activations from_token(int64_t token) const {
    return {floats != nullptr ? floats + token * blocks * kBlockColumns : nullptr,
            quantized != nullptr ? quantized + token * blocks : nullptr, blocks, limit, rotated_blocks};
  }
};

/// Rows of floats at a fixed distance.
struct FloatRows {
  float* data = nullptr;
  int64_t stride = 0;

  float* row(int64_t index) const { return data + index * stride; }
  FloatRows from_row(int64_t index) const { return {row(index), stride}; }
  FloatRows from_column(int64_t column) const { return {data + column, stride}; }
};

/// Bytes of a cache element. An int4 byte holds dimensions d (low half) and d + head_dim / 2.
constexpr int element_bytes(CacheType type) {
  return type == CacheType::f32 ? 4 : is_quantized(type) ? 1 : 2;
}

/// One layer's keys or values: (slot, position, head, dimension) in any order.
struct CachePlane {
  CacheType type = CacheType::f32;
  uint8_t* data = nullptr;
  uint16_t* scales = nullptr;  ///< bf16; null unless quantized
  int heads = 0;
  int head_dim = 0;
  std::array<int64_t, 4> strides{};        ///< in elements, by logical axis
  std::array<int64_t, 4> scale_strides{};  ///< the head's is 0 where heads share a scale

  int parts() const { return type == CacheType::int4 ? 2 : 1; }
  int stored_dims() const { return head_dim / parts(); }

  uint8_t* at(int64_t slot, int64_t position, int64_t head) const {
    return data + element_bytes(type) * (slot * strides[kBatchAxis] + position * strides[kSequenceAxis] +
                                         head * strides[kHeadAxis]);
  }
  uint16_t* scale_at(int64_t slot, int64_t position, int64_t head) const {
    return scales + slot * scale_strides[kBatchAxis] + position * scale_strides[kSequenceAxis] +
           head * scale_strides[kHeadAxis];
  }
};

/// A cached value is its stored scale times its level over this, as in MaxText. An int8 code is its own
/// level.
inline constexpr float kLargestLevel = 127.5F;

/// The levels of int4 codes: Lloyd and Max's for a normal distribution, which a rotated head has. They err a
/// sixth less than even steps do.
alignas(16) inline constexpr std::array<int8_t, 16> kInt4Levels = {-127, -96, -75, -58, -44, -31, -18, -6,
                                                                   6,    18,  31,  44,  58,  75,  96,  127};

}  // namespace stridewise::cpu
