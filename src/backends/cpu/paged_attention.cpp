#include "backends/cpu/paged_attention.h"

#include "backends/cpu/linear.h"

namespace stridewise::cpu {

PagedAttention::PagedAttention(const PromptBuffers& buffers, const CacheBasis& basis, bool int16,
                               std::span<const KvCache> blocks, std::span<const PromptPiece> pieces,
                               StepAttention& singles)
    : buffers_(buffers),
      basis_(basis),
      int16_(int16),
      blocks_(blocks),
      pieces_(pieces),
      singles_(singles),
      taken_(pieces.empty() ? 0 : pieces.back().first_token + pieces.back().tokens) {}

void PagedAttention::take_token(const Runtime& runtime, int token, const TokenHeads& heads) {
  const int first_single = static_cast<int>(taken_.size());
  if (token >= first_single) return singles_.take_token(runtime, token - first_single, heads);
  const PromptPiece& piece = std::ranges::upper_bound(pieces_, token, {}, &PromptPiece::first_token)[-1];
  const int position = piece.start + token - piece.first_token;
  const CacheRun& page = piece.pages[position / blocks_.front().shape.positions];
  if (heads.queries != nullptr) queries_to_basis(runtime, basis_, heads.queries);
  keys_and_values_to_basis(runtime, basis_, heads);
  blocks_[page.cache].store(runtime, page.slot, position - page.start, heads);
  taken_[token] = heads;
}

// The prefill kernel wants a head's keys side by side. Copying them costs far less than the piece's products.
void PagedAttention::gather(const Runtime& runtime, const PromptPiece& piece) const {
  const int window = runtime.architecture.window(runtime.layer);
  const int oldest = window > 0 ? std::max(piece.start - window, 0) / 2 * 2 : 0;
  for_each_token(runtime, piece.start + piece.tokens - oldest, [&](int index, float* scratch) {
    const int position = oldest + index;
    TokenHeads heads = {.keys = scratch, .values = scratch + runtime.architecture.kv_width()};
    if (position >= piece.start) {
      heads = taken_[piece.first_token + position - piece.start];
    } else {
      const CacheRun& page = piece.pages[position / blocks_.front().shape.positions];
      blocks_[page.cache].load(runtime, page.slot, position - page.start, heads);
    }
    keep_for_prompt(runtime, buffers_, int16_, position, heads);
  });
}

void PagedAttention::attend(const Runtime& runtime, int first, int tokens, FloatRows queries,
                            const Activations& out) {
  for (const PromptPiece& piece : pieces_) {
    const int skipped = std::max(first - piece.first_token, 0);
    if (skipped >= piece.tokens) continue;
    const int row = piece.first_token + skipped - first;
    gather(runtime, piece);
    attend_prompt(runtime, buffers_, int16_, piece.start + skipped, piece.tokens - skipped,
                  {queries.row(row), queries.stride});
    for_each_token(runtime, piece.tokens - skipped, [&](int token, float*) {
      output_from_basis(runtime, basis_, buffers_.outputs.row(token));
      set_input(runtime, buffers_.outputs.row(token), runtime.architecture.query_width(), out, row + token);
    });
  }
  const int row = static_cast<int>(taken_.size()) - first;
  if (row < tokens)
    singles_.attend(runtime, 0, tokens - row, {queries.row(row), queries.stride}, out.from_token(row));
}

}  // namespace stridewise::cpu
