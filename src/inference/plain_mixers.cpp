#include <cmath>

#include "inference/plain_pass.h"

namespace stridewise::plain_model {
namespace {

// `size` values of each, from `first` on.
Rows parts_of_rows(const Rows& rows, size_t first, size_t size) {
  Rows parts;
  for (const auto& [token, row] : rows) parts[token].assign(&row[first], &row[first] + size);
  return parts;
}

void append_to_rows(Rows& rows, const Rows& more) {
  for (const auto& [token, row] : more) rows[token].insert(rows[token].end(), row.begin(), row.end());
}

Rows turned(const Pass& pass, Rows rows, bool are_queries) {
  const AttentionSpec& spec = pass.spec().attention;
  if (spec.rope < 0) return rows;
  const Rope& rope = pass.model.ropes[spec.rope];
  const Floats& frequencies =
      pass.is_long && !rope.long_frequencies.empty() ? rope.long_frequencies : rope.frequencies;
  const size_t half = frequencies.size();
  for (auto& [token, row] : rows) {
    const int position = pass.past.length + token;
    for (size_t i = 0; i < half; ++i) {
      const float cosine = std::cos(static_cast<float>(position) * frequencies[i]) * rope.amplitude;
      const float sine = std::sin(static_cast<float>(position) * frequencies[i]) * rope.amplitude;
      for (size_t at = i; at < row.size(); at += spec.head_dim) {
        const float first = row[at];
        row[at] = first * cosine - row[at + half] * sine;
        row[at + half] = row[at + half] * cosine + first * sine;
      }
    }
    if (!are_queries || rope.query_growth == 0) continue;
    const int contexts = position / rope.original_context;
    for (float& value : row) value *= 1 + rope.query_growth * std::log(1.0F + static_cast<float>(contexts));
  }
  return rows;
}

// Replaces the queries that share one KV head by their outputs.
void attend(const Pass& pass, Rows& heads, const KeysAndValues& own, int kv_head) {
  const AttentionSpec& spec = pass.spec().attention;
  const PlainPast& past = pass.past;
  const size_t dims = spec.head_dim;
  const size_t length = past.length + own.keys.size();
  Floats keys(length * dims);    // [position, dim]
  Floats values(length * dims);  // [dim, position]
  Floats value(dims);
  for (int position = 0; position < static_cast<int>(length); ++position) {
    if (position < past.length) {
      past.read(position, kv_head, {&keys[position * dims], dims}, value);
      if (pass.spec().mixer == Mixer::latent_attention)
        std::copy_n(&keys[position * dims], dims, value.begin());
    } else {
      std::copy_n(&own.keys.at(position - past.length)[kv_head * dims], dims, &keys[position * dims]);
      std::copy_n(&own.values.at(position - past.length)[kv_head * dims], dims, value.begin());
    }
    for (size_t d = 0; d < dims; ++d) values[d * length + position] = value[d];
  }

  const Floats sinks = pass.tensor(Role::sinks);
  for (auto& [token, row] : heads) {
    const int end = past.length + token + 1;
    const int begin = spec.window > 0 ? std::max(end - spec.window, 0) : 0;
    for (int index = kv_head * spec.group_size(); index < (kv_head + 1) * spec.group_size(); ++index) {
      float* head = &row[index * dims];
      Floats weights;
      for (int position = begin; position < end; ++position)
        weights.push_back(capped(spec.query_scale * dot(head, &keys[position * dims], dims), spec.cap));
      if (spec.sinks) weights.push_back(sinks[index]);
      take_softmax(weights);
      for (size_t d = 0; d < dims; ++d)
        head[d] = dot(weights.data(), &values[d * length + begin], end - begin);
    }
  }
}

Rows by_attention(const Pass& pass, const Rows& all, const Rows& asking, KeysAndValues& own) {
  const AttentionSpec& spec = pass.spec().attention;
  if (spec.cache_owner < 0) {
    const Rows keys = pass.linear(all, Role::key);
    own = {turned(pass, pass.normed(keys, Role::key_norm), false),
           spec.values_from_keys ? keys : pass.linear(all, Role::value)};
    if (spec.value_norm) own.values = unit_rms(own.values, spec.head_dim, pass.model.norm_epsilon);
  }
  Rows heads = turned(pass, pass.normed(pass.linear(asking, Role::query), Role::query_norm), true);
  for (int kv_head = 0; kv_head < spec.kv_heads; ++kv_head) attend(pass, heads, own, kv_head);
  if (!spec.output_gate) return heads;
  return combined(heads, pass.linear(asking, Role::attention_gate),
                  [](float x, float gate) { return x * activated(Activation::sigmoid, gate); });
}

Rows by_latent_attention(const Pass& pass, const Rows& all, const Rows& asking) {
  const AttentionSpec& spec = pass.spec().attention;
  const LatentSpec& latent = pass.spec().latent;
  Rows keys = pass.linear(all, Role::key);
  append_to_rows(keys, pass.normed(pass.linear(all, Role::latent), Role::latent_norm, LatentSpec::kEpsilon));
  keys = turned(pass, keys, false);

  const Rows source = latent.query_rank > 0 ? pass.normed(pass.linear(asking, Role::query_down),
                                                          Role::query_latent_norm, LatentSpec::kEpsilon)
                                            : asking;
  const Rows rotary = pass.linear(source, Role::rotary_query);
  const Rows plain = pass.linear(source, Role::query);
  Rows heads;
  for (size_t head = 0; head < static_cast<size_t>(spec.query_heads); ++head) {
    append_to_rows(heads, parts_of_rows(rotary, head * latent.rotary_dim, latent.rotary_dim));
    append_to_rows(heads, pass.linear(parts_of_rows(plain, head * latent.plain_dim, latent.plain_dim),
                                      Role::key_up, static_cast<int>(head)));
  }
  heads = turned(pass, heads, true);
  attend(pass, heads, {keys, keys}, 0);
  Rows outputs;
  for (int head = 0; head < spec.query_heads; ++head)
    append_to_rows(
        outputs,
        pass.linear(parts_of_rows(heads, size_t{1} * head * spec.head_dim + latent.rotary_dim, latent.rank),
                    Role::value_up, head));
  return outputs;
}

// A state starts empty at the first token, whatever the past.
Rows convolved(const Pass& pass, const Rows& rows) {
  const int taps = pass.spec().taps;
  const Floats weights = pass.tensor(Role::convolution);
  const Floats bias = pass.tensor(Role::convolution, 0, true);
  Rows sums;
  for (const auto& [token, row] : rows) {
    Floats& sum = sums[token] = bias;
    sum.resize(row.size());
    for (int age = 0; age < taps && age <= token; ++age) {
      const Floats& earlier = rows.at(token - age);
      for (size_t i = 0; i < row.size(); ++i)
        sum[i] += weights[(taps - 1 - age) * row.size() + i] * earlier[i];
    }
  }
  return sums;
}

Rows by_short_convolution(const Pass& pass, const Rows& all) {
  const Rows parts = pass.linear(all, Role::mixer_in);
  const auto part = [&, width = static_cast<size_t>(pass.model.width)](size_t index) {
    return parts_of_rows(parts, index * width, width);
  };
  return combined(convolved(pass, combined(part(0), part(2), std::multiplies())), part(1), std::multiplies());
}

Floats of_length(const float* x, size_t size, float length) {
  Floats scaled(x, x + size);
  const float factor = length / std::sqrt(dot(x, x, size) + 1e-6F);
  for (float& value : scaled) value *= factor;
  return scaled;
}

Rows by_delta_rule(const Pass& pass, const Rows& all) {
  const DeltaSpec& delta = pass.spec().delta;
  const size_t dims = delta.key_dim;
  const Rows strengths = pass.linear(all, Role::delta_strength);
  const Rows decays = pass.linear(all, Role::delta_decay);
  const Floats rates = pass.tensor(Role::decay_rate);
  const Floats offsets = pass.tensor(Role::decay_offset);
  Floats state(delta.value_width() * dims);  // [value channel, key channel]
  Rows outputs;
  for (auto& [token, row] : convolved(pass, pass.linear(all, Role::mixer_in))) {
    for (float& value : row) value = activated(Activation::silu, value);
    for (int head = 0; head < delta.value_heads; ++head) {
      const float* first = &row[delta.key_head_of(head) * dims];
      const Floats query = of_length(first, dims, 1 / std::sqrt(static_cast<float>(dims)));
      const Floats key = of_length(first + delta.key_width(), dims, 1);
      const double softplus =
          std::log1p(std::exp(std::min(double{decays.at(token)[head]} + offsets[head], 500.0)));
      const auto decay = static_cast<float>(std::exp(rates[head] * softplus));
      const float strength = activated(Activation::sigmoid, strengths.at(token)[head]);
      for (int channel = head * delta.value_dim; channel < (head + 1) * delta.value_dim; ++channel) {
        float* kept = &state[channel * dims];
        const float change =
            strength * (row[2 * delta.key_width() + channel] - decay * dot(key.data(), kept, dims));
        for (size_t i = 0; i < dims; ++i) kept[i] = decay * kept[i] + key[i] * change;
        outputs[token].push_back(dot(query.data(), kept, dims));
      }
    }
  }
  return combined(pass.normed(outputs, Role::delta_norm), pass.linear(all, Role::mixer_gate),
                  [](float x, float gate) { return x * activated(Activation::silu, gate); });
}

}  // namespace

Rows mix_tokens(const Pass& pass, const Rows& all, const Rows& asking, std::vector<KeysAndValues>& by_layer) {
  const Mixer mixer = pass.spec().mixer;
  if (mixer == Mixer::attention)
    return by_attention(pass, all, asking, by_layer[pass.model.cache_layer(pass.layer)]);
  if (mixer == Mixer::latent_attention) return by_latent_attention(pass, all, asking);
  Rows mixed = mixer == Mixer::delta_rule ? by_delta_rule(pass, all) : by_short_convolution(pass, all);
  std::erase_if(mixed, [&](const auto& row) { return !asking.contains(row.first); });
  return mixed;
}

}  // namespace stridewise::plain_model
