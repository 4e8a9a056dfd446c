#include "model/element_types.h"

#include <array>
#include <bit>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace stridewise {
namespace {

static_assert(std::endian::native == std::endian::little, "weight files are little-endian");

constexpr int kSuperBlock = 256;  // values that share the 16-bit scales of a K type

struct TypeFacts {
  std::string_view name;
  Packing packing;
};

/// In the order of ElementType.
constexpr std::array<TypeFacts, 11> kTypeFacts = {{{"f32", {1, 4}},
                                                   {"f16", {1, 2}},
                                                   {"bf16", {1, 2}},
                                                   {"q8_0", {32, 34}},
                                                   {"q4_0", {32, 18}},
                                                   {"q4_1", {32, 20}},
                                                   {"q5_0", {32, 22}},
                                                   {"q5_1", {32, 24}},
                                                   {"q4_k", {kSuperBlock, 144}},
                                                   {"q5_k", {kSuperBlock, 176}},
                                                   {"q6_k", {kSuperBlock, 210}}}};

template <typename T>
T load_unaligned(const uint8_t* bytes) {
  T value;
  std::memcpy(&value, bytes, sizeof value);
  return value;
}

float load_f16(const uint8_t* bytes) { return f16_to_float(load_unaligned<uint16_t>(bytes)); }

/// Works in pieces of a fixed size, which compilers turn into vector code.
template <float (*kConvert)(uint16_t)>
void widen_halves(const uint8_t* bytes, int64_t count, float* out) {
  constexpr int kPiece = 32;
  int64_t done = 0;
  for (; done + kPiece <= count; done += kPiece) {
    const auto halves = load_unaligned<std::array<uint16_t, kPiece>>(bytes + 2 * done);
    for (int i = 0; i < kPiece; ++i) out[done + i] = kConvert(halves[i]);
  }
  for (; done < count; ++done) out[done] = kConvert(load_unaligned<uint16_t>(bytes + 2 * done));
}

/// Q4_0, Q4_1, Q5_0, Q5_1: a scale, [a minimum,] [32 fifth bits,] and 16 bytes with value i in the low nibble
/// of byte i and value i + 16 in the high one.
template <int kBits, bool kHasMinimum>
void unpack_nibbles(const uint8_t* bytes, WeightBlock& block) {
  constexpr int kCentre = 1 << (kBits - 1);
  block.scale = load_f16(bytes);
  block.offset = kHasMinimum ? load_f16(bytes + 2) + kCentre * block.scale : 0;
  bytes += kHasMinimum ? 4 : 2;
  const uint32_t fifth = kBits == 5 ? load_unaligned<uint32_t>(bytes) : 0;
  const auto nibbles = load_unaligned<std::array<uint8_t, 16>>(bytes + (kBits == 5 ? 4 : 0));
  for (int i = 0; i < 16; ++i) {
    block.codes[i] = static_cast<int8_t>((nibbles[i] & 15) + 16 * ((fifth >> i) & 1) - kCentre);
    block.codes[i + 16] = static_cast<int8_t>((nibbles[i] >> 4) + 16 * ((fifth >> (i + 16)) & 1) - kCentre);
  }
}

/// Q4_K, Q5_K: two 16-bit factors, a 6-bit scale and minimum for each of 8 blocks, [fifth bits,] nibbles.
template <int kBits>
void unpack_super_block(const uint8_t* bytes, WeightBlock* blocks) {
  constexpr int kCentre = 1 << (kBits - 1);
  const float scale_factor = load_f16(bytes);
  const float minimum_factor = load_f16(bytes + 2);
  const uint8_t* packed = bytes + 4;
  const auto fifth = load_unaligned<std::array<uint8_t, 32>>(bytes + 16);
  const auto nibbles = load_unaligned<std::array<uint8_t, 128>>(bytes + (kBits == 5 ? 48 : 16));
  for (int j = 0; j < 8; ++j) {
    const int scale = j < 4 ? packed[j] & 63 : (packed[j + 4] & 15) + 16 * (packed[j - 4] >> 6);
    const int minimum = j < 4 ? packed[j + 4] & 63 : (packed[j + 4] >> 4) + 16 * (packed[j] >> 6);
    WeightBlock& block = blocks[j];
    block.scale = scale_factor * static_cast<float>(scale);
    block.offset = kCentre * block.scale - minimum_factor * static_cast<float>(minimum);
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      const int low = (nibbles[32 * (j / 2) + i] >> (4 * (j % 2))) & 15;
      const int high = kBits == 5 ? (fifth[i] >> j) & 1 : 0;
      block.codes[i] = static_cast<int8_t>(low + 16 * high - kCentre);
    }
  }
}

void unpack(ElementType type, const uint8_t* bytes, WeightBlock* blocks) {
  switch (type) {
    case ElementType::q8_0:
      *blocks = {load_f16(bytes), 0, load_unaligned<decltype(WeightBlock::codes)>(bytes + 2)};
      break;
    case ElementType::q4_0: unpack_nibbles<4, false>(bytes, *blocks); break;
    case ElementType::q4_1: unpack_nibbles<4, true>(bytes, *blocks); break;
    case ElementType::q5_0: unpack_nibbles<5, false>(bytes, *blocks); break;
    case ElementType::q5_1: unpack_nibbles<5, true>(bytes, *blocks); break;
    case ElementType::q4_k: unpack_super_block<4>(bytes, blocks); break;
    case ElementType::q5_k: unpack_super_block<5>(bytes, blocks); break;
    default: throw RunError("{} has no blocks of 32 weights", type_name(type));
  }
}

/// Q6_K: 128 bytes of nibbles, 64 bytes of upper bit pairs, a signed scale for each 16 values, one factor.
void decode_q6_k(const uint8_t* bytes, float* out) {
  const auto nibbles = load_unaligned<std::array<uint8_t, 128>>(bytes);
  const auto pairs = load_unaligned<std::array<uint8_t, 64>>(bytes + 128);
  const auto scales = load_unaligned<std::array<int8_t, 16>>(bytes + 192);
  const float factor = load_f16(bytes + 208);
  for (int start = 0; start < kSuperBlock; start += 16) {
    const int half = start / 128;
    const int quarter = start % 128 / 32;
    const float scale = factor * static_cast<float>(scales[start / 16]);
    for (int i = 0; i < 16; ++i) {
      const int low = (nibbles[64 * half + start % 64 + i] >> (4 * (quarter / 2))) & 15;
      const int high = (pairs[32 * half + start % 32 + i] >> (2 * quarter)) & 3;
      out[start + i] = scale * static_cast<float>(low + 16 * high - 32);
    }
  }
}

void dequantize_unit(ElementType type, int values, const uint8_t* bytes, WeightBlock* blocks, float* out) {
  unpack(type, bytes, blocks);
  for (int j = 0; j < values / WeightBlock::kSize; ++j, out += WeightBlock::kSize) {
    const WeightBlock block = blocks[j];
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      out[i] = block.scale * static_cast<float>(block.codes[i]) + block.offset;
    }
  }
}

}  // namespace

std::string_view type_name(ElementType type) { return kTypeFacts[static_cast<size_t>(type)].name; }

Packing packing_of(ElementType type) { return kTypeFacts[static_cast<size_t>(type)].packing; }

int64_t stored_bytes(ElementType type, std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = saturating_product({count, size});
  return packing_of(type).bytes_for(count);
}

void decode_floats(ElementType type, const uint8_t* bytes, int64_t count, float* out) {
  if (type == ElementType::f32) {
    std::memcpy(out, bytes, static_cast<size_t>(count) * sizeof(float));
  } else if (type == ElementType::f16) {
    widen_halves<f16_to_float>(bytes, count, out);
  } else if (type == ElementType::bf16) {
    widen_halves<bf16_to_float>(bytes, count, out);
  } else {
    const Packing packing = packing_of(type);
    std::array<WeightBlock, kSuperBlock / WeightBlock::kSize> blocks;
    for (int64_t done = 0; done < count; done += packing.values, bytes += packing.bytes) {
      if (type == ElementType::q6_k) {
        decode_q6_k(bytes, out + done);
      } else {
        dequantize_unit(type, packing.values, bytes, blocks.data(), out + done);
      }
    }
  }
}

void decode_blocks(ElementType type, const uint8_t* bytes, int64_t count, WeightBlock* out) {
  const Packing packing = packing_of(type);
  for (int64_t done = 0; done < count; done += packing.values, bytes += packing.bytes) {
    unpack(type, bytes, out + done / WeightBlock::kSize);
  }
}

}  // namespace stridewise
