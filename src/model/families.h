// The table of model families. Nothing outside this folder knows one by its name.
#pragma once

#include <span>
#include <string_view>

#include "model/architecture.h"

namespace stridewise {

/// What a family fixes, whichever file describes the model.
struct Family {
  std::string_view name;  ///< transformers' `model_type`
  std::string_view gguf;  ///< llama.cpp's `general.architecture`
  /// transformers' values for absent keys, as JSON. A key that not every family has is read only if it is
  /// here.
  std::string_view defaults;
  LayerSpec layer;  ///< without its sizes

  /// Unless the file lists the layers' kinds, every nth has full attention, and the others a window or
  /// `mixer`.
  int full_every = 0;
  Mixer mixer = Mixer::attention;
  float window_theta = 0;  ///< above 0, windowed layers have a RoPE of their own, by default an unscaled one
  Activation activation = Activation::silu;
  bool like_gpt = false;  ///< layer norms, and no gate in the MLP
  bool scales_embedding = false;
  bool unscaled_scores = false;
  bool clamps_swiglu = false;
  bool unbiased_output = false;  ///< `attention_bias` leaves out attention's last projection

  bool norms_less_one = false;     ///< safetensors hold a norm's weight as its difference from 1
  bool experts_alternate = false;  ///< safetensors hold them transposed, with gate and up channel by channel
  bool gguf_pairs_neighbours = false;  ///< GGUF holds the two channels of a RoPE pair side by side
  /// GGUF does not state `query_pre_attn_scalar`. In the model of this depth it is width / heads.
  int depth_with_own_scalar = 0;

  /// Whether it has a key of config.json that not all families have.
  bool takes(std::string_view key) const;
};

std::span<const Family> families();

/// Null if there is none such.
const Family* find_family(std::string_view name);
const Family* find_gguf_family(std::string_view architecture);

inline const Family& family_of(const Architecture& model) { return *find_family(model.family); }

}  // namespace stridewise
