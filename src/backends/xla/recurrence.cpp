#include "backends/xla/recurrence.h"

#include "base/numbers.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

constexpr int64_t kDeltaChunk = 32;

Value step_delta_rule(const DeltaInput& input, Value& state) {
  const Value keys = unsqueeze(input.keys, -1);
  state = state * unsqueeze(exp(input.log_decays), -1);
  state = state + keys * ((unsqueeze(input.values, -2) - reduce_sum(keys * state, {-2})) *
                          unsqueeze(input.strengths, -1));
  return squeeze(reduce_sum(unsqueeze(input.queries, -1) * state, {-2}), -2);
}

// [tokens, heads, d] to [chunks, heads, token in its chunk, d], with zeros from `length` on.
Value in_chunks(Value x, const Value& length) {
  x = where(iota(*x.builder, {Type::s32, {x.dim(0), 1, 1}}) < length, x, 0);
  const int64_t missing = round_up(x.dim(0), kDeltaChunk) - x.dim(0);
  if (missing > 0)
    x = concatenate({x, constant(*x.builder, 0, {Type::f32, {missing, x.dim(1), x.dim(2)}})}, 0);
  return transpose(reshape(x, {-1, kDeltaChunk, x.dim(1), x.dim(2)}), {0, 2, 1, 3});
}

// The inverse of 1 + the part of `matrix` below its diagonal. Blocks along the diagonal are joined in pairs,
// which unlike a power series stays accurate.
Value unit_lower_inverse(const Value& matrix, const Value& row, const Value& column) {
  Value inverse = broadcast(convert(equal(row, column), Type::f32), matrix.dims());
  for (int size = 1; size < kDeltaChunk; size *= 2) {
    const Value joins = equal(row / (2 * size), column / (2 * size)) & (row / size > column / size);
    inverse = inverse -
              einsum("nhtu,nhus->nhts", einsum("nhtu,nhus->nhts", inverse, where(joins, matrix, 0)), inverse);
  }
  return inverse;
}

// Within a chunk all is matrix products; only the state goes from one chunk to the next. t and s count
// tokens.
Value chunked_delta_rule(const DeltaInput& input, const Value& length, Value& state) {
  Builder& builder = *length.builder;
  const Value queries = in_chunks(input.queries, length);
  const Value keys = in_chunks(input.keys, length);
  const Value values = in_chunks(input.values, length);
  const Value strengths = in_chunks(input.strengths, length);
  const Value row = iota(builder, {Type::s32, {kDeltaChunk, kDeltaChunk}}, 0);
  const Value column = iota(builder, {Type::s32, {kDeltaChunk, kDeltaChunk}}, 1);

  const Value from_start =
      reduce_sum(where(row >= column, transpose(in_chunks(input.log_decays, length), {0, 1, 3, 2}), 0), {-1});
  const Value in_all = slice(from_start, 2, kDeltaChunk - 1, 1);
  const Value between =
      where(row >= column, exp(minimum(from_start - transpose(from_start, {0, 1, 3, 2}), 0)), 0);
  const Value answers = einsum("nhtk,nhsk->nhts", queries, keys) * between;
  const Value solver =
      unit_lower_inverse(einsum("nhtk,nhsk->nhts", keys, keys) * between * strengths, row, column);
  const Value own_changes = einsum("nhts,nhsv->nhtv", solver, values * strengths);
  const Value recallers = einsum("nhts,nhsk->nhtk", solver, keys * strengths * exp(from_start));
  const Value askers = queries * exp(from_start);
  const Value writers = keys * exp(in_all - from_start);

  const Values last = for_loop(
      constant(builder, static_cast<double>(keys.dim(0)), {Type::s32}),
      {state, constant(builder, 0, values.shape)}, [&](const Value& chunk, const Values& carried) {
        const auto own = [&](const Value& x) { return dynamic_slice(x, 0, chunk, 1); };
        const Value changes = own(own_changes) - einsum("nhtk,nhkv->nhtv", own(recallers), carried[0]);
        const Value outputs = einsum("nhtk,nhkv->nhtv", own(askers), carried[0]) +
                              einsum("nhts,nhsv->nhtv", own(answers), changes);
        return Values{carried[0] * exp(own(in_all)) + einsum("nhsk,nhsv->nhkv", own(writers), changes),
                      dynamic_update(carried[1], outputs, {{0, chunk}})};
      });
  state = last[0];
  return slice(reshape(transpose(last[1], {0, 2, 1, 3}), {-1, values.dim(1), values.dim(3)}), 0, 0,
               input.values.dim(0));
}

}  // namespace

Value convolve(const Value& x, const Value& weights, States& states) {
  Value& history = states.arrays.at(states.next++);
  const int64_t kept = history.dim(1);
  const Value inputs = concatenate({history, unsqueeze(x, states.prompt_length ? 0 : 1)}, 1);
  history = states.prompt_length ? dynamic_slice(inputs, 1, *states.prompt_length, kept)
                                 : slice(inputs, 1, 1, kept);
  const auto term = [&](int64_t tap) {
    return slice(inputs, 1, tap, inputs.dim(1) - kept) * slice(weights, 0, tap, 1);
  };
  Value sum = term(0);
  for (int64_t tap = 1; tap <= kept; ++tap) sum = sum + term(tap);
  return reshape(sum, x.dims());
}

Value apply_delta_rule(const DeltaInput& input, States& states) {
  Value& state = states.arrays.at(states.next++);
  return states.prompt_length ? chunked_delta_rule(input, *states.prompt_length, state)
                              : step_delta_rule(input, state);
}

}  // namespace stridewise::xla
