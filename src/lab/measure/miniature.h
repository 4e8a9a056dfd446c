// A small relative of a model, for checking kernels at full length against plain loops.
//
// It has the model's heads, windows, norms and weight types, so the same kernels run on caches of the same
// shape. It is narrow and shallow, so the plain loops are quick. Its weights are made up, because a trained
// model hides faults: it attends to few positions, and magnifies rounding until little else can be seen.
#pragma once

#include <memory>

#include "model/model.h"

namespace stridewise {

struct Miniature {
  Architecture architecture;
  std::unique_ptr<WeightSource> weights;
};

enum class MiniatureUse { prompts, filled_step };

/// For attention over about `length` positions, in caches that hold `capacity`. `model` must outlive it.
Miniature miniature_of(const Model& model, MiniatureUse use, int length, int capacity);

}  // namespace stridewise
