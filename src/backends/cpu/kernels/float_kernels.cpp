// All kernels but those that multiply integers. This file is compiled once for each kind of vector, and
// STRIDEWISE_ISA names the plainest instruction set that has it.
#include "backends/cpu/kernels/activation.h"
#include "backends/cpu/kernels/attention_decode.h"
#include "backends/cpu/kernels/cache_store.h"
#include "backends/cpu/kernels/hadamard.h"
#include "backends/cpu/kernels/matmul_float.h"
#include "backends/cpu/kernels/norm.h"
#include "backends/cpu/kernels/pack.h"
#include "backends/cpu/kernels/peaks.h"
#include "backends/cpu/kernels/recurrence.h"
#include "backends/cpu/kernels/rope.h"

namespace stridewise::cpu::STRIDEWISE_ISA {

extern const Kernels kFloatKernels;
constexpr Kernels kFloatKernels = {
    .lanes = kLanes,
    .pack_blocks = pack_blocks,
    .multiply_float = multiply_float,
    .normalize = normalize,
    .rotate = rotate,
    .activate = activate,
    .clamped_swiglu = clamped_swiglu,
    .add_scaled = add_scaled,
    .scale_and_cap = scale_and_cap,
    .hadamard = hadamard,
    .store_in_cache = store_in_cache,
    .load_from_cache = load_from_cache,
    .attend_decode = attend_decode,
    .merge_partials = merge_partials,
    .convolve = convolve,
    .set_length = set_length,
    .apply_delta_rule = apply_delta_rule,
    .read_memory = read_memory,
    .spin_float = spin_float,
};

}  // namespace stridewise::cpu::STRIDEWISE_ISA
