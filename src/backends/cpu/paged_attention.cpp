#include "backends/cpu/paged_attention.h"

#include "backends/cpu/linear.h"

namespace stridewise::cpu {

PagedAttention::PagedAttention(const PromptBuffers& buffers, const CacheBasis& basis, bool int16,
                               const SequenceRuns& runs, std::span<const PromptPiece> pieces,
                               StepAttention& singles)
    : buffers_(buffers),
      basis_(basis),
      int16_(int16),
      runs_(runs),
      pieces_(pieces),
      singles_(singles),
      taken_(pieces.empty() ? 0 : pieces.back().first_token + pieces.back().tokens) {}

const CacheRun& PagedAttention::page_at(const Runtime& runtime, const PromptPiece& piece,
                                        int position) const {
  const std::span<const CacheRun> pages = runs_.in_layer(runtime, piece.first_run, piece.end_run);
  return pages[position / pages.front().length];  // all but the last are full
}

void PagedAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  const int first_single = static_cast<int>(taken_.size());
  if (token >= first_single) return singles_.take_token(runtime, token - first_single, heads);
  if (heads.queries != nullptr) queries_to_basis(runtime, basis_, heads.queries);
  if (heads.keys == nullptr) return;

  const PromptPiece& piece = std::ranges::upper_bound(pieces_, token, {}, &PromptPiece::first_token)[-1];
  const int position = piece.start + token - piece.first_token;
  const CacheRun& page = page_at(runtime, piece, position);
  keys_and_values_to_basis(runtime, basis_, heads);
  runs_.caches[page.cache].store(runtime, page.slot, position - page.start, heads);
  taken_[token] = heads;
}

// The prefill kernel wants a head's keys side by side. Copying them costs far less than the piece's products.
void PagedAttention::gather(const Runtime& runtime, const PromptPiece& piece) const {
  const int oldest = oldest_read(runtime.attention(), piece.start);
  for_each_token(runtime, piece.start + piece.tokens - oldest, [&](int index, float* scratch) {
    const int position = oldest + index;
    TokenHeads heads = {.keys = scratch, .values = scratch + runtime.attention().kv_width()};
    if (position >= piece.start && runtime.spec().owns_cache()) {
      heads = taken_[piece.first_token + position - piece.start];
    } else {
      const CacheRun& page = page_at(runtime, piece, position);
      runs_.caches[page.cache].load(runtime, page.slot, position - page.start, heads);
    }
    keep_for_prompt(runtime, buffers_, int16_, position, heads);
  });
}

void PagedAttention::attend(const Runtime& runtime, const Queries& queries, const Activations& out) {
  for (const PromptPiece& piece : pieces_) {
    const int skipped = std::max(queries.first - piece.first_token, 0);
    if (skipped >= piece.tokens) continue;
    const int row = piece.first_token + skipped - queries.first;
    gather(runtime, piece);
    attend_prompt(runtime, buffers_, int16_,
                  {piece.start + skipped, piece.tokens - skipped, queries.rows.from_row(row), queries.sinks});
    for_each_token(runtime, piece.tokens - skipped, [&](int token, float*) {
      output_from_basis(runtime, basis_, buffers_.outputs.row(token));
      set_input(runtime, buffers_.outputs.row(token), runtime.attention().query_width(), out, row + token);
    });
  }
  const int row = static_cast<int>(taken_.size()) - queries.first;
  if (row < queries.tokens) singles_.attend(runtime, queries.from_row(row), out.from_token(row));
}

// A page holds the state after its last token, so a piece has a run in each of its pages.
StateRun* PagedAttention::list_state_runs(const Runtime& runtime, int /*first*/, int tokens,
                                          StateRun* runs) const {
  for (const PromptPiece& piece : pieces_) {
    for (int round = 0, done = 0; done < piece.tokens; ++round, done += runs++->tokens) {
      const int position = piece.start + done;
      const CacheRun& page = page_at(runtime, piece, position);
      *runs = {round, piece.first_token + done, page.start + page.length - position,
               position > 0 ? runs_.state_of(runtime, page_at(runtime, piece, position - 1)) : nullptr,
               runs_.state_of(runtime, page)};
    }
  }
  const int first_single = static_cast<int>(taken_.size());
  return singles_.list_state_runs(runtime, first_single, tokens - first_single, runs);
}

}  // namespace stridewise::cpu
