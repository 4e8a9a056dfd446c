#include "backends/support/plain_model.h"
#include "engine/cache_sizes.h"

#include <numeric>

namespace stridewise::cpu::plain {
namespace {

struct PlainModel {
  const Architecture& architecture;
  const WeightSource& source;
  const Rounding& rounding;
  std::vector<TensorId> ids = tensors_of(architecture);
  std::vector<Vector> tensors = std::vector<Vector>(ids.size());

  // Of a model whose layers have plain attention, with heads of one size.
  const AttentionSpec& heads_spec = architecture.layers.front().attention;

  // Empty if the model has no such tensor.
  const Vector& tensor(const TensorId& id) {
    static const Vector none;
    const auto found = std::ranges::find(ids, id);
    if (found == ids.end()) return none;
    Vector& values = tensors[found - ids.begin()];
    if (values.empty()) {
      const TensorShape shape = shape_of(architecture, id);
      std::vector<float> floats(shape.columns);
      for (int64_t index = 0; index < shape.rows; ++index) {
        source.read_rows(id, index, 1, floats.data());
        Vector row(floats.begin(), floats.end());
        if (rounding.weight_row) rounding.weight_row(id, row);
        values.insert(values.end(), row.begin(), row.end());
      }
    }
    return values;
  }

  Vector linear(Vector x, Role role, int layer = 0, int expert = 0) {
    if (rounding.input) rounding.input({role, layer, expert}, x);
    const std::span<const double> matrix = tensor({role, layer, expert});
    Vector out = tensor({role, layer, expert, true});
    out.resize(matrix.size() / x.size());
    for (size_t row = 0; row < out.size(); ++row) out[row] += dot(x, matrix.subspan(row * x.size()));
    return out;
  }

  Vector norm(const Vector& x, Role role, int layer = 0) {
    const Vector& weight = tensor({role, layer});
    return weight.empty() ? x
                          : normalize(x, weight, tensor({role, layer, 0, true}), architecture.norm_epsilon);
  }

  Vector head_of(const Vector& all, int head) const {
    return {all.begin() + head * heads_spec.head_dim, all.begin() + (head + 1) * heads_spec.head_dim};
  }

  Vector placed(const Vector& head, Role norm_role, int layer, size_t position) {
    Vector angles;
    if (architecture.ropes.empty()) return norm(head, norm_role, layer);
    for (const float frequency : architecture.ropes.front().frequencies)
      angles.push_back(static_cast<double>(position) * frequency);
    return rotate(norm(head, norm_role, layer), angles);
  }

  Vector expert_output(const Vector& x, int layer, int expert) {
    const bool is_dense = architecture.layers[layer].experts.count == 0;
    Vector hidden = linear(x, is_dense ? Role::up : Role::expert_up, layer, expert);
    const Vector gate = linear(x, is_dense ? Role::gate : Role::expert_gate, layer, expert);
    for (size_t i = 0; i < hidden.size(); ++i) {
      hidden[i] = gate.empty() ? activate(architecture.activation, hidden[i])
                               : activate(architecture.activation, gate[i]) * hidden[i];
    }
    return linear(hidden, is_dense ? Role::down : Role::expert_down, layer, expert);
  }

  Vector mlp(const Vector& x, int layer) {
    if (architecture.layers[layer].experts.count == 0) return expert_output(x, layer, 0);
    const Vector logits = linear(x, Role::router, layer);
    std::vector<int> ranked(logits.size());
    std::iota(ranked.begin(), ranked.end(), 0);
    std::ranges::sort(ranked, [&](int a, int b) { return logits[a] > logits[b]; });
    Vector chosen(architecture.layers[layer].experts.chosen);
    for (size_t i = 0; i < chosen.size(); ++i) chosen[i] = logits[ranked[i]];
    Vector out(x.size());
    for (size_t i = 0; i < chosen.size(); ++i)
      add(out, expert_output(x, layer, ranked[i]), softmax(chosen)[i]);
    return out;
  }

  static void add(Vector& x, std::span<const double> y, double factor = 1) {
    for (size_t i = 0; i < x.size(); ++i) x[i] += factor * y[i];
  }

  // `heads` is [head][position].
  void round_cached(Role role, std::vector<std::vector<Vector>>& heads, size_t position) const {
    Vector all;
    for (const std::vector<Vector>& head : heads)
      all.insert(all.end(), head[position].begin(), head[position].end());
    rounding.cached(role, all);
    for (int head = 0; head < heads_spec.kv_heads; ++head) heads[head][position] = head_of(all, head);
  }

  void run_layer(int layer, std::vector<Vector>& residual) {
    std::vector<std::vector<Vector>> keys(heads_spec.kv_heads);
    std::vector<std::vector<Vector>> values(heads_spec.kv_heads);
    size_t rounded = 0;
    for (size_t position = 0; position < residual.size(); ++position) {
      Vector& x = residual[position];
      const Vector normed = norm(x, Role::attention_norm, layer);
      const Vector query = linear(normed, Role::query, layer);
      const Vector key = linear(normed, Role::key, layer);
      const Vector value = linear(normed, Role::value, layer);
      for (int head = 0; head < heads_spec.kv_heads; ++head) {
        keys[head].push_back(placed(head_of(key, head), Role::key_norm, layer, position));
        values[head].push_back(head_of(value, head));
      }
      for (; rounding.cached && position >= rounding.prompt_length && rounded <= position; ++rounded) {
        round_cached(Role::key, keys, rounded);
        round_cached(Role::value, values, rounded);
      }
      const size_t seen = tokens_seen(architecture.layers[layer], static_cast<int64_t>(position) + 1);
      Vector attended;
      for (int head = 0; head < heads_spec.query_heads; ++head) {
        const int kv_head = head / heads_spec.group_size();
        const Vector out = attend(placed(head_of(query, head), Role::query_norm, layer, position),
                                  std::span(keys[kv_head]).last(seen), std::span(values[kv_head]).last(seen),
                                  {heads_spec.query_scale, heads_spec.cap});
        attended.insert(attended.end(), out.begin(), out.end());
      }
      add(x, norm(linear(attended, Role::attention_out, layer), Role::post_attention_norm, layer));
      add(x, norm(mlp(norm(x, Role::mlp_norm, layer), layer), Role::post_mlp_norm, layer));
    }
  }
};

}  // namespace

std::vector<Vector> run_model(const Architecture& architecture, const WeightSource& source,
                              std::span<const int32_t> tokens, const Rounding& rounding) {
  PlainModel model = {architecture, source, rounding};
  const size_t width = architecture.width;
  std::vector<Vector> rows(tokens.size(), Vector(width));
  for (size_t i = 0; i < tokens.size(); ++i) {
    PlainModel::add(rows[i], std::span(model.tensor({Role::embedding})).subspan(tokens[i] * width),
                    architecture.embedding_scale);
    if (architecture.learned_positions > 0)
      PlainModel::add(rows[i], std::span(model.tensor({Role::positions})).subspan(i * width));
  }
  for (int layer = 0; layer < architecture.depth(); ++layer) model.run_layer(layer, rows);
  for (Vector& row : rows) {
    row = model.linear(model.norm(row, Role::final_norm),
                       architecture.tied_output ? Role::embedding : Role::output);
    for (double& logit : row)
      logit = scale_and_cap(logit, {architecture.logit_scale, architecture.logit_cap});
  }
  return rows;
}

}  // namespace stridewise::cpu::plain
