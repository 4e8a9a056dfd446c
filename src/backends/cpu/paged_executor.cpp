// A page is one slot of a block, which is a cache of a few slots. So all 24 axis orders keep their meaning.
#include "backends/cpu/paged_executor.h"

#include <fmt/core.h>

#include "backends/cpu/describe.h"
#include "backends/cpu/engine_memory.h"
#include "backends/cpu/forward.h"
#include "backends/cpu/paged_attention.h"

namespace stridewise::cpu {
namespace {

constexpr int kMostPagesInBlock = 8;

// A step's tokens in the order of the forward pass.
struct Lineup {
  std::vector<int32_t> tokens;
  std::vector<TokenPlace> positions;
  std::vector<int> picked;  // those that need logits
  std::vector<CacheRun> runs;
  std::vector<CacheRun> near_runs;
  std::vector<PromptPiece> prompts;
  std::vector<int> first_runs;  // of the single tokens
};

// The blocks of one kind of page.
struct BlockList {
  CacheUse use;
  int pages;
  std::vector<int> blocks;
};

class PagedExecutor final : public Executor {
 public:
  PagedExecutor(const ModelParts& model, const EngineSettings& settings, const PoolShape& pool,
                CacheBasis basis)
      : model_(model),
        settings_(settings),
        basis_(std::move(basis)),
        limits_{.pool = pool,
                .sequences = settings.slots,
                .step_tokens = chunk_tokens_of(model.architecture) + settings.slots,
                .short_context = model.architecture.short_context()},
        block_pages_(std::min({settings.slots, kMostPagesInBlock, pool.pages})),
        far_{CacheUse::pages, pool.pages},
        near_{CacheUse::pages_within_reach, pool.near_pages} {
    settings_.prefill_capacity += settings.ar_capacity;  // a prompt may be as long as a sequence
    // Unlike an engine's, this memory is not touched: the system supplies only what long sequences come to
    // use.
    buffer_memory_ = Arena(bytes_needed([&](Arena& arena) { take_buffers(arena); }), model.huge_pages);
    take_buffers(buffer_memory_);
    add_block(far_);
    info_ = describe_engine(
        model, settings,
        fmt::format("{}, in pages of {} tokens",
                    walk_text(model.architecture, block_shape(block_pages_), model.kernels.lanes),
                    pool.page_tokens));
  }

  const EngineInfo& info() const override { return info_; }
  const StepLimits& limits() const override { return limits_; }

  void copy_page(const PageCopy& copy) override {
    BlockList& list = copy.is_near ? near_ : far_;
    const CacheRun to = run_of(list, copy.to);
    const CacheRun from = run_of(list, copy.from);
    model_.pool.run(model_.architecture.depth(), [&](int layer, int) {
      copy_slot(model_.architecture, layer, blocks_[from.cache], from.slot, blocks_[to.cache], to.slot,
                copy.tokens);
    });
  }

  void step(std::span<const Piece> pieces) override {
    const Lineup lineup = line_up(pieces);
    const int tokens = static_cast<int>(lineup.tokens.size());
    const SequenceRuns runs = {blocks_, lineup.runs, lineup.near_runs};
    StepAttention singles(step_, basis_, runs, lineup.first_runs);
    PagedAttention attention(prompt_, basis_, info_.int16_prefill, runs, lineup.prompts, singles);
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
    // No span is shorter than this, or has more lanes than a vector.
    const int64_t spans = ceil_div<int64_t>(settings_.prefill_capacity, limits_.pool.page_tokens) *
                          ceil_div(limits_.pool.page_tokens, kShortestSpan);
    const CacheWalk widest = {.lanes = model_.kernels.lanes, .span = limits_.pool.page_tokens};
    forward_ = take_forward_buffers(arena, architecture, limits_.step_tokens, limits_.step_tokens);
    prompt_ = take_prompt_buffers(arena, architecture, settings_, limits_.step_tokens);
    step_ = take_step_buffers(arena, architecture, settings_.slots, spans);
    logits_ = take_rows(arena, limits_.step_tokens, architecture.vocab);
    const int64_t floats =
        scratch_floats(architecture, prompt_.key_tile, [&](int /*layer*/) { return widest; });
    scratch_ = {arena.take<float>({settings_.threads, floats}), floats};
  }

  void add_block(BlockList& list) {
    const CacheShape shape =
        block_shape(std::min<int>(block_pages_, list.pages - block_pages_ * std::ssize(list.blocks)));
    const auto take = [&](Arena& arena) {
      return take_cache(arena, model_.architecture, settings_, shape, list.use, model_.kernels.lanes);
    };
    blocks_.push_back(take(block_memory_.emplace_back(bytes_needed(take), model_.huge_pages)));
    list.blocks.push_back(static_cast<int>(blocks_.size()) - 1);
  }

  // Allocates the page's block at its first use. A page of -1 is never read.
  CacheRun run_of(BlockList& list, int page, int start = 0, int length = 0) {
    if (page < 0) return {-1, 0, start, length};
    while (page / block_pages_ >= std::ssize(list.blocks)) add_block(list);
    return {list.blocks[page / block_pages_], page % block_pages_, start, length};
  }

  void add_piece(const Piece& piece, Lineup& lineup) {
    const int end = piece.start + static_cast<int>(piece.tokens.size());
    for (int position = piece.start; position < end; ++position) {
      if (position >= end - piece.wanted) lineup.picked.push_back(static_cast<int>(lineup.tokens.size()));
      lineup.tokens.push_back(piece.tokens[position - piece.start]);
      lineup.positions.push_back({position, piece.is_long});
    }
    const int size = limits_.pool.page_tokens;
    for (int start = 0; start < end; start += size) {
      const int length = std::min(size, end - start);
      lineup.runs.push_back(run_of(far_, piece.pages[start / size], start, length));
      if (near_.pages > 0)
        lineup.near_runs.push_back(run_of(near_, piece.near_pages[start / size], start, length));
    }
  }

  // Prompts first: the last layer can then pass over all tokens before the first that needs logits.
  Lineup line_up(std::span<const Piece> pieces) {
    Lineup lineup;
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
          lineup.prompts.push_back({first_token, tokens, piece.start, lineup.first_runs.back(),
                                    static_cast<int>(lineup.runs.size())});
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
  BlockList far_;
  BlockList near_;
  EngineInfo info_;

  std::vector<Arena> block_memory_;
  std::vector<KvCache> blocks_;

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
