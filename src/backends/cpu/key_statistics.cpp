#include "backends/cpu/key_statistics.h"

#include <cmath>
#include <complex>
#include <numeric>

#include "backends/cpu/engine_memory.h"

namespace stridewise::cpu {
namespace {

constexpr int kProbeTokens = 96;

// Attends as a prompt does, and on the way adds up each token's keys and queries.
class KeyProbe final : public Attention {
 public:
  KeyProbe(PromptAttention& attention, FloatRows turns, KeyStatistics& statistics)
      : attention_(attention), turns_(turns), statistics_(statistics) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override {
    attention_.take_token(runtime, token, heads);
    keys_[token] = heads.keys;
  }

  void attend(const Runtime& runtime, const Queries& queries, const Activations& out) override {
    // The first token is left out: models park attention on it, and its keys are like no others.
    for (int token = 1; runtime.spec().owns_cache() && token < queries.tokens; ++token)
      add_token(runtime, token, queries.rows.row(token), 1.0 / (queries.tokens - 1));
    attention_.attend(runtime, queries, out);
  }

  StateRun* list_state_runs(const Runtime& runtime, int first, int tokens, StateRun* runs) const override {
    return attention_.list_state_runs(runtime, first, tokens, runs);
  }

 private:
  void add_token(const Runtime& runtime, int token, const float* queries, double share) {
    const AttentionSpec& spec = runtime.attention();
    const int dims = spec.head_dim;
    const int group = spec.group_size();
    float* keys = keys_[token];
    if (spec.rope >= 0) {
      const Rope& rope = runtime.architecture.ropes[spec.rope];
      const float* turns = turns_.row(token) + turns_offset(runtime.architecture, spec.rope);
      std::vector<float> back(turns, turns + 2 * rope.pairs());
      for (int i = 0; i < 2 * rope.pairs(); ++i)
        back[i] /= i < rope.pairs() ? rope.amplitude : -rope.amplitude;
      runtime.kernels.rotate(keys, back.data(), rope.pairs(), spec.kv_heads, dims);
    }
    statistics_[runtime.layer].resize(spec.kv_width());
    for (int i = 0; i < spec.kv_width(); ++i) {
      ChannelStatistics& channel = statistics_[runtime.layer][i];
      channel.key_mean += share * keys[i];
      channel.key_square += share * keys[i] * keys[i];
      for (int member = 0; member < group; ++member) {
        const double query = queries[(i / dims * group + member) * dims + i % dims];
        channel.query_square += share * query * query / group;
      }
    }
  }

  PromptAttention& attention_;
  FloatRows turns_;
  KeyStatistics& statistics_;
  std::array<float*, kProbeTokens> keys_{};
};

// The mean of e^(i * frequency * position) over the positions: what RoPE leaves of a constant.
std::complex<double> mean_turn(double frequency, int64_t positions) {
  const double half_angle = frequency * static_cast<double>(positions) / 2;
  return half_angle == 0 ? 1 : std::polar(1.0, half_angle) * (std::sin(half_angle) / half_angle);
}

}  // namespace

KeyStatistics measure_keys(const ModelParts& model) {
  const Architecture& architecture = model.architecture;
  const EngineSettings settings = {.prefill_capacity = kProbeTokens,
                                   .ar_capacity = 1,
                                   .key_type = CacheType::int8,
                                   .value_type = CacheType::int8,
                                   .threads = model.pool.threads()};
  const auto take = [&](Arena& arena) {
    return std::pair{take_engine_buffers(arena, architecture, settings, model.kernels.lanes),
                     take_prefix_buffers(arena, architecture, settings)};
  };
  Arena memory(bytes_needed(take), false);
  const auto [buffers, prefix] = take(memory);

  // Low ids are the common tokens in most vocabularies.
  std::vector<int32_t> tokens(kProbeTokens);
  for (int i = 0; i < kProbeTokens; ++i)
    tokens[i] = static_cast<int32_t>((256 + mix_bits(i) % 2048) % architecture.vocab);
  std::vector<TokenPlace> positions(kProbeTokens);
  for (int i = 0; i < kProbeTokens; ++i) positions[i].position = i;

  KeyStatistics statistics(architecture.depth());
  const CacheBasis unchanged;
  PromptAttention attention(buffers.prompt, unchanged, prefix.cache, kProbeTokens, false);
  KeyProbe probe(attention, buffers.forward.turns, statistics);
  Runtime runtime = {architecture, model.kernels, model.pool, buffers.scratch};
  forward(runtime, model.weights, buffers.forward, {tokens, positions, kProbeTokens, kProbeTokens}, probe,
          {});
  return statistics;
}

// Rounding adds noise of about the same size to every rotated channel, and a score's error is the query times
// that. So the error is least where a channel is divided by the square root of its keys' size over its
// queries'.
void fit_key_basis(const Architecture& architecture, const KeyStatistics& statistics, int64_t positions,
                   CacheBasis& basis) {
  for (int index = 0; index < architecture.depth(); ++index) {
    const LayerSpec& layer = architecture.layers[index];
    const AttentionSpec& spec = layer.attention;
    const std::vector<ChannelStatistics>& channels = statistics[index];
    std::vector<float>& centres = basis.key_centres.emplace_back(channels.size(), 0);
    std::vector<float>& spreads = basis.key_spreads.emplace_back(channels.size(), 1);
    const int pairs = spec.rope < 0 ? 0 : architecture.ropes[spec.rope].pairs();
    for (int i = 0; layer.cache_planes() == 2 && i < std::ssize(channels); ++i) {
      const int dim = i % spec.head_dim;
      if (dim >= pairs && dim < 2 * pairs) continue;
      const bool turns = dim < pairs;  // with the channel `pairs` further on
      const ChannelStatistics& first = channels[i];
      const ChannelStatistics second = turns ? channels[i + pairs] : ChannelStatistics();
      std::complex<double> centre =
          std::complex(first.key_mean, second.key_mean) *
          mean_turn(turns ? architecture.ropes[spec.rope].frequencies[dim] : 0, positions);
      if (spec.cap > 0 || spec.sinks) centre = 0;  // such a softmax is not indifferent to a shift
      const double key_square = first.key_square + second.key_square;
      const double key_variance = std::max(key_square - std::norm(centre), 0.01 * key_square);
      centres[i] = static_cast<float>(centre.real());
      spreads[i] = static_cast<float>(
          std::pow((key_variance + 1e-12) / (first.query_square + second.query_square + 1e-12), 0.25));
      if (!turns) continue;
      centres[i + pairs] = static_cast<float>(centre.imag());
      spreads[i + pairs] = spreads[i];
    }
  }
}

}  // namespace stridewise::cpu
