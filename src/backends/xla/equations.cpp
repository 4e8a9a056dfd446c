#include "backends/xla/equations.h"

#include <cmath>
#include <numbers>

#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

// StableHLO has none. Abramowitz and Stegun's 7.1.26, within 1.5e-7.
Value error_function(const Value& x) {
  const Value t = 1 / (1 + 0.3275911 * abs(x));
  const Value series =
      t * (0.254829592 + t * (-0.284496736 + t * (1.421413741 + t * (-1.453152027 + t * 1.061405429))));
  const Value magnitude = 1 - series * exp(-(x * x));
  return where(x < 0, -magnitude, magnitude);
}

Value mean_of_rows(const Value& x) { return reduce_sum(x, {-1}) / static_cast<double>(x.dim(-1)); }

}  // namespace

Value activate(Activation activation, const Value& x) {
  switch (activation) {
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu_tanh:
      return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf: return 0.5 * x * (1 + error_function(x / std::numbers::sqrt2));
    case Activation::sigmoid: return sigmoid(x);
    case Activation::relu: break;
  }
  return maximum(x, 0);
}

Value unit_rms(const Value& x, float epsilon) { return x * rsqrt(mean_of_rows(x * x) + epsilon); }

Value Equations::linear(const Value& x, Role role) const {
  return convert(weights.project(x, role, layer), x.type());
}

std::optional<Value> Equations::vector(Role role, bool bias) const {
  const std::optional<Value> found = weights.find(role, layer, bias);
  return found ? std::optional(convert(*found, Type::f32)) : std::nullopt;
}

Value Equations::norm(const Value& x, Role role, std::optional<float> epsilon) const {
  const std::optional<Value> gain = vector(role);
  if (!gain) return x;
  const std::optional<Value> bias = vector(role, /*bias=*/true);
  Value y = convert(x, Type::f32);
  if (bias) y = y - mean_of_rows(y);
  y = unit_rms(y, epsilon.value_or(model.norm_epsilon)) * *gain;
  return convert(bias ? y + *bias : y, x.type());
}

}  // namespace stridewise::xla
