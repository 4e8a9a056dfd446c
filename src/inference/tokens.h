// Token ids on their way into a model, and log-probabilities on their way out.
#pragma once

#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/model.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

/// Reads a JSON array of ids, or an object with one under `tokens`, as `tokenize --json` prints.
std::vector<int32_t> read_tokens(const fs::path& path);

/// With the tokens that the tokenizer adds, but no second start token where the text has its own.
std::vector<int32_t> encode_prompt(const Tokenizer& tokenizer, const std::string& prompt,
                                   bool says_so = false);

/// Refuses an id that the model has no embedding for. `source` names where the ids came from.
void check_vocabulary(std::span<const int32_t> tokens, const Model& model, std::string_view source);

/// Warns if `length` tokens are more than the model was trained on.
void warn_past_trained_context(int64_t length, const Model& model);

/// `log_probability`, but a model whose logits are not finite fails the run.
double finite_log_probability(std::span<const float> logits, int32_t token);

}  // namespace stridewise
