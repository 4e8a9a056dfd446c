#include "engine/sampling.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstring>
#include <functional>
#include <limits>

#include "base/numbers.h"

namespace stridewise {
namespace {

// Four lanes, which every supported processor has, so that sampling is the same under every `isa`.
using Floats = float __attribute__((vector_size(16)));
using Integers = int32_t __attribute__((vector_size(16)));
constexpr size_t kLanes = 4;
constexpr size_t kBlock = 256;  // searches find a block with vectors, then walk that block alone
constexpr float kNoLogit = -std::numeric_limits<float>::infinity();

Floats splat(float value) { return Floats{value, value, value, value}; }

Floats load_lanes(const float* values) {
  Floats lanes;
  std::memcpy(&lanes, values, sizeof(lanes));
  return lanes;
}

/// `best` wherever `value` is NaN.
template <typename T>
T larger(T value, T best) {
  return value > best ? value : best;
}

std::span<const float> block_at(std::span<const float> values, size_t start) {
  return values.subspan(start, std::min(kBlock, values.size() - start));
}

float largest(std::span<const float> values) {
  Floats even = splat(kNoLogit);  // two chains hide the comparison's latency
  Floats odd = even;
  size_t i = 0;
  for (; i + 2 * kLanes <= values.size(); i += 2 * kLanes) {
    even = larger(load_lanes(&values[i]), even);
    odd = larger(load_lanes(&values[i + kLanes]), odd);
  }
  even = larger(odd, even);
  float best = std::max({even[0], even[1], even[2], even[3]});
  for (; i < values.size(); ++i) best = larger(values[i], best);
  return best;
}

/// 2^x for x in [-125, 0], within 4e-6 of the value: the nearest power of two times a Taylor series.
Floats power_of_two(Floats x) {
  const Integers whole = __builtin_convertvector(x - 0.5F, Integers);
  const Floats t = (x - __builtin_convertvector(whole, Floats)) * 0.69314718F;
  const Floats series = 1.0F + t * (1.0F + t * (0.5F + t * (1.0F / 6 + t * (1.0F / 24 + t * (1.0F / 120)))));
  return series * std::bit_cast<Floats>((whole + 127) << 23);
}

/// weights[i] = exp((logits[i] - top) / temperature), or 0 for NaN and below `floor`. Returns their sum.
/// `weights` has room for a whole last vector.
double weigh(std::span<const float> logits, float top, float floor, float temperature, float* weights) {
  const float rate = 1.44269504F / temperature;
  const auto weigh_lanes = [&](Floats lanes, size_t at) {
    const Floats exponent = larger((lanes - top) * rate, splat(-125));
    const Floats weight = ((lanes >= floor) & (exponent > -125.0F)) ? power_of_two(exponent) : splat(0);
    std::memcpy(weights + at, &weight, sizeof(weight));
    return weight;
  };
  double total = 0;
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    const size_t end = std::min(start + kBlock, logits.size());
    Floats sum = splat(0);
    size_t i = start;
    for (; i + kLanes <= end; i += kLanes) sum += weigh_lanes(load_lanes(&logits[i]), i);
    if (i < end) {
      Floats rest = splat(std::numeric_limits<float>::quiet_NaN());
      std::memcpy(&rest, &logits[i], (end - i) * sizeof(float));
      sum += weigh_lanes(rest, i);
    }
    total += sum[0] + sum[1] + sum[2] + sum[3];
  }
  return total;
}

}  // namespace

int32_t argmax(std::span<const float> logits) {
  float best = kNoLogit;
  size_t best_start = 0;
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    if (const float top = largest(block_at(logits, start)); top > best) {
      best = top;
      best_start = start;
    }
  }
  const auto found = std::ranges::find(logits.subspan(best_start), best);
  return found == logits.end() ? 0 : static_cast<int32_t>(found - logits.begin());
}

Sampler::Sampler(const SamplingSettings& settings, int vocab) : settings_(settings) {
  settings_.top_k = std::clamp(settings.top_k, 1, vocab);
  settings_.temperature = std::max(settings.temperature, 1e-6F);
  if (settings.strategy == SamplingStrategy::greedy) return;
  weights_.resize(vocab + kLanes);
  if (uses_nucleus(settings.strategy)) boundary_.reserve(vocab);
  if (uses_top_k(settings.strategy)) {
    kept_ids_.reserve(2 * static_cast<size_t>(settings_.top_k));
    kept_logits_.reserve(settings_.top_k);
  }
}

uint64_t draw_bits(uint64_t seed, uint64_t request, int position) {
  return mix_bits(mix_bits(mix_bits(seed) ^ request) ^ static_cast<uint64_t>(position));
}

int32_t Sampler::sample(std::span<const float> logits, uint64_t request, int position) {
  if (settings_.strategy == SamplingStrategy::greedy) return argmax(logits);
  const uint64_t bits = draw_bits(settings_.seed, request, position);
  const double uniform = static_cast<double>(bits >> 11) * 0x1p-53;
  if (!uses_top_k(settings_.strategy)) return draw(logits, uniform);
  keep_top_k(logits);
  return kept_ids_.empty() ? 0 : kept_ids_[draw(kept_logits_, uniform)];
}

// Gathers logits above a rising bar, and cuts them back to the best k whenever there are 2k.
void Sampler::keep_top_k(std::span<const float> logits) {
  const auto k = static_cast<size_t>(settings_.top_k);
  float bar = kNoLogit;
  const auto cut_back = [&] {
    std::ranges::nth_element(kept_ids_, kept_ids_.begin() + settings_.top_k - 1, [&](int32_t a, int32_t b) {
      return logits[a] != logits[b] ? logits[a] > logits[b] : a < b;
    });
    kept_ids_.resize(k);
    bar = logits[kept_ids_.back()];
  };
  kept_ids_.clear();
  for (size_t start = 0; start < logits.size(); start += kBlock) {
    const auto block = block_at(logits, start);
    if (largest(block) <= bar) continue;
    for (size_t i = start; i < start + block.size(); ++i) {
      if (logits[i] > bar) kept_ids_.push_back(static_cast<int32_t>(i));
      if (kept_ids_.size() == 2 * k) cut_back();
    }
  }
  if (kept_ids_.size() > k) cut_back();
  std::ranges::sort(kept_ids_);  // so that rounding in the logits cannot reorder the draw
  kept_logits_.clear();
  for (const int32_t id : kept_ids_) kept_logits_.push_back(logits[id]);
}

// The smallest logit of the shortest descending run whose probability, at temperature 1, reaches p.
// A histogram of the probability finds where the run ends, so that only one bucket is sorted.
float Sampler::nucleus_floor(std::span<const float> logits, float top) {
  if (settings_.nucleus_p >= 1) return kNoLogit;
  constexpr int kBuckets = 2048;
  constexpr float kBucketsPerUnit = 64;
  const auto bucket_of = [top](float logit) {
    const float depth = (top - logit) * kBucketsPerUnit;
    return depth < kBuckets ? static_cast<int>(depth) : kBuckets;
  };
  double missing = settings_.nucleus_p * weigh(logits, top, kNoLogit, 1, weights_.data());
  std::array<double, kBuckets + 1> mass{};  // the last bucket takes NaN and whatever is too rare to matter
  for (size_t i = 0; i < logits.size(); ++i) mass[bucket_of(logits[i])] += weights_[i];
  int bucket = 0;
  while (bucket < kBuckets && mass[bucket] < missing) missing -= mass[bucket++];
  if (bucket == kBuckets) return kNoLogit;

  boundary_.clear();
  for (const float logit : logits) {
    if (bucket_of(logit) == bucket) boundary_.push_back(logit);
  }
  std::ranges::sort(boundary_, std::greater());
  for (const float logit : boundary_) {
    missing -= std::exp(logit - top);
    if (missing <= 0) return logit;
  }
  return boundary_.back();
}

int32_t Sampler::draw(std::span<const float> logits, double uniform) {
  const int32_t best = argmax(logits);
  const float top = logits[best];
  if (!std::isfinite(top)) return best;
  const float floor = uses_nucleus(settings_.strategy) ? nucleus_floor(logits, top) : kNoLogit;
  double left = uniform * weigh(logits, top, floor, settings_.temperature, weights_.data());
  for (size_t i = 0; i < logits.size(); ++i) {
    left -= weights_[i];
    if (left < 0) return static_cast<int32_t>(i);
  }
  return best;  // rounding left a sliver of probability over
}

}  // namespace stridewise
