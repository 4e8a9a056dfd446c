// Every cut through the vocabulary is found by bisection, so nothing is sorted.
#include "backends/xla/sampling.h"

#include <algorithm>
#include <bit>
#include <functional>
#include <limits>

#include "backends/xla/programs.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

constexpr double kNoLogit = -std::numeric_limits<double>::infinity();

// For each row of `like`, the largest u32 of `bits` bits for which `holds`, or 0. Both are [rows, 1].
Value largest_for_which(const Value& like, int bits, const std::function<Value(const Value&)>& holds) {
  Builder& builder = *like.builder;
  return for_loop(constant(builder, bits, {Type::s32}), {constant(builder, 0, {Type::u32, {like.dim(0), 1}})},
                  [&](const Value& round, const Values& found) {
                    const Value tried = found[0] | (1 << convert(bits - 1 - round, Type::u32));
                    return Values{where(holds(tried), tried, found[0])};
                  })[0];
}

// Unsigned numbers in the order of the floats.
Value ordered_bits(const Value& x) {
  const Value bits = bitcast(x, Type::u32);
  return where(x < 0, ~bits, bits | 0x80000000U);
}

Value sum_where(const Value& chosen, const Value& weights) {
  return reduce_sum(where(chosen, weights, 0), {-1});
}

// The highest rank such that the tokens at or above it weigh at least `needed`.
Value rank_reaching(const Value& ranks, const Value& weights, Operand needed) {
  return largest_for_which(ranks, 32,
                           [&](const Value& rank) { return sum_where(ranks >= rank, weights) >= needed; });
}

Value token_ids(const Value& logits) { return iota(*logits.builder, {Type::u32, logits.dims()}, 1); }

// The first token at which the running sum of `weights` exceeds `limit`.
Value first_passing(const Value& weights, const Value& limit) {
  const auto bits = static_cast<int>(std::bit_width(static_cast<uint64_t>(weights.dim(1))));
  return largest_for_which(weights, bits, [&](const Value& token) {
    return sum_where(token_ids(weights) < token, weights) <= limit;
  });
}

// Among equal logits the lower ids stay.
Value keep_top_k(const Value& logits, int k) {
  const Value ranks = ordered_bits(logits);
  const Value ones = constant(*logits.builder, 1, {Type::s32, logits.dims()});
  const Value last = rank_reaching(ranks, ones, k);
  const Value ties = convert(equal(ranks, last), Type::s32);
  const Value first_dropped = first_passing(ties, k - sum_where(ranks > last, ones));
  return where((ranks > last) | (equal(ranks, last) & (token_ids(logits) < first_dropped)), logits, kNoLogit);
}

// The probabilities are those at temperature 1, and ties stay.
Value keep_nucleus(const Value& logits, const Value& top, float p) {
  const Value ranks = ordered_bits(logits);
  const Value weights = exp(logits - top);
  const Value last = rank_reaching(ranks, weights, reduce_sum(weights, {-1}) * p);
  return where((ranks >= last) | equal(logits, top), logits, kNoLogit);
}

}  // namespace

Value sample_tokens(const SamplingSettings& settings, const Value& logits, const Value& draws) {
  const Scope scope(*logits.builder, "sampling");
  if (settings.strategy == SamplingStrategy::greedy) return argmax(logits);
  const auto vocabulary = static_cast<int>(logits.dim(1));
  Value kept = where(equal(logits, logits), logits, kNoLogit);
  const Value top = reduce_max(kept, {-1});
  if (uses_top_k(settings.strategy)) kept = keep_top_k(kept, std::clamp(settings.top_k, 1, vocabulary));
  if (uses_nucleus(settings.strategy) && settings.nucleus_p < 1)
    kept = keep_nucleus(kept, top, settings.nucleus_p);

  const Value weights = exp((kept - top) / std::max(settings.temperature, 1e-6F));
  const Value uniform = convert(unsqueeze(draws, 1), Type::f32) / (1 << kDrawBits);
  const Value drawn = first_passing(weights, uniform * reduce_sum(weights, {-1}));
  // Rounding can leave a sliver of probability over, and infinite logits leave none at all.
  const Value possible = sum_where(equal(token_ids(logits), drawn), weights) > 0;
  return where(squeeze(possible, 1), convert(squeeze(drawn, 1), Type::s32), argmax(logits));
}

}  // namespace stridewise::xla
