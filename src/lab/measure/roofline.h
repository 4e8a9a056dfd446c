// The work that a call cannot avoid, and how near its time comes to what the machine's limits allow.
#pragma once

#include "backends/cpu/cpu_backend.h"
#include "lab/measure/setup.h"

namespace stridewise {

/// A multiply-add counts as two operations.
struct Work {
  double bytes = 0;  ///< of weights and cache, each counted once
  double matmul_ops = 0;
  double attention_ops = 0;
  bool int16_attention = false;  ///< which does two operations in the place of a float one
};

Work prefill_work(const BenchSetup& setup, int length, bool int16_attention);
Work insert_work(const BenchSetup& setup, int length);
Work generate_work(const BenchSetup& setup);

/// The least time that each limit allows, over the time taken. The larger is the limit that binds.
struct LimitShares {
  double memory = 0;
  double arithmetic = 0;
};

LimitShares limit_shares(const Work& work, double seconds, const cpu::Limits& limits, bool integer_matmul);

/// Enough memory that reading it cannot be served by any processor's caches.
inline constexpr int64_t kFullProbeBytes = int64_t{512} << 20;

}  // namespace stridewise
