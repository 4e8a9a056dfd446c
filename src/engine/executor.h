// The one call that serving needs of a back end: a step over pieces of sequences, whose pasts lie in pages.
#pragma once

#include <functional>

#include "engine/engine.h"

namespace stridewise {

struct PoolShape {
  int pages = 0;
  int page_tokens = 0;
};

struct StepLimits {
  PoolShape pool;
  int sequences = 1;
  int step_tokens = 1;  ///< at least `sequences`
  /// Without this, a prompt is one piece of which only the last token has logits, no page is shared or
  /// copied, and every sequence takes part in every step.
  bool reads_any_past = true;
};

/// Some new tokens of one sequence: a step of decoding, or a part of a prompt.
struct Piece {
  std::span<const int32_t> tokens;
  int start = 0;               ///< the position of the first
  std::span<const int> pages;  ///< of the sequence, from its beginning to these tokens at least
  int wanted = 0;              ///< how many of the last tokens need logits
};

struct PageCopy {
  int from = 0;
  int to = 0;
  int tokens = 0;
};

/// Its caller keeps within the limits, and gives only tokens of the vocabulary.
class Executor {
 public:
  virtual ~Executor() = default;

  virtual const EngineInfo& info() const = 0;
  virtual const StepLimits& limits() const = 0;

  virtual void copy_page(const PageCopy& copy) = 0;

  /// Writes the tokens' keys and values into their pages.
  virtual void step(std::span<const Piece> pieces) = 0;

  /// Of a piece of the latest step. `index` counts its wanted tokens.
  virtual std::span<const float> logits(int piece, int index) const = 0;

  /// Calls `task` for 0 to `count` - 1, on the threads that are idle between steps.
  virtual void run_tasks(int count, const std::function<void(int)>& task) {
    for (int index = 0; index < count; ++index) task(index);
  }
};

/// For a back end without pages: each of the engine's slots serves as one page.
std::unique_ptr<Executor> executor_over_slots(std::unique_ptr<Engine> engine, const EngineSettings& settings);

}  // namespace stridewise
