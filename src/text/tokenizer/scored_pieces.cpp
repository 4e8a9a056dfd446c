#include "text/tokenizer/scored_pieces.h"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/bpe.h"

namespace stridewise {
namespace {

/// The highest score has rank 0, and equal scores have equal ranks.
std::vector<int32_t> ranks_from_scores(const std::vector<double>& scores, const std::vector<int64_t>& types) {
  if (scores.size() != types.size() ||
      std::ranges::any_of(scores, [](double score) { return std::isnan(score); })) {
    throw InputError("it does not have a score for each token");
  }
  std::vector<double> sorted = scores;
  std::ranges::sort(sorted, std::greater<>());
  std::vector<int32_t> ranks(scores.size(), kNeverMerged);
  for (size_t id = 0; id < scores.size(); ++id) {
    if (types[id] != kNormalPiece && types[id] != kUserPiece) continue;
    const auto place = std::ranges::lower_bound(sorted, scores[id], std::greater<>());
    ranks[id] = static_cast<int32_t>(place - sorted.begin());
  }
  return ranks;
}

}  // namespace

Pipeline scored_pipeline(ScoredPieces model) {
  BpeData data{.pieces = std::move(model.pieces),
               .ranks = ranks_from_scores(model.scores, model.types),
               .byte_fallback = true,
               .fuse_unknown = true};
  const auto unknown = std::ranges::find(model.types, kUnknownPiece);
  if (unknown != model.types.end()) data.unknown = checked_token_id(unknown - model.types.begin());

  Pipeline pipeline;
  pipeline.vocabulary = make_bpe(std::move(data));
  pipeline.spelling = sentencepiece_spelling();
  pipeline.adds_leading_space = model.adds_leading_space;
  if (model.adds_leading_space) {
    pipeline.space_normalizer = 0;
    pipeline.normalizers.push_back(prepend_normalizer(" "));
  }
  pipeline.normalizers.push_back(replace_normalizer(Pattern::literal(" "), std::string(kSpaceMark)));
  return pipeline;
}

}  // namespace stridewise
