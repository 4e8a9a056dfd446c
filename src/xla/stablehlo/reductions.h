// Operations that combine many elements: products, reductions and loops.
#pragma once

#include <optional>

#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

/// A product as NumPy's einsum spells it: "bte,ehd->bthd". A letter occurs in at least two of the three.
/// `sums` is the result's type, if not the operands'. Products of f32 keep full precision on every device.
Value einsum(std::string_view formula, const Value& a, const Value& b, std::optional<Type> sums = {});

/// These keep each reduced axis as an axis of 1, so that the result broadcasts against `x`.
Value reduce_sum(const Value& x, const std::vector<int>& axes);
Value reduce_max(const Value& x, const std::vector<int>& axes);

/// Along the first axis, each element included.
Value running_sum(const Value& x);

/// The first index of the largest element along the last axis, which is dropped. NaN never wins.
Value argmax(const Value& x);

/// Calls `body(i, carried)` for i from 0 to `count`, an s32 scalar, and returns what the last call did.
Values for_loop(const Value& count, const Values& initial,
                const std::function<Values(const Value&, const Values&)>& body);

}  // namespace stridewise::xla
