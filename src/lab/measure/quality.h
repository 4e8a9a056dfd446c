// What lossy settings cost, judged on a text that the reference model writes itself: no tokenizer is needed.
#pragma once

#include <string>
#include <vector>

#include "engine/engine.h"
#include "inference/logits.h"
#include "lab/measure/setup.h"

namespace stridewise {

/// Whether both hold the same weights and round activations and caches in the same way.
bool round_alike(const BenchSetup& first, const BenchSetup& second);

/// The setup with the few short slots that the text needs.
BenchSetup sized_for_text(BenchSetup setup);

/// Both vectors go step by step, and slot by slot within a step.
struct ReferenceText {
  std::vector<int32_t> inputs;
  std::vector<std::vector<float>> logits;
};

/// `engine` is fresh, and opened for `setup`, which comes from `sized_for_text`.
ReferenceText write_reference_text(Engine& engine, const BenchSetup& setup);
LogitDistance distance_from_text(const ReferenceText& text, Engine& engine, const BenchSetup& setup);

struct Quality {
  std::string reference;  ///< "exact mode", or the least lossy settings that fit
  LogitDistance distance;
};

}  // namespace stridewise
