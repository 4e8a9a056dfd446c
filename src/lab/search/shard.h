// Cutting a sweep's points into runs that workers measure apart.
#pragma once

#include <cstddef>
#include <optional>
#include <vector>

#include "config/config.h"
#include "lab/measure/points.h"

namespace stridewise {

inline constexpr const char* kShardKey = "sweep_shard";

/// In a shard's run folder: the row of the point that every shard measures.
inline constexpr const char* kCommonPointFile = "common_point.jsonl";

struct PointRange {
  size_t first = 0;
  size_t end = 0;

  size_t size() const { return end - first; }
  bool contains(size_t point) const { return point >= first && point < end; }
};

/// Run `index` of `count`, from 0. With an uneven split the first runs get one more, as in xlml.
PointRange shard_range(size_t points, size_t index, size_t count);

/// What `sweep_shard=INDEX/COUNT` asks for; nothing without that key.
std::optional<PointRange> requested_shard(const Config& config, size_t points);

/// The points that this config is to measure.
std::vector<SweepPoint> points_in_shard(const Config& config, const std::vector<SweepPoint>& all);

}  // namespace stridewise
