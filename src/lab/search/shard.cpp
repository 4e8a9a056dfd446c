#include "lab/search/shard.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {

PointRange shard_range(size_t points, size_t index, size_t count) {
  const auto start = [&](size_t run) { return run * (points / count) + std::min(run, points % count); };
  return {start(index), start(index + 1)};
}

std::optional<PointRange> requested_shard(const Config& config, size_t points) {
  const std::string text = config.text(kShardKey);
  if (text.empty()) return std::nullopt;
  const std::vector<std::string> parts = split(text, '/');
  const size_t count = parse_number<size_t>(parts.back()).value_or(0);
  const size_t index = parse_number<size_t>(parts.front()).value_or(count);
  if (parts.size() != 2 || index >= count) {
    throw InputError("{}={} is not INDEX/COUNT; of 8 shards, give 0/8 to 7/8", kShardKey, text);
  }
  if (count > points)
    throw InputError("{}={} has more shards than the sweep's {} points; use fewer", kShardKey, text, points);
  return shard_range(points, index, count);
}

std::vector<SweepPoint> points_in_shard(const Config& config, const std::vector<SweepPoint>& all) {
  const PointRange range = requested_shard(config, all.size()).value_or(PointRange{0, all.size()});
  const auto part = std::span(all).subspan(range.first, range.size());
  return {part.begin(), part.end()};
}

}  // namespace stridewise
