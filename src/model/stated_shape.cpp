#include "model/stated_shape.h"

#include <cmath>
#include <limits>

#include "base/error.h"

namespace stridewise {
namespace {

constexpr int kMostHeads = 1 << 11;

void require_multiple(const NamedSize& size, const NamedSize& divisor, std::string_view source) {
  if (size.value % divisor.value == 0) return;
  throw InputError("{}: {} ({}) must be a multiple of {} ({})", source, size.name, size.value, divisor.name,
                   divisor.value);
}

}  // namespace

int checked_size(const NamedSize& size, int least, int most, std::string_view source) {
  if (size.value < least || size.value > most) {
    throw InputError("{}: {} is {}; it must be from {} to {}", source, size.name, size.value, least, most);
  }
  return static_cast<int>(size.value);
}

float checked_positive(std::string_view name, double value, std::string_view source) {
  if (value >= std::numeric_limits<float>::min() && value <= std::numeric_limits<float>::max()) {
    return static_cast<float>(value);
  }
  throw InputError("{}: {} is {}; it must be a finite number above 0", source, name, value);
}

void set_heads(const Family& family, const StatedHeads& heads, const NamedSize& width,
               std::string_view source, AttentionSpec& attention) {
  attention.query_heads = checked_size(heads.query_heads, 1, kMostHeads, source);
  attention.kv_heads = checked_size(heads.kv_heads, 1, kMostHeads, source);
  require_multiple(heads.query_heads, heads.kv_heads, source);
  NamedSize head_dim = heads.head_dim;
  if (head_dim.value == 0) {
    if (width.value % attention.query_heads != 0) {
      throw InputError("{}: {} ({}) must be a multiple of {} ({}) unless {} is given", source, width.name,
                       width.value, heads.query_heads.name, attention.query_heads, head_dim.name);
    }
    head_dim.value = width.value / attention.query_heads;
  }
  attention.head_dim = checked_size(head_dim, 1, kLargestHead, source);
  attention.query_scale = family.unscaled_scores ? 1 : inverse_root(attention.head_dim);
}

Architecture family_architecture(const Family& family, const StatedShape& shape, std::string_view source) {
  const int depth = checked_size(shape.layers, 1, kMostLayers, source);
  Architecture model = {.family = std::string(family.name),
                        .width = checked_size(shape.width, 1, 1 << 17, source),
                        .norm = family.like_gpt ? NormKind::layer : NormKind::rms,
                        .activation = family.activation,
                        .gated_mlp = !family.like_gpt,
                        .swiglu_limit = family.clamps_swiglu ? 7.0F : 0.0F};
  LayerSpec layer = family.layer;
  layer.experts = {};
  set_heads(family, shape.heads, shape.width, source, layer.attention);
  layer.mlp_width = checked_size(shape.mlp_width, 1, kWidestMlp, source);
  model.layers.assign(depth, layer);
  model.vocab = checked_size(shape.vocab, 1, 1 << 24, source);
  if (family.scales_embedding) model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  return model;
}

ExpertSpec checked_experts(const Family& family, const StatedExperts& stated, std::string_view source) {
  ExpertSpec experts = family.layer.experts;
  experts.count = checked_size(stated.count, 1, 1 << 9, source);
  experts.groups = checked_size(stated.groups, 1, std::max(experts.count / 2, 1), source);
  require_multiple(stated.count, stated.groups, source);
  experts.chosen_groups = checked_size(stated.chosen_groups, 1, experts.groups, source);
  experts.chosen =
      checked_size(stated.chosen, 1, experts.count / experts.groups * experts.chosen_groups, source);
  experts.width = checked_size(stated.width, 1, kWidestMlp, source);
  return experts;
}

void set_latents(const StatedLatents& stated, std::string_view source, LayerSpec& layer) {
  const LatentSpec& latent =
      layer.latent = {.query_rank = checked_size(stated.query_rank, 0, 1 << 17, source),
                      .rank = checked_size(stated.rank, 1, kLargestHead, source),
                      .rotary_dim = checked_size(stated.rotary_dim, 2, kLargestHead, source),
                      .plain_dim = checked_size(stated.plain_dim, 1, kLargestHead, source),
                      .value_dim = checked_size(stated.value_dim, 1, kLargestHead, source)};
  layer.attention.kv_heads = 1;
  layer.attention.head_dim = latent.rotary_dim + latent.rank;
  layer.attention.query_scale = inverse_root(latent.rotary_dim + latent.plain_dim);
}

DeltaSpec checked_delta(const StatedDelta& stated, std::string_view source) {
  constexpr int kLargestDim = 1 << 10;
  const DeltaSpec delta = {.key_heads = checked_size(stated.key_heads, 1, kMostHeads, source),
                           .value_heads = checked_size(stated.value_heads, 1, kMostHeads, source),
                           .key_dim = checked_size(stated.key_dim, 1, kLargestDim, source),
                           .value_dim = checked_size(stated.value_dim, 1, kLargestDim, source)};
  require_multiple(stated.value_heads, stated.key_heads, source);
  return delta;
}

void make_recurrent(const Family& family, const NamedSize& taps, std::string_view source, LayerSpec& layer) {
  layer.mixer = family.mixer;
  layer.attention = {};
  layer.taps = checked_size(taps, 2, 64, source);
}

void share_caches(const NamedSize& sharers, std::string_view source, Architecture& model) {
  const int owners = model.depth() - checked_size(sharers, 0, model.depth() - 1, source);
  for (int layer = owners; layer < model.depth(); ++layer) {
    AttentionSpec& attention = model.layers[layer].attention;
    for (int owner = 0; owner < owners; ++owner) {
      const AttentionSpec& other = model.layers[owner].attention;
      if (other.window == attention.window && other.kv_heads == attention.kv_heads &&
          other.head_dim == attention.head_dim)
        attention.cache_owner = owner;
    }
    if (attention.cache_owner < 0 || attention.kv_heads == 0) {
      throw InputError("{}: {} is {}, but no layer before those has a cache of layer {}'s kind", source,
                       sharers.name, sharers.value, layer);
    }
    attention.values_from_keys = false;
  }
}

float inverse_root(double value) { return static_cast<float>(1 / std::sqrt(value)); }

}  // namespace stridewise
