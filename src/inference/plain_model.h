// A model in plain loops, with no cache, packing or thread. It shares no arithmetic with the back ends, so it
// can judge them.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <set>
#include <span>
#include <vector>

#include "model/weight_source.h"

namespace stridewise {

/// Positions before the tokens, of which only the keys and values are known. All layers have the same.
struct PlainPast {
  int length = 0;
  std::function<void(int position, int kv_head, std::span<float> key, std::span<float> value)> read;
  int64_t planned_length = 0;  ///< of the whole sequence, if it is to be longer, for LongRoPE
};

/// The logits after each wanted token, by its index.
std::map<int, std::vector<float>> plain_logits(const Architecture& model, const WeightSource& source,
                                               std::span<const int32_t> tokens, const std::set<int>& wanted,
                                               const PlainPast& past = {});

}  // namespace stridewise
