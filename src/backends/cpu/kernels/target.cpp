// The table of kernels. This file is compiled once for each instruction set, named by STRIDEWISE_ISA.
#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/attention_decode.h"
#include "backends/cpu/kernels/attention_prefill.h"
#include "backends/cpu/kernels/cache_store.h"
#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/matmul_float.h"
#include "backends/cpu/kernels/matmul_int8.h"
#include "backends/cpu/kernels/norm.h"
#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/peaks.h"
#include "backends/cpu/kernels/quantize.h"
#include "backends/cpu/kernels/recurrence.h"
#include "backends/cpu/kernels/rope.h"

namespace stridewise::cpu::STRIDEWISE_ISA {
namespace {

void multiply_panel(const PackedMatrix& matrix, int panel, const Activations& input, int tokens,
                    FloatRows out, bool accumulate) {
  (matrix.format.integer ? multiply_int8 : multiply_float)(matrix, panel, input, tokens, out, accumulate);
}

}  // namespace

extern const Kernels kKernels;
constexpr Kernels kKernels = {
    .isa = HWY_STR(STRIDEWISE_ISA),
    .int8_instruction = kInt8Instruction,
    .int16_instruction = kInt16Instruction,
    .lanes = kLanes,
    .narrow_sums = kNarrowSums,
    .pack_block = pack_block,
    .store_activations = store_activations,
    .multiply_panel = multiply_panel,
    .normalize = normalize,
    .rotate = rotate,
    .activate = activate,
    .clamped_swiglu = clamped_swiglu,
    .add_scaled = add_scaled,
    .scale_and_cap = scale_and_cap,
    .hadamard = hadamard,
    .store_in_cache = store_in_cache,
    .load_from_cache = load_from_cache,
    .store_int16 = store_int16,
    .attend_prefill = attend_prefill,
    .attend_decode = attend_decode,
    .merge_partials = merge_partials,
    .convolve = convolve,
    .set_length = set_length,
    .apply_delta_rule = apply_delta_rule,
    .read_memory = read_memory,
    .spin_float = spin_float,
    .spin_int8 = spin_int8,
};

}  // namespace stridewise::cpu::STRIDEWISE_ISA
