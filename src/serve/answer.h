// Writing a completion's answer in OpenAI's forms, whole or as events.
#pragma once

#include "serve/completion.h"
#include "serve/http.h"

namespace stridewise::serve {

/// One thread at a time.
class Answer {
 public:
  Answer(Completion completion, const TextModel& model, std::shared_ptr<Responder> responder);

  const Completion& completion() const { return completion_; }

  /// Whether nothing more can be sent.
  bool is_over() const { return has_failed_ || responder_->has_left(); }

  void take(size_t index, const Increment& increment);

 private:
  struct Choice {
    ReplyParser parser;
    bool has_begun = false;
    int64_t characters = 0;  ///< of the tokens that were scored
    ReplyParts parts;        ///< not sent yet, as is the next
    Json logprobs;
  };

  void add_score(Choice& choice, const TokenScore& score, bool is_known) const;
  void begin(size_t index, const Increment& increment);
  Json take_choice(size_t index, Finish finish, bool is_first);
  Json document(Json choices, bool with_usage) const;
  void fail(const Response& error);

  Completion completion_;
  const TextModel& model_;
  std::shared_ptr<Responder> responder_;
  std::string id_;
  int64_t created_;
  std::vector<Choice> choices_;
  Json finished_ = Json::array();  ///< by choice, unless it streams
  size_t finished_count_ = 0;
  int64_t prompt_tokens_ = 0;
  int64_t reused_tokens_ = 0;
  int64_t made_tokens_ = 0;
  DraftCounts drafts_;
  bool has_streamed_ = false;
  bool has_failed_ = false;
};

}  // namespace stridewise::serve
