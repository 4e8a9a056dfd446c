#include "backends/cpu/cache_basis.h"

namespace stridewise::cpu {

void keys_and_values_to_basis(const Runtime& runtime, const CacheBasis& basis, const TokenHeads& heads) {
  const Architecture& architecture = runtime.architecture;
  if (basis.turns_keys) {
    const int width = architecture.kv_width();
    const size_t first = size_t{1} * runtime.layer * width;
    for (int i = 0; i < width; ++i)
      heads.keys[i] = (heads.keys[i] - basis.key_centres[first + i]) / basis.key_spreads[first + i];
    runtime.kernels.hadamard(heads.keys, architecture.kv_heads, architecture.head_dim);
  }
  if (basis.turns_values)
    runtime.kernels.hadamard(heads.values, architecture.kv_heads, architecture.head_dim);
}

void queries_to_basis(const Runtime& runtime, const CacheBasis& basis, float* queries) {
  if (!basis.turns_keys) return;
  const Architecture& architecture = runtime.architecture;
  const int dims = architecture.head_dim;
  for (int head = 0; head < architecture.query_heads; ++head) {
    const float* spreads = &basis.key_spreads[size_t{1} * runtime.layer * architecture.kv_width() +
                                              head / architecture.group_size() * dims];
    for (int d = 0; d < dims; ++d) queries[head * dims + d] *= spreads[d];
  }
  runtime.kernels.hadamard(queries, architecture.query_heads, dims);
}

void output_from_basis(const Runtime& runtime, const CacheBasis& basis, float* output) {
  if (basis.turns_values)
    runtime.kernels.hadamard(output, runtime.architecture.query_heads, runtime.architecture.head_dim);
}

}  // namespace stridewise::cpu
