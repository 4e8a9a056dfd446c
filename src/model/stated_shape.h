// From the sizes that a file or a config states to an Architecture. `source` names that file in errors.
// The limits on the sizes keep every count of bytes within 64 bits.
#pragma once

#include <cstdint>
#include <string_view>

#include "model/families.h"

namespace stridewise {

/// A size, and the name under which its source states it.
struct NamedSize {
  std::string_view name;
  int64_t value = 0;
};

inline constexpr int kMostPositions = 1 << 30;
inline constexpr int kMostLayers = 1 << 10;
inline constexpr int kLargestHead = 1 << 12;
inline constexpr int kWidestMlp = 1 << 20;

/// `size` as an int, if it lies in the range.
int checked_size(const NamedSize& size, int least, int most, std::string_view source);

/// `value` as a float, which must be finite and above 0.
float checked_positive(std::string_view name, double value, std::string_view source);

struct StatedHeads {
  NamedSize query_heads;
  NamedSize kv_heads;
  NamedSize head_dim;  ///< 0 for width / query_heads
};

struct StatedShape {
  NamedSize layers;
  NamedSize width;
  StatedHeads heads;
  NamedSize mlp_width;
  NamedSize vocab;
};

/// All layers alike, with full attention, no RoPE and a dense MLP.
Architecture family_architecture(const Family& family, const StatedShape& shape, std::string_view source);

/// Sets the sizes, and the usual scale of the scores.
void set_heads(const Family& family, const StatedHeads& heads, const NamedSize& width,
               std::string_view source, AttentionSpec& attention);

struct StatedExperts {
  NamedSize count;
  NamedSize chosen;
  NamedSize width;
  NamedSize groups = {"groups", 1};
  NamedSize chosen_groups = {"chosen groups", 1};
};

ExpertSpec checked_experts(const Family& family, const StatedExperts& stated, std::string_view source);

struct StatedLatents {
  NamedSize query_rank;
  NamedSize rank;
  NamedSize rotary_dim;
  NamedSize plain_dim;
  NamedSize value_dim;
};

void set_latents(const StatedLatents& stated, std::string_view source, LayerSpec& layer);

struct StatedDelta {
  NamedSize key_heads;
  NamedSize value_heads;
  NamedSize key_dim;
  NamedSize value_dim;
};

DeltaSpec checked_delta(const StatedDelta& stated, std::string_view source);

/// Replaces a layer's attention by the family's other mixer.
void make_recurrent(const Family& family, const NamedSize& taps, std::string_view source, LayerSpec& layer);

/// Whether a layer has full attention, in a pattern where every nth has. With an n of 0, none has.
constexpr bool is_full_in_pattern(int layer, int every) { return every > 0 && (layer + 1) % every == 0; }

/// Makes each of the last layers read the cache of the last earlier one with the same window.
void share_caches(const NamedSize& sharers, std::string_view source, Architecture& model);

float inverse_root(double value);

}  // namespace stridewise
