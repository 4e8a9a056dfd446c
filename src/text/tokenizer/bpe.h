// Byte-pair encoding, for tokenizer.json, GGUF and tiktoken vocabularies alike.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "text/tokenizer/pipeline.h"

namespace stridewise {

struct MergeRule {
  std::string joined;
  size_t left_size = 0;
};

/// Reads `left right`.
MergeRule parse_merge_rule(std::string_view line);

inline constexpr int32_t kNeverMerged = -1;

struct BpeData {
  std::vector<std::string> pieces;  ///< by id

  /// Which pairs merge, first to last. This is empty where `ranks` is given.
  std::vector<MergeRule> merges;
  /// By id: any pair that spells a piece merges at that piece's rank, lowest first.
  std::vector<int32_t> ranks;

  bool whole_words_first = false;  ///< a word that is a piece needs no merges (`ignore_merges`)
  /// A character that is not a piece becomes its bytes, else `unknown`, else nothing.
  bool byte_fallback = false;
  std::optional<int32_t> unknown;
  bool fuse_unknown = false;

  void set_piece(int64_t id, std::string piece);
  void add_merge(MergeRule rule);
};

std::unique_ptr<Vocabulary> make_bpe(BpeData data);

}  // namespace stridewise
