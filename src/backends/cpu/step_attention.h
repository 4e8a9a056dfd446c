// Attention of one new token in each slot, over the prefill cache and the autoregressive cache.
#pragma once

#include <array>
#include <span>

#include "backends/cpu/cache_basis.h"
#include "backends/cpu/cache_walk.h"

namespace stridewise::cpu {

inline constexpr int kPrefillCache = 0;
inline constexpr int kArCache = 1;

/// Each slot writes at its own length, so the valid positions of a cache always start at 0.
struct SlotState {
  std::array<int, 2> lengths{};  ///< tokens in each cache
  bool occupied = false;
  int token = -1;  ///< the slot's place in the latest step; -1 if it had none
  int32_t next_input = 0;
  uint64_t request = 0;

  int position() const { return lengths[kPrefillCache] + lengths[kArCache]; }
};

/// One span of one bundle of pairs.
struct SpanTask {
  int cache;
  int first_pair;
  int pairs;
  int span;
  int begin;  ///< the positions in it that any of the pairs sees
  int end;
};

struct StepBuffers {
  std::array<CacheWalk, 2> walks;
  SpanTask* tasks = nullptr;
  float* partials = nullptr;  ///< [slots, kv_heads, spans of both caches, group, head_dim + 2]
};

StepBuffers take_step_buffers(Arena& arena, const Architecture& architecture,
                              const std::array<CacheWalk, 2>& walks, int slots);

class StepAttention final : public Attention {
 public:
  /// `slots` already count the new token. `slot_of_token` lists the occupied ones.
  StepAttention(const StepBuffers& buffers, const CacheBasis& basis, const std::array<KvCache, 2>& caches,
                std::span<const SlotState> slots, std::span<const int> slot_of_token)
      : buffers_(buffers), basis_(basis), caches_(caches), slots_(slots), slot_of_token_(slot_of_token) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override;
  void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
              const Activations& out) override;

 private:
  AttentionLane lane_of(const Runtime& runtime, int cache, int pair) const;
  float* partials_of(const Architecture& architecture, int slot, int head, int cache, int span) const;
  void list_tasks(const Runtime& runtime);
  void run_task(const Runtime& runtime, int index, FloatRows queries, float* scratch) const;
  void merge(const Runtime& runtime, int slot, float* output) const;

  const StepBuffers& buffers_;
  const CacheBasis& basis_;
  const std::array<KvCache, 2>& caches_;
  std::span<const SlotState> slots_;
  std::span<const int> slot_of_token_;
  int task_count_ = 0;
  int listed_window_ = -1;  ///< the window that the tasks were listed for
};

}  // namespace stridewise::cpu
