// A config.json's `quantization_config`.
#pragma once

#include <array>
#include <string>

#include "model/element_types.h"
#include "model/tensors.h"

namespace stridewise {

class HfFields;

/// How integer codes lie in 32-bit words.
enum class WordPacking { gptq, awq, along_rows };

struct HfQuantization {
  std::optional<ElementType> type;  ///< what the projections are expected to have; empty if not quantized
  bool spares_attention = false;
  bool only_experts = false;
  std::string refusal;  ///< why the weights cannot be read; empty if they can

  std::array<int64_t, 2> block{};  ///< the outputs and inputs that share an FP8 scale, if it is by blocks
  WordPacking packing = WordPacking::gptq;
  int bits = 4;
  int zero_shift = 0;  ///< the first GPTQ format holds each zero less 1

  /// For a model whose weights are not at hand.
  bool is_expected_for(const TensorId& id) const {
    return type && is_projection(id) && (!only_experts || is_expert_matrix(id.role)) &&
           (!spares_attention || id.role > Role::value_up);
  }
};

HfQuantization read_hf_quantization(const HfFields& config);

}  // namespace stridewise
