#include "inference/tokens.h"

#include <cmath>
#include <limits>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "inference/logits.h"

namespace stridewise {
namespace {

// NumPy and spreadsheets write whole numbers as 61.0.
bool is_token_id(const Json& item) {
  if (!item.is_number()) return false;
  const auto value = item.get<double>();
  return value >= 0 && value <= std::numeric_limits<int32_t>::max() && value == std::floor(value);
}

}  // namespace

std::vector<int32_t> read_tokens(const fs::path& path) {
  const Json document = read_json(path);
  const Json& ids = document.contains("tokens") ? document["tokens"] : document;
  if (!ids.is_array()) {
    throw InputError("{} holds a JSON {}: write the token ids as an array, such as [1, 306, 5360]",
                     path.string(), ids.type_name());
  }
  std::vector<int32_t> tokens;
  tokens.reserve(ids.size());
  for (const Json& item : ids) {
    if (!is_token_id(item)) {
      throw InputError("{}: item {} is {:.40}, not a token id: write one flat array of whole numbers from 0",
                       path.string(), tokens.size() + 1,
                       item.is_primitive() ? dump_json(item) : fmt::format("an {}", item.type_name()));
    }
    tokens.push_back(item.get<int32_t>());
  }
  return tokens;
}

std::vector<int32_t> encode_prompt(const Tokenizer& tokenizer, const std::string& prompt, bool says_so) {
  std::vector<int32_t> tokens = tokenizer.encode(prompt, /*add_special=*/true);
  const std::span<const int32_t> start = tokenizer.start_tokens();
  if (start.size() != 1 || tokens.size() < 2 || tokens[1] != start.front()) return tokens;
  if (says_so) note("the prompt begins with the start token, so no second one is added");
  tokens.erase(tokens.begin());
  return tokens;
}

void check_vocabulary(std::span<const int32_t> tokens, const Model& model, std::string_view source) {
  for (size_t i = 0; i < tokens.size(); ++i) {
    if (tokens[i] < model.architecture.vocab) continue;
    throw InputError("token {} of {} has id {}, but the ids of {} end at {}: use this model's own tokenizer",
                     i + 1, source, tokens[i], model.name, model.architecture.vocab - 1);
  }
}

void warn_past_trained_context(int64_t length, const Model& model) {
  const int trained = model.architecture.trained_context;
  if (trained == 0 || length <= trained) return;
  warn("{} was trained on {} tokens of context, and this run can go past that", model.name, trained);
}

double finite_log_probability(std::span<const float> logits, int32_t token) {
  const bool in_vocabulary = token >= 0 && static_cast<size_t>(token) < logits.size();
  const double logprob = in_vocabulary ? log_probability(logits, token) : NAN;
  if (std::isfinite(logprob)) return logprob;
  throw RunError(
      "the model's logits are not finite: try dtype=float32 weight_dtype=float32, and if that fails too, "
      "the weights are damaged");
}

}  // namespace stridewise
