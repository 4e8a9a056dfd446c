// What the server counts, as Prometheus text.
#pragma once

#include <array>
#include <string>

#include "engine/scheduler.h"
#include "engine/speculator.h"

namespace stridewise::serve {

struct Histogram {
  static constexpr std::array kBounds = {0.005, 0.01, 0.025, 0.05, 0.1,  0.25, 0.5,
                                         1.0,   2.5,  5.0,   10.0, 30.0, 60.0};

  std::array<int64_t, kBounds.size()> at_most{};
  int64_t count = 0;
  double sum = 0;

  void add(double seconds);
};

/// A sequence is one choice of one request.
struct Metrics {
  PoolShape pool;
  SchedulerLoad load;
  int64_t finished = 0;
  int64_t cancelled = 0;
  int64_t failed = 0;
  int64_t turned_away = 0;
  int64_t prompt_tokens = 0;
  int64_t reused_tokens = 0;
  int64_t made_tokens = 0;
  DraftCounts drafts;
  Histogram first_token;
  Histogram per_token;
};

std::string prometheus_text(const Metrics& metrics);

}  // namespace stridewise::serve
