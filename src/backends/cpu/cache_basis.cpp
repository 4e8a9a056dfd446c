#include "backends/cpu/cache_basis.h"

namespace stridewise::cpu {

void keys_and_values_to_basis(const Runtime& runtime, const CacheBasis& basis, const TokenHeads& heads) {
  const AttentionSpec& spec = runtime.attention();
  if (basis.turns_keys) {
    const std::vector<float>& centres = basis.key_centres[runtime.layer];
    const std::vector<float>& spreads = basis.key_spreads[runtime.layer];
    for (int i = 0; i < spec.kv_width(); ++i) heads.keys[i] = (heads.keys[i] - centres[i]) / spreads[i];
    runtime.kernels.hadamard(heads.keys, spec.kv_heads, spec.head_dim);
  }
  if (basis.turns_values && heads.values != heads.keys)
    runtime.kernels.hadamard(heads.values, spec.kv_heads, spec.head_dim);
}

void queries_to_basis(const Runtime& runtime, const CacheBasis& basis, float* queries) {
  if (!basis.turns_keys) return;
  const AttentionSpec& spec = runtime.attention();
  const int dims = spec.head_dim;
  for (int head = 0; head < spec.query_heads; ++head) {
    const float* spreads = &basis.key_spreads[runtime.architecture.cache_layer(runtime.layer)]
                                             [size_t{1} * (head / spec.group_size()) * dims];
    for (int d = 0; d < dims; ++d) queries[head * dims + d] *= spreads[d];
  }
  runtime.kernels.hadamard(queries, spec.query_heads, dims);
}

void output_from_basis(const Runtime& runtime, const CacheBasis& basis, float* output) {
  if (runtime.spec().cache_planes() == 1 ? basis.turns_keys : basis.turns_values)
    runtime.kernels.hadamard(output, runtime.attention().query_heads, runtime.attention().head_dim);
}

}  // namespace stridewise::cpu
