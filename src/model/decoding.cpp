#include "model/decoding.h"

#include <bit>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "base/numbers.h"

namespace stridewise {
namespace {

static_assert(std::endian::native == std::endian::little, "weight files are little-endian");

constexpr int kSuperBlocks = 8;  // that share the 16-bit scales of a K type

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

/// Q4_1, Q5_0, Q5_1: a scale, [a minimum,] [32 fifth bits,] and 16 bytes with value i in the low nibble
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

/// Half a block's codes, as one vector on any processor.
using Codes = uint8_t __attribute__((vector_size(WeightBlock::kSize / 2)));

/// Sets a block's codes to `codes_at(first)` for each of its halves.
template <typename CodesAt>
void set_codes(WeightBlock& block, const CodesAt& codes_at) {
  const std::array<Codes, 2> halves = {codes_at(0), codes_at(WeightBlock::kSize / 2)};
  std::memcpy(block.codes.data(), halves.data(), sizeof halves);
}

/// `count` bits of each byte, from bit `first` on.
Codes bits_of_bytes(const uint8_t* bytes, int first, int count) {
  using Pairs = uint16_t __attribute__((vector_size(sizeof(Codes))));
  return std::bit_cast<Codes>(load_unaligned<Pairs>(bytes) >> first) & static_cast<uint8_t>((1 << count) - 1);
}

/// Q4_K, Q5_K: two 16-bit factors, a 6-bit step and minimum for each of 8 blocks, [fifth bits,] nibbles.
template <int kBits>
void unpack_super_block(const uint8_t* bytes, WeightBlock* blocks) {
  const float scale = load_f16(bytes);
  const float offset = -load_f16(bytes + 2);
  const auto packed = load_unaligned<std::array<uint8_t, 12>>(bytes + 4);
  const uint8_t* nibbles = bytes + (kBits == 5 ? 48 : 16);
#pragma GCC unroll 8
  for (int j = 0; j < kSuperBlocks; ++j) {
    const auto step =
        static_cast<int8_t>(j < 4 ? packed[j] & 63 : (packed[j + 4] & 15) + 16 * (packed[j - 4] >> 6));
    const auto lift =
        static_cast<int8_t>(j < 4 ? packed[j + 4] & 63 : (packed[j + 4] >> 4) + 16 * (packed[j] >> 6));
    WeightBlock& block = blocks[j];
    block.scale = scale;
    block.offset = offset;
    block.steps = {step, step};
    block.lifts = {lift, lift};
    set_codes(block, [&](int i) {
      const Codes low = bits_of_bytes(nibbles + 32 * (j / 2) + i, 4 * (j % 2), 4);
      return kBits == 5 ? low | bits_of_bytes(bytes + 16 + i, j, 1) << 4 : low;
    });
  }
}

/// The two bits of values i to i + 15 of block j, as the K types hold them: 32 bytes serve four blocks.
Codes bit_pairs(const uint8_t* bytes, int j, int i) {
  return bits_of_bytes(bytes + 32 * (j / 4) + i, 2 * (j % 4), 2);
}

/// Q2_K: a byte with a step and a minimum for each 16 values, bit pairs, and a 16-bit factor for each of the
/// two.
void unpack_q2_k(const uint8_t* bytes, WeightBlock* blocks) {
  for (int j = 0; j < kSuperBlocks; ++j) {
    blocks[j] = {load_f16(bytes + 80), -load_f16(bytes + 82)};
    set_codes(blocks[j], [&](int i) { return bit_pairs(bytes + 16, j, i); });
    for (int half = 0; half < 2; ++half) {
      blocks[j].steps[half] = static_cast<int8_t>(bytes[2 * j + half] & 15);
      blocks[j].lifts[half] = static_cast<int8_t>(bytes[2 * j + half] >> 4);
    }
  }
}

/// Q3_K: third bits, bit pairs, a 6-bit step for each 16 values, and one factor.
void unpack_q3_k(const uint8_t* bytes, WeightBlock* blocks) {
  for (int j = 0; j < kSuperBlocks; ++j) {
    WeightBlock& block = blocks[j] = {load_f16(bytes + 108)};
    set_codes(block,
              [&](int i) { return (bit_pairs(bytes + 32, j, i) | bits_of_bytes(bytes + i, j, 1) << 2) - 4; });
    for (const int run : {2 * j, 2 * j + 1}) {
      const int low = (bytes[96 + run % 8] >> (4 * (run / 8))) & 15;
      const int high = (bytes[104 + run % 4] >> (2 * (run / 4))) & 3;
      block.steps[run % 2] = static_cast<int8_t>(low + 16 * high - 32);
    }
  }
}

/// Q6_K: nibbles, upper bit pairs, a signed step for each 16 values, and one factor.
void unpack_q6_k(const uint8_t* bytes, WeightBlock* blocks) {
  const float scale = load_f16(bytes + 208);
#pragma GCC unroll 8
  for (int j = 0; j < kSuperBlocks; ++j) {
    const uint8_t* nibbles = bytes + 64 * (j / 4) + 32 * (j % 2);
    blocks[j] = {.scale = scale, .steps = load_unaligned<std::array<int8_t, 2>>(bytes + 192 + 2 * j)};
    set_codes(blocks[j], [&](int i) {
      return (bits_of_bytes(nibbles + i, 4 * (j % 4 / 2), 4) | bit_pairs(bytes + 128, j, i) << 4) - 32;
    });
  }
}

/// 16 bytes, with value i in the low nibble of byte i and value i + 16 in the high one.
WeightBlock nibble_block(float scale, const uint8_t* bytes) {
  WeightBlock block = {scale};
  set_codes(block, [&](int i) { return bits_of_bytes(bytes, i / 4, 4) - 8; });
  return block;
}

/// IQ4_XS: a factor, the upper and the lower bits of each block's scale, and nibbles.
void unpack_iq4_xs(const uint8_t* bytes, WeightBlock* blocks) {
  for (int j = 0; j < kSuperBlocks; ++j) {
    const int high = (load_unaligned<uint16_t>(bytes + 2) >> (2 * j)) & 3;
    const int low = (bytes[4 + j / 2] >> (4 * (j % 2))) & 15;
    blocks[j] = nibble_block(load_f16(bytes) * static_cast<float>(low + 16 * high - 32), bytes + 8 + 16 * j);
  }
}

/// IQ3_S's codebook: 512 of the 4,096 ways to give four weights a magnitude of three bits each, in rising
/// order. Bit n of this set says whether n is among them.
constexpr std::array<uint64_t, 64> kIq3Members = {
    0x92050AA5082357A7, 0x0422001022892317, 0x09000AA4112249A3, 0x228005104A052208, 0x0100020904128801,
    0x084000A208450014, 0x0200040002000A40, 0x0000110008450015, 0x040250005205AB17, 0x410005020902114B,
    0x040120090411A401, 0x0104000211820992, 0x000011440A001428, 0x0000020005020902, 0x0000005000910000,
    0x010400022002050A, 0x2980052A058A55AB, 0x0000020412248905, 0x12008802810A0092, 0x004001040A140225,
    0x2400000224090082, 0x0100080180040210, 0x0002200000020085, 0x0000010801400220, 0x020802942A04AA04,
    0x44010001000A102A, 0x0000010014010401, 0x0800208A018A1102, 0x0011040002044208, 0x0800401004200502,
    0x0000000200004000, 0x000000002005000A, 0x0100010204910411, 0x0000220821040A84, 0x010480010802210A,
    0x0000000022050A10, 0x0200000180100005, 0x00040000000200A0, 0x0001000010000800, 0x0000020801002100,
    0x1040049100041104, 0x040000000402042A, 0x0000080041080201, 0x0820021000800184, 0x0000004004010012,
    0x00000A0000400400, 0x0000000400000000, 0x0000000000040014, 0x000100000A002A00, 0x0010000000810001,
    0x0104200410000400, 0x0000000100021001, 0x0004000800200000, 0x0001000010000009, 0x0000000100000020,
    0x0000000000000A00, 0x0004100140050091, 0x0000002800100204, 0x0000020001024112, 0x0000080024000004,
    0x0000010000010822, 0x0000000400040000, 0x0000000002000004, 0x0000000000000001};

constexpr auto kIq3Codebook = [] {
  std::array<uint16_t, 512> entries{};
  for (int number = 0, count = 0; number < 4096; ++number) {
    if (((kIq3Members[number / 64] >> (number % 64)) & 1) != 0)
      entries[count++] = static_cast<uint16_t>(number);
  }
  return entries;
}();

/// IQ3_S: a factor, the low bytes and then the ninth bits of 64 entries, signs, and a nibble for each block's
/// scale.
void unpack_iq3_s(const uint8_t* bytes, WeightBlock* blocks) {
  for (int j = 0; j < kSuperBlocks; ++j) {
    const int scale = (bytes[106 + j / 2] >> (4 * (j % 2))) & 15;
    const auto signs = load_unaligned<uint32_t>(bytes + 74 + 4 * j);
    blocks[j] = {load_f16(bytes) * static_cast<float>(1 + 2 * scale)};
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      const int entry = kIq3Codebook[bytes[2 + 8 * j + i / 4] + 256 * ((bytes[66 + j] >> (i / 4)) & 1)];
      blocks[j].codes[i] =
          static_cast<int8_t>(((entry >> (3 * (i % 4))) & 7) + 8 * static_cast<int>((signs >> i) & 1) - 8);
    }
  }
}

void unpack(ElementType type, const uint8_t* bytes, WeightBlock* blocks) {
  switch (type) {
    case ElementType::q8_0:
      *blocks = {load_f16(bytes), 0, load_unaligned<decltype(WeightBlock::codes)>(bytes + 2)};
      break;
    case ElementType::iq4_nl:
    case ElementType::q4_0: *blocks = nibble_block(load_f16(bytes), bytes + 2); break;
    case ElementType::mxfp4: *blocks = nibble_block(mxfp4_scale(*bytes), bytes + 1); break;
    case ElementType::q4_1: unpack_nibbles<4, true>(bytes, *blocks = {}); break;
    case ElementType::q5_0: unpack_nibbles<5, false>(bytes, *blocks = {}); break;
    case ElementType::q5_1: unpack_nibbles<5, true>(bytes, *blocks = {}); break;
    case ElementType::q2_k: unpack_q2_k(bytes, blocks); break;
    case ElementType::q3_k: unpack_q3_k(bytes, blocks); break;
    case ElementType::q4_k: unpack_super_block<4>(bytes, blocks); break;
    case ElementType::q5_k: unpack_super_block<5>(bytes, blocks); break;
    case ElementType::q6_k: unpack_q6_k(bytes, blocks); break;
    case ElementType::iq4_xs: unpack_iq4_xs(bytes, blocks); break;
    case ElementType::iq3_s: unpack_iq3_s(bytes, blocks); break;
    default: throw RunError("{} has no blocks of 32 weights", type_name(type));
  }
}

}  // namespace

float mxfp4_scale(uint8_t exponent) { return std::ldexp(1.0F, exponent - 128); }

void decode_floats(ElementType type, const uint8_t* bytes, int64_t count, float* out) {
  if (type == ElementType::f32) {
    std::memcpy(out, bytes, static_cast<size_t>(count) * sizeof(float));
  } else if (type == ElementType::f16) {
    widen_halves<f16_to_float>(bytes, count, out);
  } else if (type == ElementType::bf16) {
    widen_halves<bf16_to_float>(bytes, count, out);
  } else {
    const Packing packing = packing_of(type);
    const BlockForm form = block_form(type);
    std::array<WeightBlock, kSuperBlocks> blocks;
    for (int64_t done = 0; done < count; done += packing.values, bytes += packing.bytes) {
      unpack(type, bytes, blocks.data());
      for (int j = 0; j < packing.values / WeightBlock::kSize; ++j)
        dequantize(form, blocks[j], out + done + j * WeightBlock::kSize);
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
