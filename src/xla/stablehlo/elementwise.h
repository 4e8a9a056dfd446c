// Constants, and operations on each element. Operands broadcast as in NumPy; their types must agree.
#pragma once

#include <span>

#include "xla/stablehlo/builder.h"

namespace stridewise::xla {

/// An array of `shape` that holds `number` everywhere.
Value constant(Builder& builder, double number, const Shape& shape);
Value constant(Builder& builder, std::span<const float> numbers);
Value constant(Builder& builder, std::span<const int32_t> numbers);
/// Each element's index along `axis`.
Value iota(Builder& builder, const Shape& shape, int axis = 0);

Value convert(const Value& x, Type type);
Value bitcast(const Value& x, Type type);  ///< between types of one width

/// A value, or a plain number that takes the other operand's type.
class Operand {
 public:
  Operand(const Value& value) : value_(&value) {}
  Operand(double number) : number_(number) {}

  const Value* value() const { return value_; }
  Value beside(const Value& other) const;

 private:
  const Value* value_ = nullptr;
  double number_ = 0;
};

Value operator+(Operand a, Operand b);
Value operator-(Operand a, Operand b);
Value operator*(Operand a, Operand b);
Value operator/(Operand a, Operand b);
Value operator%(Operand a, Operand b);  ///< with the sign of `a`
Value operator&(Operand a, Operand b);
Value operator|(Operand a, Operand b);
Value operator^(Operand a, Operand b);
Value operator<<(Operand a, Operand b);
Value operator>>(Operand a, Operand b);  ///< shifts zeros in
Value maximum(Operand a, Operand b);
Value minimum(Operand a, Operand b);

Value operator<(Operand a, Operand b);
Value operator<=(Operand a, Operand b);
Value operator>(Operand a, Operand b);
Value operator>=(Operand a, Operand b);
Value equal(Operand a, Operand b);

/// `a` where `condition` holds, else `b`.
Value where(const Value& condition, Operand a, Operand b);

Value operator-(const Value& x);
Value operator~(const Value& x);
Value abs(const Value& x);
Value exp(const Value& x);
Value log(const Value& x);
Value sqrt(const Value& x);
Value rsqrt(const Value& x);
Value tanh(const Value& x);
Value sigmoid(const Value& x);
Value sin(const Value& x);
Value cos(const Value& x);
Value round_to_even(const Value& x);

}  // namespace stridewise::xla
