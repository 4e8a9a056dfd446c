// cuDNN's fused attention, called as JAX calls it. Only XLA's CUDA compiler knows these calls, and it cannot
// partition them: on several devices, use `on_shards`.
//
// Queries and outputs are [batch, queries, heads, dim]; keys and values [batch, keys, kv heads, dim].
// All are f16 or bf16.
#pragma once

#include <optional>

#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

struct CudnnAttention {
  Value query;
  Value key;
  Value value;
  double scale = 1;
  bool causal = false;  ///< query i sees keys 0 to i, however many keys there are
  int window = 0;       ///< with `causal`: how many keys a query sees; 0 for all
  double dropout = 0;
  std::optional<Value> bias;  ///< added to the scores: [batch or 1, heads or 1, queries, keys]
  Values lengths;             ///< none, or the valid queries and the valid keys of each sequence: s32 [batch]
  Dims key_order = {0, 1, 2,
                    3};  ///< how keys and values lie in memory, outermost axis first; it must end in 3
};

Value cudnn_attention(const CudnnAttention& call);

/// The output, and f32 [batch, heads, queries]: the log of each softmax's sum of exponentials.
Values cudnn_attention_with_log_sums(const CudnnAttention& call);

struct AttentionGradients {
  Value output;
  Value query;
  Value key;
  Value value;
};

/// The forward and the backward call, given the loss's gradient by the output.
AttentionGradients cudnn_attention_gradients(const CudnnAttention& call, const Value& output_gradient);

}  // namespace stridewise::xla
