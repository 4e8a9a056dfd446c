// A decoder-only language model as plain data. Every family is a value of this type.
#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <vector>

namespace stridewise {

enum class NormKind { rms, layer };  ///< a layer norm also centres its input and adds a bias

enum class Activation { silu, gelu_tanh, gelu_erf, relu, sigmoid };

/// Rotary position embedding. With n frequencies it turns the pairs (i, i + n) of a head, and leaves the
/// rest.
struct Rope {
  std::vector<float> frequencies;  ///< radians a position, after any scaling
  std::vector<float>
      long_frequencies;    ///< if not empty, for all positions of a sequence past `original_context`
  float amplitude = 1;     ///< multiplies what is turned
  float query_growth = 0;  ///< queries grow by 1 + this * ln(1 + floor(position / original_context))
  int original_context = 0;
  float theta = 0;  ///< this and the next say where the frequencies came from, for checks only
  bool llama3 = false;

  int pairs() const { return static_cast<int>(frequencies.size()); }
  bool operator==(const Rope&) const = default;
};

/// What carries information from one token to the next.
enum class Mixer { attention, latent_attention, delta_rule, short_convolution };

enum class HeadNorm { none, each_head, all_heads };

/// out(attend(rope(norm(q)), rope(norm(k)), v))
struct AttentionSpec {
  int query_heads = 0;
  int kv_heads = 0;
  int head_dim = 0;
  int window = 0;         ///< how many positions a token sees, itself included; 0 for all
  int rope = -1;          ///< which of the model's; -1 for none
  float query_scale = 1;  ///< multiplies each score, before the cap
  float cap = 0;          ///< a cap c maps x to c tanh(x / c); 0 for none
  HeadNorm qk_norm = HeadNorm::none;
  bool value_norm = false;        ///< of each head, with no weight
  bool values_from_keys = false;  ///< both start from one projection
  bool output_gate = false;       ///< the heads' outputs are multiplied by a sigmoid of a further projection
  bool sinks = false;             ///< each head's softmax has a further logit, with no value
  bool qkv_bias = false;
  bool out_bias = false;
  int cache_owner = -1;  ///< an earlier layer whose keys and values this one reads, having none of its own

  int query_width() const { return query_heads * head_dim; }
  int kv_width() const { return kv_heads * head_dim; }
  int group_size() const { return query_heads / kv_heads; }
  bool operator==(const AttentionSpec&) const = default;
};

/// Latent attention runs as attention with one KV head, [rotary key, latent], which is its value too. So each
/// head's key matrix is applied to its query instead, and its value matrix to its output.
struct LatentSpec {
  static constexpr float kEpsilon = 1e-6F;  ///< of the latents' norms

  int query_rank = 0;  ///< 0 if queries come straight from the input
  int rank = 0;
  int rotary_dim = 0;
  int plain_dim = 0;  ///< the part of a head's query that RoPE leaves alone
  int value_dim = 0;
  bool neighbours_pair = true;  ///< in the files, RoPE pairs channels 2i and 2i + 1

  bool operator==(const LatentSpec&) const = default;
};

/// The gated delta rule. Each value head has a state S of [key_dim, value_dim]. For each token:
///   S *= decay;  S += outer(k, strength * (v - k S));  output = q S
struct DeltaSpec {
  int key_heads = 0;
  int value_heads = 0;
  int key_dim = 0;
  int value_dim = 0;
  bool heads_alternate = false;  ///< value heads take the key heads in turn, where else neighbours share one

  int key_width() const { return key_heads * key_dim; }
  int value_width() const { return value_heads * value_dim; }
  int key_head_of(int head) const {
    return heads_alternate ? head % key_heads : head / (value_heads / key_heads);
  }
  bool operator==(const DeltaSpec&) const = default;
};

/// A router scores the experts, and a token gets the sum of the best, each times its share.
struct ExpertSpec {
  int count = 0;
  int chosen = 0;
  int width = 0;
  bool sigmoid_scores = false;  ///< else a softmax
  bool shares_sum_to_one = true;
  float scale = 1;  ///< multiplies the shares at last
  int groups = 1;   ///< experts are chosen within the groups whose best two have the highest scores
  int chosen_groups = 1;
  bool choice_bias = false;  ///< added to the scores for choosing, and not for the shares
  bool router_bias = false;
  bool gates_dense = false;  ///< the dense MLP beside them is multiplied by a sigmoid of the input
  /// The router, the experts and the dense MLP each norm their own input, the last two their outputs too, and
  /// each expert's share has a factor of its own.
  bool own_norms = false;

  bool operator==(const ExpertSpec&) const = default;
};

/// x += post(mixer(norm(x)));  x += post(mlp(norm(x)) + experts(norm(x))), with each norm only if asked for.
/// An MLP is down(activation(gate(n)) * up(n)), or ungated down(activation(up(n))).
struct LayerSpec {
  Mixer mixer = Mixer::attention;
  AttentionSpec attention;  ///< of both kinds of attention
  LatentSpec latent;
  DeltaSpec delta;
  int taps = 0;  ///< of a recurrent mixer's causal convolution, which treats each channel by itself
  bool convolution_bias = false;  ///< on a short convolution and its projections

  int mlp_width = 0;  ///< 0 if there are only experts
  bool mlp_bias = false;
  ExpertSpec experts;

  bool pre_norms = true;
  bool post_mixer_norm = false;
  bool post_mlp_norm = false;
  bool output_scale = false;  ///< a weight multiplies the whole of x at last

  /// Such a layer keeps a state of fixed size, which cannot be rewound.
  bool is_recurrent() const { return mixer == Mixer::delta_rule || mixer == Mixer::short_convolution; }
  bool owns_cache() const { return !is_recurrent() && attention.cache_owner < 0; }
  /// The arrays that a cache has for it: none, keys alone, or keys and values.
  int cache_planes() const { return !owns_cache() ? 0 : mixer == Mixer::latent_attention ? 1 : 2; }
  /// How far back it reads tokens, besides its state; 0 for all the way.
  int reach() const { return is_recurrent() ? 1 : attention.window; }
  bool operator==(const LayerSpec&) const = default;
};

struct Architecture {
  std::string family;  ///< for messages, results and the files' conventions: no arithmetic depends on it
  int width = 0;
  int vocab = 0;
  std::vector<LayerSpec> layers;
  std::vector<Rope> ropes;

  NormKind norm = NormKind::rms;
  float norm_epsilon = 1e-5F;
  Activation activation = Activation::silu;
  bool gated_mlp = true;
  /// Above 0, an MLP's hidden values are (up + 1) * gate * sigmoid(alpha * gate), with both held within this.
  float swiglu_limit = 0;
  float swiglu_alpha = 1.702F;

  int learned_positions = 0;  ///< rows of the position table; 0 without one
  int trained_context = 0;    ///< 0 if unknown
  /// Above 0, each token has a further input of this width for every layer, which gates a third branch.
  int side_width = 0;
  int draft_layers = 0;  ///< further ones in the files, which predict later tokens and are not run

  float embedding_scale = 1;
  float branch_scale = 1;  ///< multiplies what a mixer or an MLP adds to x
  float logit_scale = 1;   ///< multiplies each logit, before the cap
  float logit_cap = 0;
  bool tied_output = false;  ///< the embedding is also the output matrix

  int depth() const { return static_cast<int>(layers.size()); }

  /// The layer whose cache this one reads.
  int cache_layer(int layer) const {
    return layers[layer].attention.cache_owner < 0 ? layer : layers[layer].attention.cache_owner;
  }

  /// The channels of a layer's convolution.
  int channels(const LayerSpec& layer) const {
    if (layer.mixer == Mixer::short_convolution) return width;
    return 2 * layer.delta.key_width() + layer.delta.value_width();
  }

  /// The floats of one sequence's state in a layer.
  int64_t state_size(const LayerSpec& layer) const {
    if (!layer.is_recurrent()) return 0;
    return int64_t{channels(layer)} * (layer.taps - 1) +
           int64_t{layer.delta.key_dim} * layer.delta.value_width();
  }

  /// The largest of some size of a layer.
  template <typename Size>
  auto most(const Size& size) const {
    decltype(size(layers.front())) largest{};
    for (const LayerSpec& layer : layers) largest = std::max(largest, size(layer));
    return largest;
  }
  int kv_heads() const {
    return std::max(1, most([](const LayerSpec& layer) { return layer.attention.kv_heads; }));
  }

  /// The longest sequence that the model was made for; 0 if unknown.
  int context() const { return learned_positions > 0 ? learned_positions : trained_context; }

  /// A sequence of more tokens than this takes the long frequencies; 0 if the model has none.
  int short_context() const {
    return ropes.empty() || ropes.front().long_frequencies.empty() ? 0 : ropes.front().original_context;
  }
  bool is_long(int64_t tokens) const { return short_context() > 0 && tokens > short_context(); }

  bool operator==(const Architecture&) const = default;
};

}  // namespace stridewise
