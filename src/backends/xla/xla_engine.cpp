#include "backends/xla/xla_engine.h"

#include <algorithm>
#include <array>
#include <iterator>

#include "backends/made_up.h"
#include "backends/xla/arrays.h"
#include "backends/xla/describe.h"
#include "backends/xla/runner.h"
#include "base/numbers.h"
#include "engine/call_checks.h"
#include "engine/sampling.h"

namespace stridewise::xla {
namespace {

// Logits stay on the device until someone asks for them.
class DeviceLogits {
 public:
  DeviceLogits() = default;
  DeviceLogits(std::unique_ptr<DeviceArray> array, int64_t rows, int64_t vocab)
      : array_(std::move(array)), rows_(rows), vocab_(vocab) {}

  std::span<const float> row(int64_t index) const {
    if (fetched_.empty() && array_) {
      fetched_.resize(rows_ * vocab_);
      array_->read(fetched_.data());
    }
    return std::span(fetched_).subspan(index * vocab_, vocab_);
  }

 private:
  std::unique_ptr<DeviceArray> array_;
  int64_t rows_ = 0;
  int64_t vocab_ = 0;
  mutable std::vector<float> fetched_;
};

struct Slot {
  bool occupied = false;
  bool has_logits = false;
  int prompt_length = 0;
  int generated = 0;
  int32_t next_input = 0;
  uint64_t request = 0;
};

struct XlaPrefix final : Prefix {
  std::span<const float> logits() const override { return last_logits.row(0); }
  int32_t first_token() const override { return state.next_input; }

  const Engine* maker = nullptr;
  DeviceArrays cache;
  DeviceLogits last_logits;
  Slot state;  ///< what a slot becomes on taking this prefix
};

class XlaEngine final : public InstrumentedEngine {
 public:
  XlaEngine(const EngineParts& parts, ProgramSpec spec)
      : parts_(parts),
        spec_(std::move(spec)),
        settings_(spec_.engine),
        info_(describe_engine(spec_)),
        runner_(parts.client, parts.executables, spec_, info_),
        ring_lengths_(ring_lengths(spec_)),
        slots_(settings_.slots),
        results_(settings_.slots) {
    info_.device = parts.client.device_kind();
    make_up_caches();
  }

  const EngineInfo& info() const override { return info_; }

  std::unique_ptr<Prefix> make_prefix() override {
    auto prefix = std::make_unique<XlaPrefix>();
    prefix->maker = this;
    return prefix;
  }

  void prefill(std::span<const int32_t> tokens, Prefix& given) override {
    XlaPrefix& prefix = own_prefix<XlaPrefix>(given, *this);
    check_prompt(tokens, spec_.architecture.vocab, settings_);
    Slot state = {.occupied = true, .prompt_length = static_cast<int>(tokens.size()), .request = requests_++};
    const int length = padded_length(settings_, state.prompt_length);
    std::vector<int32_t> prompt(tokens.begin(), tokens.end());
    prompt.resize(length);
    prompt.insert(prompt.end(), {state.prompt_length, draw(state.request, state.prompt_length)});

    prefix.state = {};
    prefix.cache.clear();  // first, so that the device never holds two
    prefix.cache = runner_.run(Stage::prefill, length, {&parts_.weights}, prompt.data(), {length + 2});
    prefix.last_logits = take_sampled(prefix.cache, {&state.next_input, 1});
    prefix.state = state;
  }

  void insert(const Prefix& given, int slot) override {
    const XlaPrefix& prefix = own_prefix<const XlaPrefix>(given, *this);
    check_slot(slot, settings_);
    check_prefilled(prefix.state.occupied);
    prefill_cache_ = runner_.run(Stage::insert, padded_length(settings_, prefix.state.prompt_length),
                                 {&prefill_cache_, &states_, &prefix.cache}, &slot, {});
    take_states(prefill_cache_);
    slots_[slot] = prefix.state;
  }

  void release(int slot) override {
    check_slot(slot, settings_);
    slots_[slot] = {};
  }

  std::span<const int32_t> generate() override {
    if (std::ranges::any_of(slots_, &Slot::occupied)) {
      ar_cache_ = runner_.run(Stage::generate, 0, {&parts_.weights, &prefill_cache_, &ar_cache_, &states_},
                              step_rows().data(), {step_row_count(), settings_.slots});
      logits_ = take_sampled(ar_cache_, results_);
      take_states(ar_cache_);
      ++steps_;
    }
    for (int index = 0; index < settings_.slots; ++index) {
      if (Slot& slot = slots_[index]; slot.occupied) {
        slot.next_input = results_[index];
        slot.has_logits = true;
        ++slot.generated;
      } else {
        results_[index] = -1;
      }
    }
    return results_;
  }

  void set_next_token(int slot, int32_t token) override {
    check_slot(slot, settings_);
    check_token(token, spec_.architecture.vocab);
    slots_[slot].next_input = token;
  }

  std::span<const float> logits(int slot) const override {
    check_slot(slot, settings_);
    check_has_logits(slots_[slot].has_logits, slot);
    return logits_.row(slot);
  }

  void fill(int tokens) override {
    check_fill(tokens, settings_);
    filled_in_prompt_ = std::min(tokens, settings_.prefill_capacity);
    filled_in_ring_ = tokens - filled_in_prompt_;
    make_up_caches();
    rewind();
  }

  void rewind() override {
    steps_ = filled_in_ring_;
    for (uint64_t slot = 0; slot < slots_.size(); ++slot) {
      slots_[slot] = {.occupied = true,
                      .prompt_length = filled_in_prompt_,
                      .generated = filled_in_ring_,
                      .next_input = static_cast<int32_t>(mix_bits(slot) % spec_.architecture.vocab),
                      .request = slot};
    }
  }

  void trace_into(std::vector<TraceSpan>* spans) override { runner_.trace_into(spans); }

  std::string device_trace(const std::function<void()>& calls) override {
    if (!parts_.client.start_profile()) return {};
    try {
      calls();
    } catch (...) {
      parts_.client.stop_profile();
      throw;
    }
    return parts_.client.stop_profile();
  }

 private:
  // The leading bits of the number that `Sampler` draws, so that both back ends pick the same tokens.
  int32_t draw(uint64_t request, int position) const {
    return static_cast<int32_t>(draw_bits(settings_.sampling.seed, request, position) >> (64 - kDrawBits));
  }

  int64_t step_row_count() const { return kFirstRingRow + std::ssize(ring_lengths_); }

  // An empty slot runs as token 0 at position 0, which no later request in that slot sees.
  std::vector<int32_t> step_rows() const {
    std::vector<int32_t> rows(step_row_count() * slots_.size());
    for (int index = 0; index < settings_.slots; ++index) {
      const Slot& slot = slots_[index];
      if (slot.generated >= settings_.ar_capacity) throw full_slot_error(index, settings_);
      const auto cell = [&](int row) -> int32_t& { return rows[row * slots_.size() + index]; };
      cell(kTokenRow) = slot.next_input;
      cell(kPromptLengthRow) = slot.prompt_length;
      cell(kGeneratedRow) = slot.generated;
      cell(kDrawRow) = draw(slot.request, slot.prompt_length + slot.generated + 1);
      for (int ring = 0; ring < std::ssize(ring_lengths_); ++ring)
        cell(kFirstRingRow + ring) = static_cast<int32_t>(steps_ % ring_lengths_[ring]);
    }
    return rows;
  }

  // Takes the logits and the tokens off the end of a program's results, which leaves its cache.
  DeviceLogits take_sampled(DeviceArrays& results, std::span<int32_t> tokens) const {
    results.back()->read(tokens.data());
    DeviceLogits logits(std::move(results.end()[-2]), std::ssize(tokens), spec_.architecture.vocab);
    results.resize(results.size() - 2);
    return logits;
  }

  // Takes the states off the end of a program's results.
  void take_states(DeviceArrays& results) {
    std::move(results.end() - std::ssize(states_), results.end(), states_.begin());
    results.resize(results.size() - states_.size());
  }

  // New caches get made-up values too: the masks hide them, and one program does both jobs.
  void make_up_caches() {
    const std::vector<LayerSpec>& layers = spec_.architecture.layers;
    const std::vector<LayerStack> stacks = layer_stacks(spec_);
    const auto shape = [&](const LayerStack& stack) {
      const AttentionSpec& attention = layers[stack.first].attention;
      return std::array{stack.count, layers[stack.first].cache_planes(), attention.window, attention.kv_heads,
                        attention.head_dim};
    };
    const auto make_up = [&](DeviceArrays& cache, Stage stage, const std::array<int32_t, 2>& seed_and_count) {
      cache.clear();
      for (const LayerStack& stack : stacks) {
        if (!layers[stack.first].owns_cache()) continue;
        const int first_like = std::ranges::find(stacks, shape(stack), shape)->first;
        std::ranges::move(runner_.run(stage, first_like, {}, seed_and_count.data(), {2}),
                          std::back_inserter(cache));
      }
    };
    states_.clear();
    if (std::ranges::any_of(layers, &LayerSpec::is_recurrent))
      states_ = runner_.run(Stage::empty_states, 0, {}, &kArSeed, {});
    make_up(prefill_cache_, Stage::fill_prefill_cache, {kPrefillSeed, filled_in_prompt_});
    make_up(ar_cache_, Stage::fill_ar_cache, {kArSeed, filled_in_ring_});
  }

  EngineParts parts_;
  ProgramSpec spec_;
  const EngineSettings& settings_;
  EngineInfo info_;
  Runner runner_;
  DeviceArrays prefill_cache_;
  DeviceArrays ar_cache_;
  DeviceArrays states_;
  DeviceLogits logits_;
  std::vector<int> ring_lengths_;
  std::vector<Slot> slots_;
  std::vector<int32_t> results_;
  int64_t steps_ = 0;
  int filled_in_prompt_ = 0;
  int filled_in_ring_ = 0;
  uint64_t requests_ = 0;
};

}  // namespace

std::unique_ptr<InstrumentedEngine> open_engine(const EngineParts& parts, const ProgramSpec& spec) {
  return std::make_unique<XlaEngine>(parts, spec);
}

}  // namespace stridewise::xla
