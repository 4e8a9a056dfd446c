#include "backends/xla/softmax.h"

#include <limits>

#include "base/numbers.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

// Finite, so that a run in which nothing is seen gives no NaN; it gets no share when merged.
constexpr double kMaskedScore = -0.7 * std::numeric_limits<float>::max();

// [b, s, k or 1, 1] to f32 [b, k or 1, 1, 1, s]. Scaling scores and probabilities, not the keys and values
// themselves, lets the products read a quantized cache as it is.
Value scales_by_key(const Value& scales) {
  return unsqueeze(transpose(convert(scales, Type::f32), {0, 2, 3, 1}), 2);
}

PartialSoftmax attend_run(const ProgramSpec& spec, const AttentionSpec& attention, const Value& query,
                          const KeysAndValues& run, const Value& visible) {
  const bool heads_first = spec.engine.compute_order[1] == kHeadAxis;
  const auto operand = [&](const Plane& plane) {
    const Value data = convert(plane.data, query.type());
    return heads_first ? transpose(data, {0, 2, 1, 3}) : data;
  };

  Value scores = heads_first ? einsum("bkgtd,bksd->bkgts", transpose(query, {0, 2, 3, 1, 4}),
                                      operand(run.keys), Type::f32)
                             : einsum("btkgd,bskd->bkgts", query, operand(run.keys), Type::f32);
  if (run.keys.scales) scores = scores * (scales_by_key(*run.keys.scales) / run.keys.range);
  scores = soft_cap(scores * attention.query_scale, attention.cap);
  scores = where(unsqueeze(unsqueeze(visible, 1), 1), scores, kMaskedScore);

  const Value top = reduce_max(scores, {-1});
  const Value shares = exp(scores - top);
  const Value scaled = run.values.scales ? shares * scales_by_key(*run.values.scales) : shares;
  const Value weighted = einsum(heads_first ? "bkgts,bksd->bkgtd" : "bkgts,bskd->bkgtd",
                                convert(scaled, query.type()), operand(run.values), Type::f32);
  return {top, reduce_sum(shares, {-1}), run.values.scales ? weighted / run.values.range : weighted};
}

}  // namespace

Value soft_cap(const Value& x, float cap) { return cap > 0 ? cap * tanh(x / cap) : x; }

PartialSoftmax attend_at_once(const ProgramSpec& spec, const Value& query, const KeySource& source) {
  const KeysAndValues all = source.read({});
  return attend_run(spec, source.attention, query, all,
                    source.visible(iota(*query.builder, {Type::s32, {source.length}})));
}

PartialSoftmax attend_in_blocks(const ProgramSpec& spec, const Value& query, const KeySource& source) {
  if (source.length <= kKeyBlock) return attend_at_once(spec, query, source);
  Builder& builder = *query.builder;
  const auto filled = [&](double number, int64_t last) {
    return constant(builder, number,
                    {Type::f32, {query.dim(0), query.dim(2), query.dim(3), query.dim(1), last}});
  };
  const auto blocks = static_cast<double>(ceil_div<int64_t>(source.length, kKeyBlock));
  const Values result = for_loop(
      constant(builder, blocks, {Type::s32}),
      {filled(kMaskedScore, 1), filled(0, 1), filled(0, query.dim(4))},
      [&](const Value& block, const Values& so_far) {
        // The last block moves back to stay inside, and leaves out the keys that it then sees again.
        const Value first_new = block * kKeyBlock;
        const Value first = minimum(first_new, static_cast<double>(source.length - kKeyBlock));
        const Value columns = first + iota(builder, {Type::s32, {kKeyBlock}});
        const KeysAndValues run = source.read({first, kKeyBlock});
        const PartialSoftmax merged = merge(
            {so_far[0], so_far[1], so_far[2]},
            attend_run(spec, source.attention, query, run, source.visible(columns) & (columns >= first_new)));
        return Values{merged.top, merged.sum, merged.weighted};
      });
  return {result[0], result[1], result[2]};
}

PartialSoftmax merge(const PartialSoftmax& a, const PartialSoftmax& b) {
  const Value top = maximum(a.top, b.top);
  const Value a_share = exp(a.top - top);
  const Value b_share = exp(b.top - top);
  return {top, a.sum * a_share + b.sum * b_share, a.weighted * a_share + b.weighted * b_share};
}

Value finish(const PartialSoftmax& partial) {
  return transpose(partial.weighted / partial.sum, {0, 3, 1, 2, 4});
}

}  // namespace stridewise::xla
