#include "inference/plain_model.h"

#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "inference/plain_pass.h"

namespace stridewise {
namespace plain_model {

// Eight sums side by side lose less to rounding than one, and take less time.
float dot(const float* x, const float* y, size_t size) {
  std::array<float, 8> sums{};
  size_t i = 0;
  for (; i + sums.size() <= size; i += sums.size()) {
    for (size_t j = 0; j < sums.size(); ++j) sums[j] += x[i + j] * y[i + j];
  }
  for (; i < size; ++i) sums[0] += x[i] * y[i];
  return std::accumulate(sums.begin(), sums.end(), 0.0F);
}

float capped(float x, float cap) { return cap > 0 ? cap * std::tanh(x / cap) : x; }

float activated(Activation activation, double x) {
  switch (activation) {
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::gelu_tanh:
      return x * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x))) / 2;
    case Activation::gelu_erf: return x * (1 + std::erf(x / std::numbers::sqrt2)) / 2;
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::relu: break;
  }
  return std::max(x, 0.0);
}

void take_softmax(Floats& scores) {
  const float top = std::ranges::max(scores);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - top);
  for (float& score : scores) score /= sum;
}

Rows unit_rms(Rows rows, size_t size, float epsilon) {
  for (auto& [token, row] : rows) {
    for (size_t start = 0; start < row.size(); start += size) {
      const float factor = 1 / std::sqrt(dot(&row[start], &row[start], size) / size + epsilon);
      for (size_t i = start; i < start + size; ++i) row[i] *= factor;
    }
  }
  return rows;
}

Floats Pass::tensor(Role role, int part, bool bias) const {
  const TensorId id = {role, is_in_layer(role) ? layer : 0, part, bias};
  if (!ids.contains(id)) return {};
  const auto [rows, columns] = shape_of(model, id);
  Floats values(rows * columns);
  source.read_rows(id, 0, rows, values.data());
  return values;
}

Rows Pass::linear(const Rows& rows, Role role, int part) const {
  const Floats matrix = tensor(role, part);
  const Floats bias = tensor(role, part, true);
  Rows results;
  for (const auto& [token, row] : rows) {
    Floats& out = results[token] = bias;
    out.resize(matrix.size() / row.size());
    for (size_t i = 0; i < out.size(); ++i) out[i] += dot(row.data(), &matrix[i * row.size()], row.size());
  }
  return results;
}

Rows Pass::normed(Rows rows, Role role, std::optional<float> epsilon) const {
  const Floats weight = tensor(role);
  const Floats bias = tensor(role, 0, true);
  if (weight.empty()) return rows;
  for (auto& [token, row] : rows) {
    const float mean = bias.empty() ? 0 : std::accumulate(row.begin(), row.end(), 0.0) / row.size();
    for (float& value : row) value -= mean;
  }
  rows = unit_rms(std::move(rows), weight.size(), epsilon.value_or(model.norm_epsilon));
  for (auto& [token, row] : rows) {
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = row[i] * weight[i % weight.size()] + (bias.empty() ? 0 : bias[i]);
  }
  return rows;
}

namespace {

Rows times(Rows rows, float factor) {
  for (auto& [token, row] : rows) {
    for (float& value : row) value *= factor;
  }
  return rows;
}

Rows looked_up(const Pass& pass, Role table, std::span<const int32_t> indices) {
  Rows rows;
  for (int i = 0; i < std::ssize(indices); ++i) {
    rows[i].resize(shape_of(pass.model, {table}).columns);
    pass.source.read_rows({table}, indices[i], 1, rows[i].data());
  }
  return rows;
}

Rows embedded(const Pass& pass, std::span<const int32_t> tokens) {
  Rows x = times(looked_up(pass, Role::embedding, tokens), pass.model.embedding_scale);
  if (pass.model.learned_positions == 0) return x;
  std::vector<int32_t> positions(tokens.size());
  std::iota(positions.begin(), positions.end(), pass.past.length);
  return combined(x, looked_up(pass, Role::positions, positions), std::plus());
}

Rows side_inputs(const Pass& pass, const Rows& x, std::span<const int32_t> tokens) {
  if (pass.model.side_width == 0) return {};
  const Rows projected = pass.normed(
      times(pass.linear(x, Role::side_projection), 1 / std::sqrt(pass.model.width)), Role::side_norm);
  const Rows own = times(looked_up(pass, Role::side_embedding, tokens), std::sqrt(pass.model.side_width));
  return times(combined(projected, own, std::plus()), 1 / std::numbers::sqrt2);
}

// The dense one, or an expert.
Rows mlp(const Pass& pass, const Rows& rows, std::optional<int> expert = {}) {
  const Architecture& model = pass.model;
  const Rows ups = pass.linear(rows, expert ? Role::expert_up : Role::up, expert.value_or(0));
  const Rows gates =
      model.gated_mlp ? pass.linear(rows, expert ? Role::expert_gate : Role::gate, expert.value_or(0)) : ups;
  const Rows hidden = combined(ups, gates, [&](float up, float gate) {
    if (model.swiglu_limit == 0) return activated(model.activation, gate) * (model.gated_mlp ? up : 1);
    gate = std::min(gate, model.swiglu_limit);
    return (std::clamp(up, -model.swiglu_limit, model.swiglu_limit) + 1) * gate *
           activated(Activation::sigmoid, model.swiglu_alpha * gate);
  });
  return pass.linear(hidden, expert ? Role::expert_down : Role::down, expert.value_or(0));
}

// The indices of the `count` largest.
std::vector<int> best_of(std::span<const float> values, int count) {
  std::vector<int> order(values.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::stable_sort(order, std::greater(), [&](int index) { return values[index]; });
  order.resize(count);
  return order;
}

// By expert; 0 for those that are not chosen.
Floats expert_shares(const Pass& pass, Floats scores) {
  const ExpertSpec& spec = pass.spec().experts;
  if (!spec.sigmoid_scores) take_softmax(scores);
  for (float& score : scores) score = spec.sigmoid_scores ? activated(Activation::sigmoid, score) : score;
  Floats ranks = scores;
  if (spec.choice_bias)
    std::ranges::transform(scores, pass.tensor(Role::choice_bias), ranks.begin(), std::plus());
  const size_t size = spec.count / spec.groups;
  Floats group_ranks(spec.groups);
  for (size_t group = 0; spec.groups > 1 && group < group_ranks.size(); ++group) {
    for (const int index : best_of({&ranks[group * size], size}, 2))
      group_ranks[group] += ranks[group * size + index];
  }
  Floats allowed(spec.count, -INFINITY);
  for (const int group : best_of(group_ranks, spec.chosen_groups))
    std::copy_n(&ranks[group * size], size, &allowed[group * size]);

  Floats shares(spec.count);
  for (const int expert : best_of(allowed, spec.chosen)) shares[expert] = scores[expert];
  const float sum = spec.shares_sum_to_one ? std::accumulate(shares.begin(), shares.end(), 1e-20F) : 1;
  for (float& share : shares) share *= spec.scale / sum;
  if (spec.own_norms)
    std::ranges::transform(shares, pass.tensor(Role::expert_scales), shares.begin(), std::multiplies());
  return shares;
}

Rows mixed_experts(const Pass& pass, const Rows& rows, Rows shares) {
  for (auto& [token, row] : shares) row = expert_shares(pass, row);
  Rows sums = times(rows, 0);
  for (int expert = 0; expert < pass.spec().experts.count; ++expert) {
    for (const auto& [token, row] : mlp(pass, rows, expert)) {
      for (size_t i = 0; i < row.size(); ++i) sums[token][i] += shares[token][expert] * row[i];
    }
  }
  return sums;
}

Rows feed_forward(const Pass& pass, const Rows& x) {
  const ExpertSpec& experts = pass.spec().experts;
  const Rows in = pass.normed(x, Role::mlp_norm);
  Rows dense = pass.spec().mlp_width > 0 ? mlp(pass, in) : times(in, 0);
  if (experts.count == 0) return dense;
  if (experts.own_norms) {
    const Rows logits =
        times(pass.linear(pass.normed(x, Role::router_norm), Role::router), 1 / std::sqrt(pass.model.width));
    return combined(
        pass.normed(dense, Role::post_dense_norm),
        pass.normed(mixed_experts(pass, pass.normed(x, Role::expert_norm), logits), Role::post_expert_norm),
        std::plus());
  }
  for (const auto& [token, gate] : pass.linear(in, Role::dense_gate)) {
    for (float& value : dense[token])
      value *= gate.empty() ? 1 : activated(Activation::sigmoid, gate.front());
  }
  return combined(dense, mixed_experts(pass, in, pass.linear(in, Role::router)), std::plus());
}

Rows side_branch(const Pass& pass, const Rows& x, const Rows& sides) {
  Rows hidden = pass.linear(x, Role::side_gate);
  for (auto& [token, row] : hidden) {
    for (size_t i = 0; i < row.size(); ++i)
      row[i] = activated(pass.model.activation, row[i]) * sides.at(token)[pass.layer * row.size() + i];
  }
  return pass.linear(hidden, Role::side_out);
}

Rows logits_of(Pass pass, std::span<const int32_t> tokens, const std::set<int>& wanted) {
  const Architecture& model = pass.model;
  Rows x = embedded(pass, tokens);
  const Rows sides = side_inputs(pass, x, tokens);
  std::vector<KeysAndValues> by_layer(model.depth());
  const auto add = [&](const Rows& branch, Role norm) {
    x = combined(x, times(pass.normed(branch, norm), model.branch_scale), std::plus());
  };
  for (; pass.layer < model.depth(); ++pass.layer) {
    const Rows all = pass.normed(x, Role::attention_norm);
    if (pass.layer + 1 == model.depth())
      std::erase_if(x, [&](const auto& row) { return !wanted.contains(row.first); });
    add(pass.linear(mix_tokens(pass, all, pass.normed(x, Role::attention_norm), by_layer),
                    Role::attention_out),
        Role::post_attention_norm);
    add(feed_forward(pass, x), Role::post_mlp_norm);
    if (model.side_width > 0) add(side_branch(pass, x, sides), Role::post_side_norm);
    if (pass.spec().output_scale) x = times(x, pass.tensor(Role::layer_scale).front());
  }
  Rows logits =
      pass.linear(pass.normed(x, Role::final_norm), model.tied_output ? Role::embedding : Role::output);
  for (auto& [token, row] : logits) {
    for (float& logit : row) logit = capped(logit * model.logit_scale, model.logit_cap);
  }
  return logits;
}

}  // namespace
}  // namespace plain_model

std::map<int, std::vector<float>> plain_logits(const Architecture& model, const WeightSource& source,
                                               std::span<const int32_t> tokens, const std::set<int>& wanted,
                                               const PlainPast& past) {
  const std::vector<TensorId> listed = tensors_of(model);
  const std::set<TensorId> ids(listed.begin(), listed.end());
  const bool is_long =
      model.is_long(std::max<int64_t>(past.planned_length, past.length + std::ssize(tokens)));
  return plain_model::logits_of({model, source, past, ids, is_long}, tokens, wanted);
}

}  // namespace stridewise
