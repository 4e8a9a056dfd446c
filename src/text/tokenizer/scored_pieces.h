// SentencePiece's BPE, whose pieces have scores and types, as its own files and GGUF both store them.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "text/tokenizer/pipeline.h"

namespace stridewise {

/// Numbered as in both formats.
enum PieceType : int64_t {
  kNormalPiece = 1,
  kUnknownPiece = 2,
  kControlPiece = 3,
  kUserPiece = 4,
  kUnusedPiece = 5
};

struct ScoredPieces {
  std::vector<std::string> pieces;
  std::vector<double> scores;
  std::vector<int64_t> types;
  bool adds_leading_space = true;
};

/// Everything but the special tokens.
Pipeline scored_pipeline(ScoredPieces model);

}  // namespace stridewise
