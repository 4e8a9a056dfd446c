// A machine whose clock moves only when an engine works, by amounts that the test chooses.
#pragma once

#include <algorithm>
#include <cmath>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "lab/measure/engine_pool.h"
#include "support/files.h"

namespace stridewise::testing {

struct Simulation {
  static constexpr double kSecondsPerPromptToken = 0.001;
  static constexpr double kInsertSeconds = 0.0005;
  static constexpr double kFirstStepSeconds = 5;
  static constexpr cpu::Limits kLimits = {1e7, 1e9, 4e9};

  std::function<double(const EngineSettings&)> step_seconds = [](const EngineSettings&) { return 0.02; };
  std::function<double(double)> slowdown = [](double) { return 1.0; };  ///< at a given time
  /// The size of a disturbance of the logits, which themselves are about 1.
  std::function<float(const EngineSettings&)> logit_error = [](const EngineSettings&) { return 0.0F; };
  std::function<void(const BenchSetup&)> on_open = [](const BenchSetup&) {};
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

class SimulatedEngine : public Engine {
 public:
  SimulatedEngine(Simulation& simulation, const BenchSetup& setup)
      : simulation_(simulation),
        settings_(setup.settings),
        logits_(setup.architecture().vocab),
        tokens_(settings_.slots) {
    const float error = simulation.logit_error(settings_);
    for (size_t i = 0; i < logits_.size(); ++i) {
      logits_[i] = std::sin(static_cast<float>(i)) + error * std::cos(static_cast<float>(7 * i));
    }
    ++simulation.engines_opened;
    simulation.most_open_engines = std::max(simulation.most_open_engines, ++simulation.open_engines);
  }
  ~SimulatedEngine() override { --simulation_.open_engines; }
  SimulatedEngine(const SimulatedEngine&) = delete;
  SimulatedEngine& operator=(const SimulatedEngine&) = delete;

  const EngineInfo& info() const override { return info_; }
  std::unique_ptr<Prefix> make_prefix() override { return std::make_unique<FixedPrefix>(logits_); }
  void prefill(std::span<const int32_t> tokens, Prefix& /*prefix*/) override {
    simulation_.prompt_lengths.insert(static_cast<int>(tokens.size()));
    simulation_.spend(Simulation::kSecondsPerPromptToken * static_cast<double>(tokens.size()));
  }
  void insert(const Prefix& /*prefix*/, int /*slot*/) override {
    held_ = -1;
    simulation_.spend(Simulation::kInsertSeconds);
  }
  void release(int /*slot*/) override {}
  std::span<const int32_t> generate() override {
    if (held_ >= 0) ++simulation_.steps_by_fill[held_++];
    const bool is_first = held_ >= 0 && ++filled_steps_ <= 2;
    simulation_.spend(is_first ? Simulation::kFirstStepSeconds : simulation_.step_seconds(settings_));
    return tokens_;
  }
  void set_next_token(int /*slot*/, int32_t /*token*/) override {}
  std::span<const float> logits(int /*slot*/) const override { return logits_; }
  void fill(int tokens) override { held_ = fill_ = tokens; }
  void rewind() override { held_ = fill_; }
  void trace_into(std::vector<TraceSpan>* /*spans*/) override {}

 private:
  struct FixedPrefix : Prefix {
    explicit FixedPrefix(std::span<const float> fixed) : values(fixed) {}
    std::span<const float> logits() const override { return values; }
    int32_t first_token() const override { return 0; }
    std::span<const float> values;
  };

  Simulation& simulation_;
  EngineSettings settings_;
  EngineInfo info_{.backend = "simulated", .threads = 1};
  std::vector<float> logits_;
  std::vector<int32_t> tokens_;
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
              }};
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
