// A machine whose clock moves only when an engine works, by amounts that the test chooses.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "lab/measure/engine_pool.h"
#include "support/files.h"

namespace stridewise::testing {

/// What a broken kernel or cache might do.
enum class EngineFault {
  none,
  drops_last_prompt_token,
  inserts_into_next_slot,
  ignores_next_token,
  fills_one_short
};

struct Simulation {
  static constexpr double kSecondsPerPromptToken = 0.001;
  static constexpr double kInsertSeconds = 0.0005;
  static constexpr double kFirstStepSeconds = 5;
  static constexpr cpu::Limits kLimits = {1e7, 1e9, 4e9};

  std::function<double(const EngineSettings&)> step_seconds = [](const EngineSettings&) { return 0.02; };
  std::function<double(double)> slowdown = [](double) { return 1.0; };  ///< at a given time
  /// The size of a disturbance of the logits, which themselves are about 1.
  std::function<float(const EngineSettings&)> logit_error = [](const EngineSettings&) { return 0.0F; };
  std::function<EngineFault(const BenchSetup&)> fault = [](const BenchSetup&) { return EngineFault::none; };
  std::function<void(const BenchSetup&)> on_open = [](const BenchSetup&) {};
  double faulty_steps_take = 1;  ///< a share of their time: work that is left out makes a step quicker
  double other_load = 0;         ///< cores that other programs keep busy
  int64_t memory = int64_t{1} << 33;

  double now = 0;
  int open_engines = 0;
  int most_open_engines = 0;
  int engines_opened = 0;
  int limits_measured = 0;
  std::set<int> prompt_lengths;
  std::map<int, int> steps_by_fill;

  void spend(double seconds) { now += seconds * slowdown(now); }
  Machine machine();
};

/// As in a real model, logits depend on every token of their sequence and on nothing else.
class SimulatedEngine : public InstrumentedEngine {
 public:
  SimulatedEngine(Simulation& simulation, const BenchSetup& setup)
      : simulation_(simulation),
        settings_(setup.settings),
        fault_(simulation.fault(setup)),
        logit_error_(simulation.logit_error(settings_)),
        logits_(setup.architecture().vocab),
        sequences_(settings_.slots),
        next_tokens_(settings_.slots) {
    ++simulation.engines_opened;
    simulation.most_open_engines = std::max(simulation.most_open_engines, ++simulation.open_engines);
  }
  ~SimulatedEngine() override { --simulation_.open_engines; }
  SimulatedEngine(const SimulatedEngine&) = delete;
  SimulatedEngine& operator=(const SimulatedEngine&) = delete;

  const EngineInfo& info() const override { return info_; }
  std::unique_ptr<Prefix> make_prefix() override { return std::make_unique<HashedPrefix>(); }
  void prefill(std::span<const int32_t> tokens, Prefix& prefix) override {
    simulation_.prompt_lengths.insert(static_cast<int>(tokens.size()));
    simulation_.spend(Simulation::kSecondsPerPromptToken * static_cast<double>(tokens.size()));
    if (fault_ == EngineFault::drops_last_prompt_token) tokens = tokens.first(tokens.size() - 1);
    auto& filled = dynamic_cast<HashedPrefix&>(prefix);
    filled.sequence = 0;
    for (const int32_t token : tokens) filled.sequence = extended(filled.sequence, token);
    filled.token = token_after(filled.sequence);
    const std::span<const float> values = logits_after(filled.sequence);
    filled.values.assign(values.begin(), values.end());
  }
  void insert(const Prefix& prefix, int slot) override {
    held_ = -1;
    simulation_.spend(Simulation::kInsertSeconds);
    if (fault_ == EngineFault::inserts_into_next_slot) slot = (slot + 1) % settings_.slots;
    sequences_.at(slot) = dynamic_cast<const HashedPrefix&>(prefix).sequence;
    next_tokens_.at(slot) = prefix.first_token();
  }
  void release(int slot) override { sequences_.at(slot) = 0; }
  std::span<const int32_t> generate() override {
    if (held_ >= 0) ++simulation_.steps_by_fill[held_++];
    const bool is_first = held_ >= 0 && ++filled_steps_ <= 2;
    const double share = fault_ == EngineFault::none ? 1 : simulation_.faulty_steps_take;
    simulation_.spend(is_first ? Simulation::kFirstStepSeconds : share * simulation_.step_seconds(settings_));
    for (int slot = 0; slot < settings_.slots; ++slot) {
      sequences_[slot] = extended(sequences_[slot], next_tokens_[slot]);
      next_tokens_[slot] = token_after(sequences_[slot]);
    }
    return next_tokens_;
  }
  void set_next_token(int slot, int32_t token) override {
    if (fault_ != EngineFault::ignores_next_token) next_tokens_.at(slot) = token;
  }
  std::span<const float> logits(int slot) const override { return logits_after(sequences_.at(slot)); }
  void fill(int tokens) override {
    fill_ = tokens;
    SimulatedEngine::rewind();
  }
  void rewind() override {
    held_ = fill_;
    const int length = fault_ == EngineFault::fills_one_short ? fill_ - 1 : fill_;
    for (int slot = 0; slot < settings_.slots; ++slot) sequences_[slot] = extended(slot, length);
  }
  void trace_into(std::vector<TraceSpan>* /*spans*/) override {}

 private:
  struct HashedPrefix : Prefix {
    std::span<const float> logits() const override { return values; }
    int32_t first_token() const override { return token; }
    uint64_t sequence = 0;
    int32_t token = 0;
    std::vector<float> values;
  };

  static uint64_t extended(uint64_t sequence, int32_t token) { return mix_bits(mix_bits(sequence) + token); }
  int32_t token_after(uint64_t sequence) const { return static_cast<int32_t>(sequence % logits_.size()); }
  std::span<const float> logits_after(uint64_t sequence) const {
    for (size_t i = 0; i < logits_.size(); ++i) {
      const auto angle = static_cast<float>(mix_bits(sequence + i) % 1000);
      logits_[i] = std::sin(angle) + logit_error_ * std::cos(static_cast<float>(7 * i));
    }
    return logits_;
  }

  Simulation& simulation_;
  EngineSettings settings_;
  EngineFault fault_;
  float logit_error_;
  EngineInfo info_{.backend = "simulated", .threads = 1};
  mutable std::vector<float> logits_;
  std::vector<uint64_t> sequences_;  ///< a hash of each slot's tokens
  std::vector<int32_t> next_tokens_;
  int fill_ = -1;
  int held_ = -1;  ///< tokens in each slot; -1 unless they come from `fill`
  int filled_steps_ = 0;
};

inline Machine Simulation::machine() {
  return {.clock = [this] { return now; },
          .available_memory = [this] { return memory; },
          .measure_limits =
              [this](const std::string&, int, int64_t) {
                ++limits_measured;
                return kLimits;
              },
          .open =
              [this](const BenchSetup& setup) {
                on_open(setup);
                return std::make_unique<SimulatedEngine>(*this, setup);
              },
          .load_miniature = nullptr,
          .others_processor_seconds = [this] { return now * other_load; }};
}

/// The tiny Llama: 2 layers of width 32 and MLP 48, 4 query and 2 KV heads of 16, 96 tokens. 2 slots of 64
/// + 64.
inline Config small_bench_config(const std::vector<std::string>& more) {
  std::vector<std::string> arguments = {"model=" + data_path("tiny-models/llama").string(), "dtype=float32",
                                        "per_device_batch_size=2", "max_prefill_predict_length=64",
                                        "max_target_length=128"};
  arguments.insert(arguments.end(), more.begin(), more.end());
  return load_config(arguments);
}

}  // namespace stridewise::testing
