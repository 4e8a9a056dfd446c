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
  KeyProbe(PromptAttention& attention, FloatRows turns, std::vector<ChannelStatistics>& statistics)
      : attention_(attention), turns_(turns), statistics_(statistics) {}

  void take_token(const Runtime& runtime, int token, const TokenHeads& heads) override {
    attention_.take_token(runtime, token, heads);
    keys_[token] = heads.keys;
  }

  void attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
              const Activations& out) override {
    // The first token is left out: models park attention on it, and its keys are like no others.
    for (int token = 1; token < tokens; ++token)
      add_token(runtime, token, queries.row(token), 1.0 / (tokens - 1));
    attention_.attend(runtime, first, tokens, queries, out);
  }

 private:
  void add_token(const Runtime& runtime, int token, const float* queries, double share) {
    const Architecture& architecture = runtime.architecture;
    const int dims = architecture.head_dim;
    const int group = architecture.group_size();
    float* keys = keys_[token];
    if (!architecture.rope_frequencies.empty()) {
      std::vector<float> back(turns_.row(token), turns_.row(token) + dims);
      for (int i = dims / 2; i < dims; ++i) back[i] = -back[i];
      runtime.kernels.rotate(keys, back.data(), architecture.kv_heads, dims);
    }
    for (int i = 0; i < architecture.kv_width(); ++i) {
      ChannelStatistics& channel = statistics_[size_t{1} * runtime.layer * architecture.kv_width() + i];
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
  std::vector<ChannelStatistics>& statistics_;
  std::array<float*, kProbeTokens> keys_{};
};

// The mean of e^(i * frequency * position) over the positions: what RoPE leaves of a constant.
std::complex<double> mean_turn(double frequency, int64_t positions) {
  const double half_angle = frequency * static_cast<double>(positions) / 2;
  return half_angle == 0 ? 1 : std::polar(1.0, half_angle) * (std::sin(half_angle) / half_angle);
}

}  // namespace

std::vector<ChannelStatistics> measure_keys(const ModelParts& model) {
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
  std::vector<int> positions(kProbeTokens);
  std::iota(positions.begin(), positions.end(), 0);

  std::vector<ChannelStatistics> statistics(size_t{1} * architecture.layers * architecture.kv_width());
  const CacheBasis unchanged;
  PromptAttention attention(buffers.prompt, unchanged, prefix.cache, false);
  KeyProbe probe(attention, buffers.forward.turns, statistics);
  Runtime runtime = {architecture, model.kernels, model.pool, buffers.scratch};
  forward(runtime, model.weights, buffers.forward, {tokens, positions, kProbeTokens, kProbeTokens}, probe,
          {});
  return statistics;
}

// Rounding adds noise of about the same size to every rotated channel, and a score's error is the query times
// that. So the error is least where a channel is divided by the square root of its keys' size over its
// queries'.
void fit_key_basis(const Architecture& architecture, const std::vector<ChannelStatistics>& statistics,
                   int64_t positions, CacheBasis& basis) {
  const int half = architecture.head_dim / 2;
  basis.key_centres.resize(statistics.size());
  basis.key_spreads.resize(statistics.size());
  for (size_t head = 0; head < statistics.size(); head += architecture.head_dim) {
    for (int i = 0; i < half; ++i) {
      const std::array<size_t, 2> pair = {head + i, head + half + i};
      const ChannelStatistics& first = statistics[pair[0]];
      const ChannelStatistics& second = statistics[pair[1]];
      const double frequency = architecture.rope_frequencies.empty() ? 0 : architecture.rope_frequencies[i];
      std::complex<double> centre =
          std::complex(first.key_mean, second.key_mean) * mean_turn(frequency, positions);
      if (architecture.attention_cap > 0) centre = 0;  // a capped score is not indifferent to a shift
      const double key_square = first.key_square + second.key_square;
      const double key_variance = std::max(key_square - std::norm(centre), 0.01 * key_square);
      const double spread =
          std::pow((key_variance + 1e-12) / (first.query_square + second.query_square + 1e-12), 0.25);
      basis.key_centres[pair[0]] = static_cast<float>(centre.real());
      basis.key_centres[pair[1]] = static_cast<float>(centre.imag());
      for (const size_t channel : pair) basis.key_spreads[channel] = static_cast<float>(spread);
    }
  }
}

}  // namespace stridewise::cpu
