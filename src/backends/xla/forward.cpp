// Activations have the engine's `dtype` between operations; norms, RoPE and sums are computed in f32.
#include "backends/xla/forward.h"

#include <cmath>
#include <numbers>

#include "backends/xla/softmax.h"
#include "xla/stablehlo/elementwise.h"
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

Value activate(Activation activation, const Value& x) {
  switch (activation) {
    case Activation::silu: return x * sigmoid(x);
    case Activation::gelu_tanh:
      return 0.5 * x * (1 + tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf: return 0.5 * x * (1 + error_function(x / std::numbers::sqrt2));
    case Activation::relu: break;
  }
  return maximum(x, 0);
}

Value mean_of_rows(const Value& x) { return reduce_sum(x, {-1}) / static_cast<double>(x.dim(-1)); }

// [tokens, experts]: a softmax over each token's `chosen` largest logits, and 0 for the rest.
Value expert_shares(const Value& logits, int chosen) {
  const Value own = unsqueeze(logits, -1);
  const Value others = unsqueeze(logits, -2);
  const Shape pairs = {Type::s32, {logits.dim(-1), logits.dim(-1)}};
  const Value earlier = iota(*logits.builder, pairs, 1) < iota(*logits.builder, pairs, 0);
  const Value ahead = (others > own) | (equal(others, own) & earlier);
  const Value rank = squeeze(reduce_sum(convert(ahead, Type::s32), {-1}), -1);
  const Value shares = where(rank < chosen, exp(logits - reduce_max(logits, {-1})), 0);
  return shares / reduce_sum(shares, {-1});
}

struct Rotation {
  Value cosines;  ///< [tokens, 1, dim / 2]
  Value sines;
};

std::optional<Rotation> rotation_at(const Architecture& model, const Value& positions) {
  if (model.rope_frequencies.empty()) return std::nullopt;
  const Value angles = reshape(convert(positions, Type::f32), {-1, 1, 1}) *
                       constant(*positions.builder, model.rope_frequencies);
  return Rotation{cos(angles), sin(angles)};
}

Value rotate(const Value& x, const Rotation& by) {
  const int64_t half = x.dim(-1) / 2;
  const Value wide = convert(x, Type::f32);
  const Value a = slice(wide, -1, 0, half);
  const Value b = slice(wide, -1, half, half);
  return convert(concatenate({a * by.cosines - b * by.sines, b * by.cosines + a * by.sines}, -1), x.type());
}

// The operations of one layer, or with the default layer those outside any.
struct Equations {
  const Architecture& model;
  const Weights& weights;
  Layer layer;

  Value linear(const Value& x, Role role) const { return convert(weights.project(x, role, layer), x.type()); }

  // A norm that the model lacks changes nothing, and one with a bias is a layer norm.
  Value norm(const Value& x, Role role) const {
    const std::optional<Value> gain = weights.find(role, layer);
    if (!gain) return x;
    const std::optional<Value> bias = weights.find(role, layer, /*bias=*/true);
    Value y = convert(x, Type::f32);
    if (bias) y = y - mean_of_rows(y);
    y = y * rsqrt(mean_of_rows(y * y) + model.norm_epsilon) * convert(*gain, Type::f32);
    return convert(bias ? y + convert(*bias, Type::f32) : y, x.type());
  }

  Value embed(const Value& tokens, const Value& positions) const {
    const Scope scope(*tokens.builder, "embedding");
    Value x = weights.look_up(Role::embedding, tokens) * model.embedding_scale;
    if (model.learned_positions > 0)  // only timing runs go past its end
      x = x + weights.look_up(Role::positions, positions % model.learned_positions);
    return x;
  }

  Value attention(const Value& x, const PassInput& input, const std::optional<Rotation>& rotation) const {
    const Scope scope(*x.builder, "attention");
    const auto heads = [&](Role role) { return reshape(linear(x, role), {x.dim(0), -1, model.head_dim}); };
    const auto placed = [&](const Value& head) { return rotation ? rotate(head, *rotation) : head; };
    const Value query = placed(norm(heads(Role::query), Role::query_norm));
    const Value key = placed(norm(heads(Role::key), Role::key_norm));
    return linear(input.attend(layer, {query, key, heads(Role::value)}), Role::attention_out);
  }

  Value expand_and_contract(const Value& x) const {
    const Value up = weights.project(x, Role::up, layer);
    const Value hidden = model.gated_mlp
                             ? activate(model.activation, weights.project(x, Role::gate, layer)) * up
                             : activate(model.activation, up);
    return linear(convert(hidden, x.type()), Role::down);
  }

  // Every expert computes every token, which keeps the shapes static.
  Value mlp(const Value& x) const {
    const Scope scope(*x.builder, "mlp");
    if (model.experts == 1) return expand_and_contract(x);
    const Value shares = expert_shares(weights.project(x, Role::router, layer), model.experts_per_token);
    const Value outputs = expand_and_contract(broadcast(x, {model.experts, x.dim(0), x.dim(1)}));
    const Value mixed =
        reduce_sum(convert(outputs, Type::f32) * unsqueeze(transpose(shares, {1, 0}), -1), {0});
    return convert(squeeze(mixed, 0), x.type());
  }

  Value block(Value x, const PassInput& input, const std::optional<Rotation>& rotation) const {
    x = with_sharding(x, input.by_token);
    x = x + norm(attention(norm(x, Role::attention_norm), input, rotation), Role::post_attention_norm);
    x = with_sharding(x, input.by_token);
    return x + norm(mlp(norm(x, Role::mlp_norm)), Role::post_mlp_norm);
  }
};

}  // namespace

Value run_layers(const ProgramSpec& spec, const Weights& weights, const PassInput& input) {
  const Architecture& model = spec.architecture;
  Builder& builder = *input.tokens.builder;
  const std::optional<Rotation> rotation = rotation_at(model, input.positions);
  Value x =
      convert(Equations{model, weights}.embed(input.tokens, input.positions), array_type(spec.engine.dtype));
  if (!scans_layers(spec)) {
    for (int number = 0; number < model.layers; ++number) {
      const Scope scope(builder, "layer_" + std::to_string(number));
      x = Equations{model, weights, {number}}.block(x, input, rotation);
    }
    return x;
  }
  const auto carry = [&] {
    Values carried = input.written;
    carried.push_back(x);
    return carried;
  };
  const auto resume = [&](const Values& carried) {
    input.written.assign(carried.begin(), carried.end() - 1);
    x = carried.back();
  };
  const Scope scope(builder, "layers");
  resume(for_loop(constant(builder, model.layers, {Type::s32}), carry(),
                  [&](const Value& counter, const Values& carried) {
                    resume(carried);
                    x = Equations{model, weights, {0, counter}}.block(x, input, rotation);
                    return carry();
                  }));
  return x;
}

Value output_logits(const ProgramSpec& spec, const Weights& weights, const Value& x) {
  const Architecture& model = spec.architecture;
  const Scope scope(*x.builder, "logits");
  const Value normed = Equations{model, weights}.norm(x, Role::final_norm);
  const Value logits = weights.project(normed, model.tied_output ? Role::embedding : Role::output);
  return soft_cap(logits * model.logit_scale, model.logit_cap);
}

}  // namespace stridewise::xla
