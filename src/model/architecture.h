// A decoder-only transformer as plain data. Every family is a value of this type.
#pragma once

#include <string>
#include <vector>

namespace stridewise {

enum class NormKind { rms, layer };  ///< a layer norm also centres its input and adds a bias
enum class Activation { silu, gelu_tanh, gelu_erf, relu };

/// Each layer computes, with `post` norms only where asked for:
///   x += post(out(attend(rope(norm_q(q)), rope(norm_k(k)), v))), where q, k, v project norm(x)
///   x += post(down(activation(gate(n)) * up(n))), where n = norm(x); ungated: down(activation(up(n)))
struct Architecture {
  std::string family;  ///< for messages and results only: no arithmetic depends on it
  int layers = 0;
  int width = 0;
  int query_heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int mlp_width = 0;
  int vocab = 0;

  NormKind norm = NormKind::rms;
  float norm_epsilon = 1e-5F;
  bool qk_norm = false;  ///< RMS norm over each head's query and key, before RoPE
  bool post_attention_norm = false;
  bool post_mlp_norm = false;

  Activation activation = Activation::silu;
  bool gated_mlp = true;
  int experts = 1;  ///< above 1, a router takes the top logits and a softmax over those alone
  int experts_per_token = 1;

  bool qkv_bias = false;
  bool attention_out_bias = false;
  bool mlp_bias = false;

  /// Radians a position for the pair (i, i + head_dim / 2), after any scaling. Empty without RoPE.
  std::vector<float> rope_frequencies;
  float rope_theta = 0;  ///< this and the next say where the frequencies came from, for checks only
  bool llama3_rope = false;
  int learned_positions = 0;  ///< rows of the position table; 0 without one
  int trained_context = 0;    ///< 0 if unknown

  /// For each layer, how many positions a token sees, itself included; 0 for all. Empty if all are 0.
  std::vector<int> windows;

  float embedding_scale = 1;
  float query_scale = 1;    ///< multiplies each score, before the cap
  float logit_scale = 1;    ///< multiplies each logit, before the cap
  float attention_cap = 0;  ///< a cap c maps x to c tanh(x / c); 0 for none
  float logit_cap = 0;
  bool tied_output = false;  ///< the embedding is also the output matrix

  int query_width() const { return query_heads * head_dim; }
  int kv_width() const { return kv_heads * head_dim; }
  int group_size() const { return query_heads / kv_heads; }
  int window(int layer) const { return windows.empty() ? 0 : windows[layer]; }

  bool operator==(const Architecture&) const = default;
};

}  // namespace stridewise
