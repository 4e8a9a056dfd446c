#include "xla/stablehlo/elementwise.h"

#include <fmt/format.h>

#include <algorithm>
#include <bit>
#include <stdexcept>
#include <utility>

#include "base/text.h"
#include "xla/stablehlo/layout.h"

namespace stridewise::xla {
namespace {

Value literal(Builder& builder, std::string_view elements, const Shape& shape) {
  return builder.emit("constant", {}, {shape},
                      fmt::format("value = dense<{}> : {}", elements, mlir_type(shape)))[0];
}

// In hexadecimal, which is exact and can spell infinity.
std::string float_literal(float number) { return fmt::format("0x{:08X}", std::bit_cast<uint32_t>(number)); }

Value scalar(Builder& builder, double number, Type type) {
  if (is_float(type))
    return convert(literal(builder, float_literal(static_cast<float>(number)), {Type::f32}), type);
  if (type == Type::pred) return literal(builder, number != 0 ? "true" : "false", {type});
  return literal(builder, std::to_string(static_cast<int64_t>(number)), {type});
}

Dims common_dims(Dims a, Dims b) {
  if (a.size() < b.size()) std::swap(a, b);
  const size_t offset = a.size() - b.size();
  for (size_t i = 0; i < b.size(); ++i) a[offset + i] = std::max(a[offset + i], b[i]);
  return a;
}

// Both as values of one shape. `peer` lends its builder and dimensions.
Values aligned(Operand a, Operand b, const Value* peer = nullptr) {
  const Value* typed = a.value() != nullptr ? a.value() : b.value();
  if (typed == nullptr) throw std::logic_error("one operand must be a value");
  const Value left = a.beside(*typed);
  const Value right = b.beside(*typed);
  if (left.type() != right.type()) {
    throw std::logic_error(fmt::format("{} meets {}", shape_text(left.shape), shape_text(right.shape)));
  }
  const Dims dims =
      common_dims(common_dims(left.dims(), right.dims()), peer != nullptr ? peer->dims() : Dims{});
  return {broadcast(left, dims), broadcast(right, dims)};
}

Value binary(std::string_view operation, Operand a, Operand b) {
  const Values operands = aligned(a, b);
  return operands[0].builder->emit(operation, operands, {operands[0].shape})[0];
}

Value compare(std::string_view direction, Operand a, Operand b) {
  const Values operands = aligned(a, b);
  return operands[0].builder->emit(
      "compare", operands, {{Type::pred, operands[0].dims()}},
      fmt::format("comparison_direction = #stablehlo<comparison_direction {}>", direction))[0];
}

Value unary(std::string_view operation, const Value& x) {
  return x.builder->emit(operation, {x}, {x.shape})[0];
}

}  // namespace

Value constant(Builder& builder, double number, const Shape& shape) {
  return broadcast(scalar(builder, number, shape.type), shape.dims);
}

Value constant(Builder& builder, std::span<const float> numbers) {
  return literal(builder, fmt::format("[{}]", join(numbers, ", ", float_literal)),
                 {Type::f32, {std::ssize(numbers)}});
}

Value constant(Builder& builder, std::span<const int32_t> numbers) {
  return literal(builder, fmt::format("[{}]", fmt::join(numbers, ", ")), {Type::s32, {std::ssize(numbers)}});
}

Value iota(Builder& builder, const Shape& shape, int axis) {
  return builder.emit("iota", {}, {shape},
                      fmt::format("iota_dimension = {} : i64", axis < 0 ? axis + shape.rank() : axis))[0];
}

Value convert(const Value& x, Type type) {
  return x.type() == type ? x : x.builder->emit("convert", {x}, {{type, x.dims()}})[0];
}

Value bitcast(const Value& x, Type type) {
  return x.builder->emit("bitcast_convert", {x}, {{type, x.dims()}})[0];
}

Value Operand::beside(const Value& other) const {
  return value_ != nullptr ? *value_ : scalar(*other.builder, number_, other.type());
}

Value operator+(Operand a, Operand b) { return binary("add", a, b); }
Value operator-(Operand a, Operand b) { return binary("subtract", a, b); }
Value operator*(Operand a, Operand b) { return binary("multiply", a, b); }
Value operator/(Operand a, Operand b) { return binary("divide", a, b); }
Value operator%(Operand a, Operand b) { return binary("remainder", a, b); }
Value operator&(Operand a, Operand b) { return binary("and", a, b); }
Value operator|(Operand a, Operand b) { return binary("or", a, b); }
Value operator^(Operand a, Operand b) { return binary("xor", a, b); }
Value operator<<(Operand a, Operand b) { return binary("shift_left", a, b); }
Value operator>>(Operand a, Operand b) { return binary("shift_right_logical", a, b); }
Value maximum(Operand a, Operand b) { return binary("maximum", a, b); }
Value minimum(Operand a, Operand b) { return binary("minimum", a, b); }

Value operator<(Operand a, Operand b) { return compare("LT", a, b); }
Value operator<=(Operand a, Operand b) { return compare("LE", a, b); }
Value operator>(Operand a, Operand b) { return compare("GT", a, b); }
Value operator>=(Operand a, Operand b) { return compare("GE", a, b); }
Value equal(Operand a, Operand b) { return compare("EQ", a, b); }

Value where(const Value& condition, Operand a, Operand b) {
  const Values choices = aligned(a, b, &condition);
  const Shape& shape = choices[0].shape;
  return condition.builder->emit("select", {broadcast(condition, shape.dims), choices[0], choices[1]},
                                 {shape})[0];
}

Value operator-(const Value& x) { return unary("negate", x); }
Value operator~(const Value& x) { return unary("not", x); }
Value abs(const Value& x) { return unary("abs", x); }
Value exp(const Value& x) { return unary("exponential", x); }
Value log(const Value& x) { return unary("log", x); }
Value sqrt(const Value& x) { return unary("sqrt", x); }
Value rsqrt(const Value& x) { return unary("rsqrt", x); }
Value tanh(const Value& x) { return unary("tanh", x); }
Value sigmoid(const Value& x) { return unary("logistic", x); }
Value sin(const Value& x) { return unary("sine", x); }
Value cos(const Value& x) { return unary("cosine", x); }
Value round_to_even(const Value& x) { return unary("round_nearest_even", x); }

}  // namespace stridewise::xla
