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
  std::vector<int> first_runs;       // of the single tokens
  std::vector<DraftRun> drafts;      // among those
  std::vector<int> drafting_pieces;  // by draft
  std::vector<int> first_rows;       // of the logits, by piece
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
                .step_tokens = (settings.prefill_chunk > 0 ? settings.prefill_chunk
                                                           : chunk_tokens_of(model.architecture)) +
                               settings.slots,
                .short_context = model.architecture.short_context(),
                .drafted_tokens = settings.draft_room},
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
    line_up(pieces);
    const int tokens = static_cast<int>(lineup_.tokens.size());
    StepAttention singles = single_attention();
    PagedAttention attention(prompt_, basis_, info_.int16_prefill, runs(), lineup_.prompts, singles);
    Runtime runtime = {model_.architecture, model_.kernels, model_.pool, scratch_};
    const int wanted = lineup_.picked.empty() ? 0 : tokens - lineup_.picked.front();
    forward(runtime, model_.weights, forward_,
            {lineup_.tokens, lineup_.positions, tokens, wanted, lineup_.picked}, attention, logits_);
  }

  std::span<const float> logits(int piece, int index) const override {
    return {logits_.row(lineup_.first_rows[piece] + index), static_cast<size_t>(model_.architecture.vocab)};
  }

  void accept_drafts(std::span<const int> counts) override {
    std::vector<int> by_draft(lineup_.drafts.size());
    std::ranges::transform(lineup_.drafting_pieces, by_draft.begin(),
                           [&](int piece) { return counts[piece]; });
    Runtime runtime = {model_.architecture, model_.kernels, model_.pool, scratch_};
    accept_in_states(runtime, model_.weights, forward_, single_attention(), by_draft);
  }

  void run_tasks(int count, const std::function<void(int)>& task) override {
    model_.pool.run(count, [&](int index, int) { task(index); });
  }

 private:
  SequenceRuns runs() const { return {blocks_, lineup_.runs, lineup_.near_runs}; }
  StepAttention single_attention() const {
    return {step_, basis_, runs(), lineup_.first_runs, lineup_.drafts};
  }

  // So short a piece goes as single tokens, which saves copying its past.
  int longest_single_piece() const { return limits_.pool.has_states ? 1 : 2; }

  CacheShape block_shape(int pages) const { return {pages, limits_.pool.page_tokens, settings_.ar_orders()}; }

  void take_buffers(Arena& arena) {
    const Architecture& architecture = model_.architecture;
    // No span is shorter than this, or has more lanes than a vector.
    const int64_t spans = ceil_div<int64_t>(settings_.prefill_capacity, limits_.pool.page_tokens) *
                          ceil_div(limits_.pool.page_tokens, kShortestSpan);
    const CacheWalk widest = {.lanes = model_.kernels.lanes, .span = limits_.pool.page_tokens};
    const int tokens = limits_.step_tokens + settings_.draft_room;
    forward_ = take_forward_buffers(arena, architecture, tokens, tokens);
    prompt_ = take_prompt_buffers(arena, architecture, settings_, limits_.step_tokens);
    step_ = take_step_buffers(
        arena, architecture, int64_t{longest_single_piece()} * settings_.slots + settings_.draft_room, spans);
    step_.drafts = take_draft_buffers(arena, architecture, settings_.slots, settings_.draft_room);
    logits_ = take_rows(arena, tokens, architecture.vocab);
    const int64_t floats =
        scratch_floats(architecture, prompt_.key_tile, [&](int /*layer*/) { return widest; });
    scratch_ = {arena.take<float>({settings_.threads, floats}), floats};
  }

  void add_block(BlockList& list) {
    // The last may be smaller, unless results would then depend on the block that a page lies in.
    const int left = list.pages - block_pages_ * static_cast<int>(list.blocks.size());
    const CacheShape shape =
        block_shape(has_lanes_of_slots(settings_.ar_orders()) ? block_pages_ : std::min(block_pages_, left));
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

  void add_token(const Piece& piece, int32_t token, int position, bool is_picked) {
    if (is_picked) lineup_.picked.push_back(static_cast<int>(lineup_.tokens.size()));
    lineup_.tokens.push_back(token);
    lineup_.positions.push_back({position, piece.is_long});
  }

  // Those of the sequence's first `end` tokens. Returns the end of the list.
  int add_runs(const Piece& piece, int end) {
    const int size = limits_.pool.page_tokens;
    for (int start = 0; start < end; start += size) {
      const int length = std::min(size, end - start);
      lineup_.runs.push_back(run_of(far_, piece.pages[start / size], start, length));
      if (near_.pages > 0)
        lineup_.near_runs.push_back(run_of(near_, piece.near_pages[start / size], start, length));
    }
    return static_cast<int>(lineup_.runs.size());
  }

  void add_prompt(const Piece& piece, int index) {
    const int tokens = static_cast<int>(piece.tokens.size());
    const int first_token = static_cast<int>(lineup_.tokens.size());
    const int first_run = static_cast<int>(lineup_.runs.size());
    lineup_.first_rows[index] = static_cast<int>(lineup_.picked.size());
    for (int i = 0; i < tokens; ++i)
      add_token(piece, piece.tokens[i], piece.start + i, i >= tokens - piece.wanted);
    lineup_.prompts.push_back(
        {first_token, tokens, piece.start, first_run, add_runs(piece, piece.start + tokens)});
  }

  // Each gets logits, wanted or not.
  void add_singles(const Piece& piece, int index) {
    const int tokens = static_cast<int>(piece.tokens.size());
    lineup_.first_rows[index] = static_cast<int>(lineup_.picked.size()) + tokens - piece.wanted;
    if (!piece.draft.empty()) {
      lineup_.drafts.push_back(
          {static_cast<int>(lineup_.first_runs.size()) - 1 + tokens, static_cast<int>(piece.draft.size())});
      lineup_.drafting_pieces.push_back(index);
    }
    int position = piece.start;
    for (const std::span<const int32_t> part : {piece.tokens, piece.draft}) {
      for (const int32_t token : part) {
        add_token(piece, token, position++, true);
        lineup_.first_runs.push_back(add_runs(piece, position));
      }
    }
  }

  // Prompts first: the last layer can then pass over all tokens before the first that needs logits.
  void line_up(std::span<const Piece> pieces) {
    const auto is_prompt = [&](const Piece& piece) {
      return piece.draft.empty() && (piece.wanted == 0 || std::ssize(piece.tokens) > longest_single_piece());
    };
    lineup_ = {.first_rows = std::vector<int>(pieces.size())};
    for (int i = 0; i < std::ssize(pieces); ++i) {
      if (is_prompt(pieces[i])) add_prompt(pieces[i], i);
    }
    lineup_.first_runs = {static_cast<int>(lineup_.runs.size())};
    for (int i = 0; i < std::ssize(pieces); ++i) {
      if (!is_prompt(pieces[i])) add_singles(pieces[i], i);
    }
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
  Lineup lineup_;  ///< of the latest step
};

}  // namespace

std::unique_ptr<Executor> open_paged_executor(const ModelParts& model, const EngineSettings& settings,
                                              const PoolShape& pool, CacheBasis basis) {
  return std::make_unique<PagedExecutor>(model, settings, pool, std::move(basis));
}

}  // namespace stridewise::cpu
