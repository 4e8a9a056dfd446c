// All that differs between instruction sets. Each file defines:
//   kInt8Instruction, kNarrowSums
//   kInt16Instruction: empty where 16-bit products are no faster than floats
//   add_pair_products: adds to each lane the two products of its signed 16-bit halves
//   WideDot: exact 32-bit sums of q8 codes times activations
//   NarrowDot: the quickest sums, for q4 and norm-limited q8 codes
// In a Dot, each 32-bit lane holds four weights of one row, and `add` multiplies them by four activations.
// Its empty sum is kZero: kBitsOfRounder, or else 0 and `finish` gives the sum.
#pragma once

#include "backends/cpu/kernels/simd.h"

#if defined(STRIDEWISE_VNNI)
#include "backends/cpu/kernels/isa_vnni.h"
#elif HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
#include "backends/cpu/kernels/isa_byte_pairs.h"
#elif HWY_TARGET == HWY_NEON
#include "backends/cpu/kernels/isa_neon.h"
#else
#include "backends/cpu/kernels/isa_portable.h"
#endif
