// Pre-tokenizers by name, for the byte-level files that do not spell theirs out.
#pragma once

#include <string_view>

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/pipeline.h"

namespace stridewise {

/// `name` is a value of GGUF's `tokenizer.ggml.pre`; an unknown one is refused.
Pipeline byte_level_pipeline(std::string_view name, BpeData vocabulary);

}  // namespace stridewise
