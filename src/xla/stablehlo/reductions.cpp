#include "xla/stablehlo/reductions.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <stdexcept>

#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"

namespace stridewise::xla {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

bool has_letter(std::string_view letters, char letter) {
  return letters.find(letter) != std::string_view::npos;
}

Dims places_of(std::string_view letters, std::string_view among) {
  Dims places;
  for (const char letter : letters) places.push_back(static_cast<int64_t>(among.find(letter)));
  return places;
}

std::string combining_region(Builder& builder, Type type, Value (*combine)(Operand, Operand)) {
  return builder.region({{type}, {type}},
                        [&](const Values& pair) { return Values{combine(pair[0], pair[1])}; });
}

Value reduce(const Value& x, const std::vector<int>& axes, double initial,
             Value (*combine)(Operand, Operand)) {
  Dims reduced;
  for (const int axis : axes) reduced.push_back(x.axis(axis));
  Dims kept = x.dims();
  Shape result{x.type()};
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (std::ranges::count(reduced, axis) > 0) {
      kept[axis] = 1;
    } else {
      result.dims.push_back(x.dim(axis));
    }
  }
  Builder& builder = *x.builder;
  const Value start = constant(builder, initial, {x.type()});
  return reshape(builder.emit("reduce", {x, start}, {result}, "dimensions = " + mlir_array(reduced),
                              {combining_region(builder, x.type(), combine)})[0],
                 kept);
}

// For floats and s32.
double largest_of(Type type) { return is_float(type) ? kInfinity : std::numeric_limits<int32_t>::max(); }

}  // namespace

Value einsum(std::string_view formula, const Value& a, const Value& b, std::optional<Type> sums) {
  const size_t comma = formula.find(',');
  const size_t arrow = formula.find("->");
  const std::string_view left = formula.substr(0, comma);
  const std::string_view right = formula.substr(comma + 1, arrow - comma - 1);
  const std::string_view wanted = formula.substr(arrow + 2);
  const auto require = [&](bool holds) {
    if (holds) return;
    throw std::logic_error(
        fmt::format("{} does not fit {} and {}", formula, shape_text(a.shape), shape_text(b.shape)));
  };
  require(std::ssize(left) == a.rank() && std::ssize(right) == b.rank());

  // dot_general's result has the batch axes, then the rest of a, then the rest of b.
  std::string batch;
  std::string contracted;
  std::string free;
  for (const char letter : left) {
    (!has_letter(right, letter) ? free : has_letter(wanted, letter) ? batch : contracted) += letter;
  }
  for (const char letter : right) {
    if (!has_letter(left, letter)) free += letter;
  }
  for (const char letter : batch + contracted)
    require(a.dims()[left.find(letter)] == b.dims()[right.find(letter)]);
  const std::string produced = batch + free;
  require(std::ranges::is_permutation(produced, wanted));

  Shape result{sums.value_or(a.type())};
  for (const char letter : produced) {
    result.dims.push_back(has_letter(left, letter) ? a.dims()[left.find(letter)]
                                                   : b.dims()[right.find(letter)]);
  }
  const std::string attributes = fmt::format(
      "dot_dimension_numbers = #stablehlo.dot<lhs_batching_dimensions = [{0}], rhs_batching_dimensions = "
      "[{1}], "
      "lhs_contracting_dimensions = [{2}], rhs_contracting_dimensions = [{3}]>, "
      "precision_config = [#stablehlo<precision {4}>, #stablehlo<precision {4}>]",
      fmt::join(places_of(batch, left), ", "), fmt::join(places_of(batch, right), ", "),
      fmt::join(places_of(contracted, left), ", "), fmt::join(places_of(contracted, right), ", "),
      a.type() == Type::f32 ? "HIGHEST" : "DEFAULT");
  return transpose(a.builder->emit("dot_general", {a, b}, {result}, attributes)[0],
                   places_of(wanted, produced));
}

Value reduce_sum(const Value& x, const std::vector<int>& axes) { return reduce(x, axes, 0, operator+); }

Value reduce_max(const Value& x, const std::vector<int>& axes) {
  return reduce(x, axes, -largest_of(x.type()) - 1, maximum);
}

Value running_sum(const Value& x) {
  Dims window(x.rank(), 1);
  window[0] = x.dim(0);
  std::vector<std::string> padding(x.rank(), "[0, 0]");
  padding[0] = fmt::format("[{}, 0]", x.dim(0) - 1);
  const std::string attributes =
      fmt::format("window_dimensions = {}, padding = dense<[{}]> : tensor<{}x2xi64>", mlir_array(window),
                  fmt::join(padding, ", "), x.rank());
  Builder& builder = *x.builder;
  return builder.emit("reduce_window", {x, constant(builder, 0, {x.type()})}, {x.shape}, attributes,
                      {combining_region(builder, x.type(), operator+)})[0];
}

Value argmax(const Value& x) {
  const Value numbers = where(equal(x, x), x, -kInfinity);
  const Value indices = iota(*x.builder, {Type::s32, x.dims()}, -1);
  const Value largest = where(equal(numbers, reduce_max(numbers, {-1})), indices, largest_of(Type::s32));
  return squeeze(reduce(largest, {-1}, largest_of(Type::s32), minimum), -1);
}

Values for_loop(const Value& count, const Values& initial,
                const std::function<Values(const Value&, const Values&)>& body) {
  Builder& builder = *count.builder;
  Values state = initial;  // the counter rides last
  state.push_back(constant(builder, 0, {Type::s32}));
  const std::vector<Shape> shapes = shapes_of(state);
  const std::string condition =
      builder.region(shapes, [&](const Values& now) { return Values{now.back() < count}; });
  const std::string step = builder.region(shapes, [&](const Values& now) {
    Values next = body(now.back(), {now.begin(), now.end() - 1});
    next.push_back(now.back() + 1);
    return next;
  });
  Values results = builder.emit("while", state, shapes, "", {condition, step});
  results.pop_back();
  return results;
}

}  // namespace stridewise::xla
