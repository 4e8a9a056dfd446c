// A request for a completion, read and checked: from OpenAI's fields to what the batcher takes.
#pragma once

#include "inference/batcher.h"
#include "text/chat/chat_template.h"

namespace stridewise::serve {

inline constexpr int kMostChoices = 256;       ///< `n` times the prompts
inline constexpr int kMostLikeliest = 20;      ///< of `top_logprobs`
inline constexpr int kMostScores = 1'000'000;  ///< log-probabilities in one answer
inline constexpr size_t kMostStops = 32;
inline constexpr size_t kLongestStop = 256;

/// What reading a request needs of the model. Any thread may use it.
struct TextModel {
  std::string name;
  const Tokenizer* tokenizer = nullptr;
  int vocab = 0;
  int longest = 0;  ///< tokens in a sequence
  bool scores_prompts = true;
  std::optional<ChatTemplate> chat_template;
  std::string why_no_template;
  GrammarCompiler compile_grammar;

  /// Throws InputError if the model has no template.
  ChatPrompt render(const Conversation& conversation) const;
};

struct Completion {
  bool is_chat = false;
  bool streams = false;
  bool streams_usage = false;
  bool echoes = false;
  int per_prompt = 1;               ///< `n`
  std::vector<Generation> choices;  ///< prompt after prompt, without their two functions
  std::vector<std::string> echoed;  ///< by prompt
  ReplyFormat format;
  bool one_call_at_most = false;
};

/// If so, reading it can take seconds.
bool may_need_grammar(const Json& request);

/// For /v1/chat/completions or /v1/completions. Throws InputError.
Completion read_completion(const Json& request, bool is_chat, const TextModel& model);

}  // namespace stridewise::serve
