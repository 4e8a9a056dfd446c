// The kernels that multiply integers. This file is compiled once for each instruction set, STRIDEWISE_ISA.
#include "backends/cpu/kernels/attention_prefill.h"
#include "backends/cpu/kernels/matmul_int8.h"
#include "backends/cpu/kernels/peaks.h"
#include "backends/cpu/kernels/quantize.h"

namespace stridewise::cpu::STRIDEWISE_ISA {

void add_integer_kernels(Kernels& kernels);

void add_integer_kernels(Kernels& kernels) {
  kernels.isa = HWY_STR(STRIDEWISE_ISA);
  kernels.int8_instruction = kInt8Instruction;
  kernels.int16_instruction = kInt16Instruction;
  kernels.narrow_sums = kNarrowSums;
  kernels.store_activations = store_activations;
  kernels.multiply_int8 = multiply_int8;
  kernels.store_int16 = store_int16;
  kernels.attend_prefill = attend_prefill;
  kernels.spin_int8 = spin_int8;
}

}  // namespace stridewise::cpu::STRIDEWISE_ISA
