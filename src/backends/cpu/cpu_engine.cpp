#include "backends/cpu/cpu_engine.h"

#include <numeric>

#include "backends/cpu/cache_fill.h"
#include "backends/cpu/describe.h"
#include "backends/cpu/engine_memory.h"
#include "backends/made_up.h"
#include "engine/call_checks.h"
#include "engine/sampling.h"

namespace stridewise::cpu {
namespace {

// Allocates what `take(arena)` lays out, with every page in place.
template <typename Take>
auto allocate(Arena& arena, bool huge_pages, const Take& take) {
  arena = Arena(bytes_needed(take), huge_pages);
  arena.touch();
  return take(arena);
}

// Each slot writes at its own length, so the valid positions of a cache always start at 0.
struct SlotState {
  std::array<int, 2> lengths{};  // tokens in each cache
  bool occupied = false;
  int token = -1;  // the slot's place in the latest step; -1 if it had none
  int32_t next_input = 0;
  uint64_t request = 0;

  int position() const { return lengths[kPrefillCache] + lengths[kArCache]; }
};

struct CpuPrefix final : Prefix {
  std::span<const float> logits() const override { return {buffers.logits.data, vocab}; }
  int32_t first_token() const override { return state.next_input; }

  const Engine* maker = nullptr;
  Arena memory;
  PrefixBuffers buffers;
  size_t vocab = 0;
  SlotState state;  ///< what a slot becomes on taking this prefix
};

class CpuEngine final : public InstrumentedEngine {
 public:
  CpuEngine(const ModelParts& model, const EngineSettings& settings, CacheBasis basis)
      : model_(model),
        settings_(settings),
        basis_(std::move(basis)),
        caches_(allocate(cache_memory_, model.huge_pages,
                         [&](Arena& arena) {
                           return take_caches(arena, model.architecture, settings, model.kernels.lanes);
                         })),
        buffers_(allocate(buffer_memory_, model.huge_pages,
                          [&](Arena& arena) {
                            return take_engine_buffers(arena, model.architecture, settings,
                                                       model.kernels.lanes);
                          })),
        runtime_{model.architecture, model.kernels, model.pool, buffers_.scratch},
        info_(describe_engine(
            model, settings,
            fmt::format("prefill cache {}, ar cache {}", lanes_of(kPrefillCache), lanes_of(kArCache)))),
        slots_(settings.slots),
        slot_of_token_(settings.slots),
        inputs_(slots_.size() + settings.draft_room),
        runs_(2 * inputs_.size()),
        first_runs_(inputs_.size() + 1),
        positions_(std::max<size_t>(inputs_.size(), settings.prefill_capacity)),
        results_(settings.slots) {
    while (std::ssize(samplers_) < settings.threads)
      samplers_.emplace_back(settings.sampling, model.architecture.vocab);
  }

  const EngineInfo& info() const override { return info_; }

  std::unique_ptr<Prefix> make_prefix() override {
    auto prefix = std::make_unique<CpuPrefix>();
    prefix->maker = this;
    prefix->vocab = model_.architecture.vocab;
    prefix->buffers = allocate(prefix->memory, model_.huge_pages, [&](Arena& arena) {
      return take_prefix_buffers(arena, model_.architecture, settings_);
    });
    return prefix;
  }

  void prefill(std::span<const int32_t> tokens, Prefix& given) override {
    CpuPrefix& prefix = own_prefix<CpuPrefix>(given, *this);
    check_prompt(tokens, model_.architecture.vocab, settings_);
    const int length = static_cast<int>(tokens.size());
    for (int token = 0; token < length; ++token) positions_[token] = place_of(token, length);
    PromptAttention attention(buffers_.prompt, basis_, prefix.buffers.cache, length, info_.int16_prefill);
    forward(runtime_, model_.weights, buffers_.forward,
            {tokens, positions_, chunk_tokens_of(model_.architecture), 1}, attention, prefix.buffers.logits);
    const TraceScope scope(runtime_, "sample");
    prefix.state = {.lengths = {length, 0}, .occupied = true, .request = requests_++};
    prefix.state.next_input = samplers_[0].sample(prefix.logits(), prefix.state.request, length);
  }

  void insert(const Prefix& given, int slot) override {
    const CpuPrefix& prefix = own_prefix<const CpuPrefix>(given, *this);
    check_slot(slot, settings_);
    check_prefilled(prefix.state.occupied);
    const TraceScope scope(runtime_, "insert");
    model_.pool.run(model_.architecture.depth(), [&](int layer, int) {
      copy_slot(model_.architecture, layer, prefix.buffers.cache, 0, caches_[kPrefillCache], slot,
                prefix.state.position());
    });
    slots_[slot] = prefix.state;
  }

  void release(int slot) override {
    check_slot(slot, settings_);
    slots_[slot] = {};
  }

  std::span<const int32_t> generate() override {
    std::ranges::fill(results_, -1);
    const int tokens = begin_step();
    if (tokens == 0) return results_;
    run_step(tokens, {});
    const TraceScope scope(runtime_, "sample");
    model_.pool.run(tokens, [&](int token, int thread) {
      const int slot = slot_of_token_[token];
      SlotState& state = slots_[slot];
      results_[slot] = state.next_input =
          samplers_[thread].sample(logits(slot), state.request, state.position());
    });
    return results_;
  }

  std::vector<DrawnToken> generate_along(int slot, std::span<const int32_t> draft) override {
    check_slot(slot, settings_);
    SlotState& state = slots_[slot];
    const int drafted = static_cast<int>(draft.size());
    if (!state.occupied || drafted > settings_.draft_room) throw std::logic_error("no room for this draft");
    if (state.lengths[kArCache] + drafted >= settings_.ar_capacity) throw full_slot_error(slot, settings_);
    for (const int32_t token : draft) check_token(token, model_.architecture.vocab);
    for (SlotState& other : slots_) other.token = -1;

    SlotState ahead = state;
    for (int token = 0; token <= drafted; ++token) {
      if (token > 0) ahead.next_input = draft[token - 1];
      line_up(token, slot, ahead);
    }
    const DraftRun run = {1, drafted};
    const StepAttention attention = run_step(drafted + 1, {&run, drafted > 0 ? 1U : 0U});
    std::vector<DrawnToken> drawn;
    do {
      ++state.token;
      ++state.lengths[kArCache];
      state.next_input = samplers_[0].sample(logits(slot), state.request, state.position());
      drawn.push_back({state.next_input, logits(slot)});
    } while (state.token < drafted && state.next_input == draft[state.token]);
    accept_in_states(runtime_, model_.weights, buffers_.forward, attention, {&state.token, 1});
    return drawn;
  }

  void set_next_token(int slot, int32_t token) override {
    check_slot(slot, settings_);
    check_token(token, model_.architecture.vocab);
    slots_[slot].next_input = token;
  }

  std::span<const float> logits(int slot) const override {
    check_slot(slot, settings_);
    check_has_logits(slots_[slot].token >= 0, slot);
    return {buffers_.logits.row(slots_[slot].token), static_cast<size_t>(model_.architecture.vocab)};
  }

  void fill(int tokens) override {
    check_fill(tokens, settings_);
    const int prefilled = std::min(tokens, settings_.prefill_capacity);
    filled_ = {prefilled, tokens - prefilled};
    for (const int cache : {kPrefillCache, kArCache})
      fill_cache(runtime_, basis_, caches_[cache], filled_[cache],
                 cache == kArCache ? kArSeed : kPrefillSeed);
    rewind();
  }

  void rewind() override {
    for (uint64_t slot = 0; slot < slots_.size(); ++slot) {
      const auto input = static_cast<int32_t>(mix_bits(slot) % model_.architecture.vocab);
      slots_[slot] = {.lengths = filled_, .occupied = true, .next_input = input, .request = slot};
    }
  }

  void trace_into(std::vector<TraceSpan>* spans) override { runtime_.trace = spans; }

 private:
  std::string lanes_of(int cache) const {
    return walk_text(model_.architecture, cache_shapes(settings_)[cache], model_.kernels.lanes);
  }

  TokenPlace place_of(int position, int prompt_length) const {
    return {position, model_.architecture.is_long(settings_.length_with(prompt_length))};
  }

  // Lines up the occupied slots and counts their new tokens. Returns how many there are.
  int begin_step() {
    for (int slot = 0; slot < settings_.slots; ++slot) {
      if (slots_[slot].lengths[kArCache] < settings_.ar_capacity) continue;
      throw full_slot_error(slot, settings_);
    }
    int tokens = 0;
    for (int slot = 0; slot < settings_.slots; ++slot) {
      SlotState& state = slots_[slot];
      if (!state.occupied) continue;
      slot_of_token_[tokens] = slot;
      line_up(tokens++, slot, state);
    }
    return tokens;
  }

  // Makes the slot's next input this token of the step, and counts it in `state`.
  void line_up(int token, int slot, SlotState& state) {
    inputs_[token] = state.next_input;
    positions_[token] = place_of(state.position(), state.lengths[kPrefillCache]);
    runs_[2 * token] = {kPrefillCache, slot, 0, state.lengths[kPrefillCache]};
    runs_[2 * token + 1] = {kArCache, slot, state.lengths[kPrefillCache], ++state.lengths[kArCache]};
    first_runs_[token + 1] = 2 * token + 2;
    state.token = token;
  }

  StepAttention run_step(int tokens, std::span<const DraftRun> drafts) {
    StepAttention attention(buffers_.step, basis_, {caches_, runs_, runs_},
                            std::span(first_runs_).first(tokens + 1), drafts);
    forward(runtime_, model_.weights, buffers_.forward,
            {std::span(inputs_).first(tokens), positions_, tokens, tokens}, attention, buffers_.logits);
    return attention;
  }

  ModelParts model_;
  EngineSettings settings_;
  CacheBasis basis_;
  Arena cache_memory_;
  Arena buffer_memory_;
  std::array<KvCache, 2> caches_;
  EngineBuffers buffers_;
  Runtime runtime_;
  EngineInfo info_;
  std::vector<Sampler> samplers_;  ///< by thread
  std::vector<SlotState> slots_;
  std::vector<int> slot_of_token_;
  std::vector<int32_t> inputs_;  ///< by token
  std::vector<CacheRun> runs_;
  std::vector<int> first_runs_;
  std::vector<TokenPlace> positions_;  ///< by token
  std::vector<int32_t> results_;       ///< by slot
  std::array<int, 2> filled_{};
  uint64_t requests_ = 0;
};

}  // namespace

std::unique_ptr<InstrumentedEngine> open_engine(const ModelParts& model, const EngineSettings& settings,
                                                CacheBasis basis) {
  return std::make_unique<CpuEngine>(model, settings, std::move(basis));
}

}  // namespace stridewise::cpu
