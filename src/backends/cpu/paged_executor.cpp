// A page is one slot of a block, which is a cache of a few slots. So all 24 axis orders keep their meaning.
#include "backends/cpu/paged_executor.h"

#include <fmt/core.h>

#include "backends/cpu/describe.h"
#include "backends/cpu/forward.h"
#include "backends/cpu/paged_attention.h"

namespace stridewise::cpu {
namespace {

constexpr int kMostPagesInBlock = 8;

// A step's tokens in the order of the forward pass.
struct Lineup {
  std::vector<int32_t> tokens;
  std::vector<int> positions;
  std::vector<int> picked;  // those that need logits
  std::vector<CacheRun> runs;
  std::vector<PromptPiece> prompts;
  std::vector<int> first_runs;  // of the single tokens
};

class PagedExecutor final : public Executor {
 public:
  PagedExecutor(const ModelParts& model, const EngineSettings& settings, const PoolShape& pool,
                CacheBasis basis)
      : model_(model),
        settings_(settings),
        basis_(std::move(basis)),
        limits_{.pool = pool, .sequences = settings.slots, .step_tokens = kChunkTokens + settings.slots},
        block_pages_(std::min({settings.slots, kMostPagesInBlock, pool.pages})) {
    settings_.prefill_capacity += settings.ar_capacity;  // a prompt may be as long as a sequence
    // Unlike an engine's, this memory is not touched: the system supplies only what long sequences come to
    // use.
    buffer_memory_ = Arena(bytes_needed([&](Arena& arena) { take_buffers(arena); }), model.huge_pages);
    take_buffers(buffer_memory_);
    add_block();
    info_ = describe_engine(
        model, settings,
        fmt::format("{}, in pages of {} tokens",
                    walk_text(walks_[0], blocks_[0].shape, model.architecture.kv_heads), pool.page_tokens));
  }

  const EngineInfo& info() const override { return info_; }
  const StepLimits& limits() const override { return limits_; }

  void copy_page(const PageCopy& copy) override {
    const CacheRun to = run_of(copy.to);
    const CacheRun from = run_of(copy.from);
    model_.pool.run(model_.architecture.layers, [&](int layer, int) {
      copy_slot(blocks_[from.cache].keys[layer], from.slot, blocks_[to.cache].keys[layer], to.slot,
                copy.tokens);
      copy_slot(blocks_[from.cache].values[layer], from.slot, blocks_[to.cache].values[layer], to.slot,
                copy.tokens);
    });
  }

  void step(std::span<const Piece> pieces) override {
    const Lineup lineup = line_up(pieces);
    const int tokens = static_cast<int>(lineup.tokens.size());
    StepAttention singles(step_, basis_, {blocks_, walks_, lineup.runs, lineup.first_runs});
    PagedAttention attention(prompt_, basis_, info_.int16_prefill, blocks_, lineup.prompts, singles);
    Runtime runtime = {model_.architecture, model_.kernels, model_.pool, scratch_};
    const int wanted = lineup.picked.empty() ? 0 : tokens - lineup.picked.front();
    forward(runtime, model_.weights, forward_,
            {lineup.tokens, lineup.positions, tokens, wanted, lineup.picked}, attention, logits_);
  }

  std::span<const float> logits(int piece, int index) const override {
    return {logits_.row(first_rows_[piece] + index), static_cast<size_t>(model_.architecture.vocab)};
  }

  void run_tasks(int count, const std::function<void(int)>& task) override {
    model_.pool.run(count, [&](int index, int) { task(index); });
  }

 private:
  CacheShape block_shape(int pages) const { return {pages, limits_.pool.page_tokens, settings_.ar_orders()}; }

  void take_buffers(Arena& arena) {
    const Architecture& architecture = model_.architecture;
    // A smaller last block may have wider bundles, but never more lanes than a vector.
    CacheWalk widest =
        plan_walk(architecture, block_shape(block_pages_), settings_.attention, model_.kernels.lanes);
    const int64_t spans =
        ceil_div<int64_t>(settings_.prefill_capacity, limits_.pool.page_tokens) * widest.spans;
    widest.lanes = model_.kernels.lanes;
    widest.span = limits_.pool.page_tokens;
    forward_ = take_forward_buffers(arena, architecture, limits_.step_tokens, limits_.step_tokens);
    prompt_ = take_prompt_buffers(arena, architecture, settings_, limits_.step_tokens);
    step_ = take_step_buffers(arena, architecture, settings_.slots, spans);
    logits_ = take_rows(arena, limits_.step_tokens, architecture.vocab);
    const int64_t floats = round_up<int64_t>(
        std::max({forward_scratch_floats(architecture),
                  prefill_scratch_floats(architecture.head_dim, prompt_.key_tile),
                  step_scratch_floats(architecture, widest), int64_t{2} * architecture.kv_width()}),
        kBlockColumns);
    scratch_ = {arena.take<float>({settings_.threads, floats}), floats};
  }

  void add_block() {
    const CacheShape shape =
        block_shape(std::min<int>(block_pages_, limits_.pool.pages - block_pages_ * std::ssize(blocks_)));
    const auto take = [&](Arena& arena) { return take_cache(arena, model_.architecture, settings_, shape); };
    blocks_.push_back(take(block_memory_.emplace_back(bytes_needed(take), model_.huge_pages)));
    walks_.push_back(plan_walk(model_.architecture, shape, settings_.attention, model_.kernels.lanes));
  }

  // Allocates the page's block at its first use.
  CacheRun run_of(int page, int start = 0, int length = 0) {
    while (page / block_pages_ >= std::ssize(blocks_)) add_block();
    return {page / block_pages_, page % block_pages_, start, length};
  }

  void add_piece(const Piece& piece, Lineup& lineup) {
    const int end = piece.start + static_cast<int>(piece.tokens.size());
    for (int position = piece.start; position < end; ++position) {
      if (position >= end - piece.wanted) lineup.picked.push_back(static_cast<int>(lineup.tokens.size()));
      lineup.tokens.push_back(piece.tokens[position - piece.start]);
      lineup.positions.push_back(position);
    }
    const int size = limits_.pool.page_tokens;
    for (int start = 0; start < end; start += size)
      lineup.runs.push_back(run_of(piece.pages[start / size], start, std::min(size, end - start)));
  }

  // Prompts first: the last layer can then pass over all tokens before the first that needs logits.
  Lineup line_up(std::span<const Piece> pieces) {
    Lineup lineup;
    size_t pages = 0;
    for (const Piece& piece : pieces) pages += piece.pages.size();
    lineup.runs.reserve(pages);  // so that the prompts' views of them last
    first_rows_.resize(pieces.size());
    for (const bool singles : {false, true}) {
      lineup.first_runs = {static_cast<int>(lineup.runs.size())};
      for (size_t i = 0; i < pieces.size(); ++i) {
        const Piece& piece = pieces[i];
        const int tokens = static_cast<int>(piece.tokens.size());
        if ((tokens == 1 && piece.wanted == 1) != singles) continue;
        const int first_token = static_cast<int>(lineup.tokens.size());
        first_rows_[i] = static_cast<int>(lineup.picked.size());
        add_piece(piece, lineup);
        if (!singles)
          lineup.prompts.push_back(
              {first_token, tokens, piece.start, std::span(lineup.runs).subspan(lineup.first_runs.back())});
        lineup.first_runs.push_back(static_cast<int>(lineup.runs.size()));
      }
    }
    return lineup;
  }

  ModelParts model_;
  EngineSettings settings_;
  CacheBasis basis_;
  StepLimits limits_;
  int block_pages_;
  EngineInfo info_;

  std::vector<Arena> block_memory_;
  std::vector<KvCache> blocks_;
  std::vector<CacheWalk> walks_;  ///< by block

  Arena buffer_memory_;
  ForwardBuffers forward_;
  PromptBuffers prompt_;
  StepBuffers step_;
  FloatRows logits_;
  FloatRows scratch_;
  std::vector<int> first_rows_;  ///< of the logits, by piece of the latest step
};

}  // namespace

std::unique_ptr<Executor> open_paged_executor(const ModelParts& model, const EngineSettings& settings,
                                              const PoolShape& pool, CacheBasis basis) {
  return std::make_unique<PagedExecutor>(model, settings, pool, std::move(basis));
}

}  // namespace stridewise::cpu
