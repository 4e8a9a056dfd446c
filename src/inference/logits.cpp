#include "inference/logits.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

namespace stridewise {
namespace {

// Four lanes are in the base instruction set of every processor that we build for, so nothing is dispatched.
constexpr size_t kLanes = 4;
using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Bits = uint32_t __attribute__((vector_size(kLanes * sizeof(float))));

constexpr float kNoLogit = -1e30F;

// Lanes past the end hold a logit of probability zero.
Floats load_logits(std::span<const float> logits, size_t first) {
  Floats lanes = Floats{} + kNoLogit;
  if (first + kLanes <= logits.size()) {
    std::memcpy(&lanes, &logits[first], sizeof lanes);
  } else {
    for (size_t i = first; i < logits.size(); ++i) lanes[i - first] = logits[i];
  }
  return lanes;
}

// For x <= 0, to about 2e-7: e^x = 2^n e^r, with |r| <= ln(2) / 2. A NaN stays one.
Floats exp_of_negative(Floats x) {
  constexpr float kFloor = -60;        // 1e-26 counts for nothing, and keeps products clear of subnormals
  constexpr float kRound = 0x1.8p23F;  // adding it leaves the nearest integer in the lowest bits
  x = x < kFloor ? Floats{} + kFloor : x;
  const Floats shifted = x * 1.44269504F + kRound;
  const Floats n = shifted - kRound;
  const Floats r = x - n * 0.693359375F + n * 2.12194440e-4F;
  const Floats tail = 1.0F / 6 + r * (1.0F / 24 + r * (1.0F / 120 + r * (1.0F / 720)));
  const Floats series = 1.0F + r * (1.0F + r * (0.5F + r * tail));
  return series * std::bit_cast<Floats>((std::bit_cast<Bits>(shifted) + 127U) << 23U);
}

// Short runs are summed as floats and the runs as doubles: one float sum would drop the many small terms.
template <typename Term>
double sum_of(size_t count, Term term) {
  constexpr size_t kRun = 16 * kLanes;
  double total = 0;
  for (size_t run = 0; run < count; run += kRun) {
    Floats sums{};
    for (size_t i = run; i < std::min(run + kRun, count); i += kLanes) sums += term(i);
    total += static_cast<double>(sums[0]) + sums[1] + sums[2] + sums[3];
  }
  return total;
}

float largest_logit(std::span<const float> logits) {
  Floats largest = Floats{} - std::numeric_limits<float>::infinity();
  for (size_t i = 0; i < logits.size(); i += kLanes) {
    const Floats lanes = load_logits(logits, i);
    largest = lanes > largest ? lanes : largest;
  }
  return std::max({largest[0], largest[1], largest[2], largest[3]});
}

int32_t first_token_at(std::span<const float> logits, float value) {
  const auto found = std::ranges::find(logits, value);
  return found == logits.end() ? 0 : static_cast<int32_t>(found - logits.begin());
}

// softmax(logits)[i] = exp(logits[i] - top) / sum
struct Normalizer {
  float top;
  double sum;

  double log() const { return top + std::log(sum); }
};

Normalizer normalizer_of(std::span<const float> logits) {
  const float top = largest_logit(logits);
  return {top,
          sum_of(logits.size(), [&](size_t i) { return exp_of_negative(load_logits(logits, i) - top); })};
}

double larger_or_nan(double a, double b) { return std::isnan(a) || a > b ? a : b; }

}  // namespace

double log_probability(std::span<const float> logits, int32_t token) {
  return logits[token] - normalizer_of(logits).log();
}

int32_t top_token(std::span<const float> logits) { return first_token_at(logits, largest_logit(logits)); }

void LogitDistance::add(std::span<const float> reference, std::span<const float> logits, int32_t token) {
  const Normalizer expected = normalizer_of(reference);
  const Normalizer actual = normalizer_of(logits);
  const auto change = [&](size_t i) { return load_logits(reference, i) - load_logits(logits, i); };
  const double weighted_change = sum_of(logits.size(), [&](size_t i) {
    return exp_of_negative(load_logits(reference, i) - expected.top) * change(i);
  });
  const double shift = expected.log() - actual.log();
  const double kl = weighted_change / expected.sum - shift;

  ++positions_;
  if (first_token_at(reference, expected.top) == first_token_at(logits, actual.top)) ++agreements_;
  kl_ += larger_or_nan(kl, 0);  // rounding can take it just below zero
  logprob_change_ += std::abs(static_cast<double>(reference[token]) - logits[token] - shift);
}

void LogitDistance::add(std::span<const float> reference, std::span<const float> logits) {
  add(reference, logits, top_token(reference));
}

double LogitDistance::mean_kl() const { return kl_ / static_cast<double>(positions_); }

double LogitDistance::top_token_agreement() const {
  return static_cast<double>(agreements_) / static_cast<double>(positions_);
}

double LogitDistance::mean_logprob_change() const {
  return logprob_change_ / static_cast<double>(positions_);
}

}  // namespace stridewise
