#include "inference/plain_model.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "model/tensors.h"

namespace stridewise {
namespace {

using FloatList = std::vector<float>;
using TokenRows = std::map<int, FloatList>;  // by the token's index

// Eight sums side by side lose less to rounding than one, and take less time.
float plain_dot(const float* x, const float* y, size_t size) {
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
    case Activation::relu: break;
  }
  return std::max(x, 0.0);
}

void take_softmax(FloatList& scores) {
  const float top = std::ranges::max(scores);
  double sum = 0;
  for (float& score : scores) sum += score = std::exp(score - top);
  for (float& score : scores) score /= sum;
}

void add_rows(TokenRows& rows, const TokenRows& more) {
  for (auto& [token, row] : rows) std::ranges::transform(row, more.at(token), row.begin(), std::plus());
}

class PlainPass {
 public:
  PlainPass(const Architecture& model, const WeightSource& source, const PlainPast& past)
      : model_(model), source_(source), past_(past) {}

  TokenRows run(std::span<const int32_t> tokens, const std::set<int>& wanted) const {
    TokenRows x;
    for (int i = 0; i < std::ssize(tokens); ++i) x[i] = embedded(tokens[i], past_.length + i);
    for (int layer = 0; layer < model_.layers; ++layer) {
      TokenRows in = normed(x, Role::attention_norm, layer);
      const TokenRows keys = placed(linear(in, {Role::key, layer}), Role::key_norm, layer);
      const TokenRows values = linear(in, {Role::value, layer});
      const auto is_done = [&](const auto& row) {
        return layer + 1 == model_.layers && !wanted.contains(row.first);
      };
      std::erase_if(x, is_done);
      std::erase_if(in, is_done);
      TokenRows heads = placed(linear(in, {Role::query, layer}), Role::query_norm, layer);
      for (int kv_head = 0; kv_head < model_.kv_heads; ++kv_head) attend(heads, keys, values, kv_head, layer);
      add_rows(x, normed(linear(heads, {Role::attention_out, layer}), Role::post_attention_norm, layer));
      add_rows(x, normed(mlp(normed(x, Role::mlp_norm, layer), layer), Role::post_mlp_norm, layer));
    }
    TokenRows logits =
        linear(normed(x, Role::final_norm, 0), {model_.tied_output ? Role::embedding : Role::output});
    for (auto& [token, row] : logits) {
      for (float& logit : row) logit = capped(logit * model_.logit_scale, model_.logit_cap);
    }
    return logits;
  }

 private:
  // Empty if the model has no such tensor.
  FloatList tensor(const TensorId& id) const {
    if (std::ranges::count(ids_, id) == 0) return {};
    const auto [rows, columns] = shape_of(model_, id);
    FloatList values(rows * columns);
    source_.read_rows(id, 0, rows, values.data());
    return values;
  }

  FloatList embedded(int32_t token, int position) const {
    FloatList row(model_.width);
    FloatList learned(model_.width);
    source_.read_rows({Role::embedding}, token, 1, row.data());
    if (model_.learned_positions > 0) source_.read_rows({Role::positions}, position, 1, learned.data());
    for (int i = 0; i < model_.width; ++i) row[i] = row[i] * model_.embedding_scale + learned[i];
    return row;
  }

  TokenRows linear(const TokenRows& rows, const TensorId& id) const {
    const FloatList matrix = tensor(id);
    const FloatList bias = tensor({id.role, id.layer, id.expert, true});
    TokenRows results;
    for (const auto& [token, row] : rows) {
      FloatList& out = results[token] = bias;
      out.resize(matrix.size() / row.size());
      for (size_t i = 0; i < out.size(); ++i)
        out[i] += plain_dot(row.data(), &matrix[i * row.size()], row.size());
    }
    return results;
  }

  // A weight shorter than a row is that of a head, and each head is normed by itself.
  TokenRows normed(TokenRows rows, Role role, int layer) const {
    const FloatList weight = tensor({role, layer});
    const FloatList bias = tensor({role, layer, 0, true});
    const size_t size = weight.size();
    for (auto& [token, row] : rows) {
      for (size_t start = 0; size > 0 && start < row.size(); start += size) {
        const std::span x(&row[start], size);
        const float mean = bias.empty() ? 0 : std::accumulate(x.begin(), x.end(), 0.0) / size;
        for (float& value : x) value -= mean;
        const float factor = 1 / std::sqrt(plain_dot(x.data(), x.data(), size) / size + model_.norm_epsilon);
        for (size_t i = 0; i < size; ++i) x[i] = x[i] * factor * weight[i] + (bias.empty() ? 0 : bias[i]);
      }
    }
    return rows;
  }

  // The norm of each head, then RoPE.
  TokenRows placed(TokenRows rows, Role norm, int layer) const {
    rows = normed(std::move(rows), norm, layer);
    const size_t half = model_.rope_frequencies.size();
    for (auto& [token, row] : rows) {
      for (size_t i = 0; i < half; ++i) {
        const float angle = static_cast<float>(past_.length + token) * model_.rope_frequencies[i];
        const float cosine = std::cos(angle);
        const float sine = std::sin(angle);
        for (size_t at = i; at < row.size(); at += model_.head_dim) {
          const float first = row[at];
          row[at] = first * cosine - row[at + half] * sine;
          row[at + half] = row[at + half] * cosine + first * sine;
        }
      }
    }
    return rows;
  }

  // Replaces the queries that share one KV head by their outputs.
  void attend(TokenRows& heads, const TokenRows& new_keys, const TokenRows& new_values, int kv_head,
              int layer) const {
    const size_t dims = model_.head_dim;
    const size_t length = past_.length + new_keys.size();
    FloatList keys(length * dims);    // [position, dim]
    FloatList values(length * dims);  // [dim, position]
    FloatList value(dims);
    for (int position = 0; position < static_cast<int>(length); ++position) {
      if (position < past_.length) {
        past_.read(position, kv_head, {&keys[position * dims], dims}, value);
      } else {
        std::copy_n(&new_keys.at(position - past_.length)[kv_head * dims], dims, &keys[position * dims]);
        std::copy_n(&new_values.at(position - past_.length)[kv_head * dims], dims, value.begin());
      }
      for (size_t d = 0; d < dims; ++d) values[d * length + position] = value[d];
    }
    for (auto& [token, row] : heads) {
      const int end = past_.length + token + 1;
      const int begin = model_.window(layer) > 0 ? std::max(end - model_.window(layer), 0) : 0;
      FloatList weights(end - begin);
      for (int member = 0; member < model_.group_size(); ++member) {
        float* head = &row[(kv_head * model_.group_size() + member) * dims];
        for (size_t i = 0; i < weights.size(); ++i)
          weights[i] = capped(model_.query_scale * plain_dot(head, &keys[(begin + i) * dims], dims),
                              model_.attention_cap);
        take_softmax(weights);
        for (size_t d = 0; d < dims; ++d)
          head[d] = plain_dot(weights.data(), &values[d * length + begin], weights.size());
      }
    }
  }

  TokenRows expert(const TokenRows& rows, int layer, int number) const {
    TokenRows hidden = linear(rows, {Role::up, layer, number});
    const TokenRows gates = linear(rows, {Role::gate, layer, number});
    for (auto& [token, row] : hidden) {
      const FloatList& gate = gates.at(token);
      for (size_t i = 0; i < row.size(); ++i)
        row[i] = gate.empty() ? activated(model_.activation, row[i])
                              : activated(model_.activation, gate[i]) * row[i];
    }
    return linear(hidden, {Role::down, layer, number});
  }

  TokenRows mlp(const TokenRows& rows, int layer) const {
    if (model_.experts == 1) return expert(rows, layer, 0);
    TokenRows shares = linear(rows, {Role::router, layer});
    TokenRows sums;
    for (auto& [token, logits] : shares) {
      FloatList ranked = logits;
      std::ranges::sort(ranked, std::greater());
      std::ranges::replace_if(
          logits, [&](float logit) { return logit < ranked[model_.experts_per_token - 1]; }, -INFINITY);
      take_softmax(logits);
      sums[token].resize(model_.width);
    }
    for (int number = 0; number < model_.experts; ++number) {
      for (const auto& [token, row] : expert(rows, layer, number)) {
        for (int i = 0; i < model_.width; ++i) sums[token][i] += shares[token][number] * row[i];
      }
    }
    return sums;
  }

  const Architecture& model_;
  const WeightSource& source_;
  const PlainPast& past_;
  std::vector<TensorId> ids_ = tensors_of(model_);
};

}  // namespace

std::map<int, std::vector<float>> plain_logits(const Architecture& model, const WeightSource& source,
                                               std::span<const int32_t> tokens, const std::set<int>& wanted,
                                               const PlainPast& past) {
  return PlainPass(model, source, past).run(tokens, wanted);
}

}  // namespace stridewise
