// Matrices whose integer codes are packed into 32-bit words, with a scale and a zero for each group of
// inputs: those of GPTQ, AWQ and llm-compressor.
#pragma once

#include "model/stored_matrix.h"

namespace stridewise {

/// `name` ends in ".weight", here and below.
bool holds_packed_words(const StoredTensors& stored, const std::string& name);

std::shared_ptr<const StoredMatrix> packed_words_matrix(MatrixFinder& finder, const std::string& name,
                                                        TensorShape shape);

}  // namespace stridewise
