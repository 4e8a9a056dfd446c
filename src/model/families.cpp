#include "model/families.h"

#include <cmath>
#include <limits>

#include "base/error.h"

namespace stridewise {
namespace {

Architecture checked_shape(const StatedShape& shape, std::string_view source) {
  Architecture model;
  model.layers = checked_size(shape.layers, 1, 1 << 10, source);
  model.width = checked_size(shape.width, 1, 1 << 17, source);
  model.query_heads = checked_size(shape.query_heads, 1, 1 << 11, source);
  model.kv_heads = checked_size(shape.kv_heads, 1, 1 << 11, source);
  if (model.query_heads % model.kv_heads != 0) {
    throw InputError("{}: {} ({}) must be a multiple of {} ({})", source, shape.query_heads.name,
                     model.query_heads, shape.kv_heads.name, model.kv_heads);
  }
  NamedSize head_dim = shape.head_dim;
  if (head_dim.value == 0) {
    if (model.width % model.query_heads != 0) {
      throw InputError("{}: {} ({}) must be a multiple of {} ({}) unless {} is given", source,
                       shape.width.name, model.width, shape.query_heads.name, model.query_heads,
                       head_dim.name);
    }
    head_dim.value = model.width / model.query_heads;
  }
  model.head_dim = checked_size(head_dim, 1, 1 << 12, source);
  model.mlp_width = checked_size(shape.mlp_width, 1, 1 << 20, source);
  model.vocab = checked_size(shape.vocab, 1, 1 << 24, source);
  model.experts = checked_size(shape.experts, 1, 1 << 9, source);
  model.experts_per_token = checked_size(shape.experts_per_token, 1, model.experts, source);
  return model;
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

Architecture family_architecture(std::string_view family, const StatedShape& shape, std::string_view source) {
  Architecture model = checked_shape(shape, source);
  model.family = family;
  model.query_scale = inverse_root(model.head_dim);
  model.qkv_bias = family == "qwen2";
  model.qk_norm = family == "qwen3";
  model.post_attention_norm = model.post_mlp_norm = family == "gemma2";
  if (family.starts_with("gemma")) {
    model.activation = Activation::gelu_tanh;
    model.embedding_scale = std::sqrt(static_cast<float>(model.width));
  } else if (family.starts_with("gpt")) {
    model.activation = Activation::gelu_tanh;
    model.norm = NormKind::layer;
    model.gated_mlp = false;
    model.qkv_bias = model.attention_out_bias = model.mlp_bias = true;
  }
  return model;
}

std::vector<int> alternating_windows(int layers, int window) {
  std::vector<int> windows(window > 0 ? layers : 0);
  for (size_t layer = 0; layer < windows.size(); layer += 2) windows[layer] = window;
  return windows;
}

float inverse_root(double value) { return static_cast<float>(1 / std::sqrt(value)); }

}  // namespace stridewise
