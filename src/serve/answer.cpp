#include "serve/answer.h"

#include <ctime>
#include <random>

#include "serve/fields.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::serve {
namespace {

std::string random_name(size_t size) {
  thread_local std::mt19937_64 random(std::random_device{}());
  std::string name;
  while (name.size() < size) name += "abcdefghijklmnopqrstuvwxyz0123456789"[random() % 36];
  return name;
}

// A token that is only part of a character is spelt as OpenAI spells it.
std::string token_label(const std::string& bytes) {
  if (valid_utf8_prefix(bytes) == bytes.size()) return bytes;
  std::string label = "bytes:";
  for (const unsigned char byte : bytes) label += fmt::format("\\x{:02x}", byte);
  return label;
}

Json chat_score(const std::string& bytes, float logprob) {
  return {{"token", token_label(bytes)},
          {"logprob", logprob},
          {"bytes", std::vector<unsigned char>(bytes.begin(), bytes.end())}};
}

void append_parts(ReplyParts& parts, ReplyParts more) {
  parts.reasoning += more.reasoning;
  parts.content += more.content;
  std::ranges::move(more.calls, std::back_inserter(parts.calls));
}

Json message_of(const ReplyParts& parts, bool with_role, bool as_delta) {
  Json message = with_role ? Json{{"role", "assistant"}} : Json::object();
  const bool holds_other = !parts.calls.empty() || (as_delta && !parts.reasoning.empty());
  message["content"] = parts.content.empty() && holds_other ? Json() : Json(parts.content);
  if (!parts.reasoning.empty()) message["reasoning_content"] = parts.reasoning;
  for (size_t i = 0; i < parts.calls.size(); ++i) {
    // Mistral's templates refuse an id that is not nine letters and digits.
    Json call = {{"id", random_name(9)},
                 {"type", "function"},
                 {"function", {{"name", parts.calls[i].name}, {"arguments", parts.calls[i].arguments}}}};
    if (as_delta) call["index"] = i;
    message["tool_calls"].push_back(std::move(call));
  }
  return message;
}

std::string event_of(const std::string& data) { return "data: " + data + "\n\n"; }

}  // namespace

Answer::Answer(Completion completion, const TextModel& model, std::shared_ptr<Responder> responder)
    : completion_(std::move(completion)),
      model_(model),
      responder_(std::move(responder)),
      id_((completion_.is_chat ? "chatcmpl-" : "cmpl-") + random_name(24)),
      created_(std::time(nullptr)),
      choices_(completion_.choices.size(), {ReplyParser(completion_.format)}) {}

void Answer::add_score(Choice& choice, const TokenScore& score, bool is_known) const {
  const auto bytes_of = [&](int32_t token) { return model_.tokenizer->token_bytes(token); };
  const std::string bytes = bytes_of(score.token);
  if (completion_.is_chat) {
    Json entry = chat_score(bytes, score.logprob);
    entry["top_logprobs"] = Json::array();
    for (const auto& [token, logprob] : score.likeliest)
      entry["top_logprobs"].push_back(chat_score(bytes_of(token), logprob));
    choice.logprobs["content"].push_back(std::move(entry));
    return;
  }
  Json likeliest = Json::object();
  for (const auto& [token, logprob] : score.likeliest)
    likeliest.emplace(token_label(bytes_of(token)), logprob);
  likeliest.emplace(token_label(bytes), score.logprob);
  choice.logprobs["tokens"].push_back(token_label(bytes));
  choice.logprobs["token_logprobs"].push_back(is_known ? Json(score.logprob) : Json());
  choice.logprobs["top_logprobs"].push_back(is_known ? likeliest : Json());
  choice.logprobs["text_offset"].push_back(choice.characters);
  choice.characters += std::ranges::count_if(bytes, [](char byte) { return (byte & 0xC0) != 0x80; });
}

void Answer::begin(size_t index, const Increment& increment) {
  const Generation& asked = completion_.choices[index];
  Choice& choice = choices_[index];
  if (index % completion_.per_prompt == 0) {
    prompt_tokens_ += std::ssize(asked.prompt);
    reused_tokens_ += increment.reused_tokens;
  }
  if (completion_.echoes) choice.parts.content = completion_.echoed[index / completion_.per_prompt];
  if (asked.scores_prompt) add_score(choice, {asked.prompt.front()}, false);
  for (const TokenScore& score : increment.prompt_scores) add_score(choice, score, true);
}

Json Answer::take_choice(size_t index, Finish finish, bool is_first) {
  ReplyParts parts = std::exchange(choices_[index].parts, {});
  if (completion_.one_call_at_most && parts.calls.size() > 1) parts.calls.resize(1);
  Json choice = {{"index", index}};
  if (completion_.is_chat) {
    choice[completion_.streams ? "delta" : "message"] =
        message_of(parts, is_first || !completion_.streams, completion_.streams);
  } else {
    choice["text"] = parts.content;
  }
  choice["logprobs"] = std::exchange(choices_[index].logprobs, nullptr);
  choice["finish_reason"] = finish == Finish::not_yet ? Json()
                                                      : Json(finish == Finish::length ? "length"
                                                             : parts.calls.empty()    ? "stop"
                                                                                      : "tool_calls");
  return choice;
}

Json Answer::document(Json choices, bool with_usage) const {
  const char* object = !completion_.is_chat  ? "text_completion"
                       : completion_.streams ? "chat.completion.chunk"
                                             : "chat.completion";
  Json whole = {{"id", id_}, {"object", object}, {"created", created_}, {"model", model_.name}};
  whole["choices"] = std::move(choices);
  if (with_usage) {
    whole["usage"] = {{"prompt_tokens", prompt_tokens_},
                      {"completion_tokens", made_tokens_},
                      {"total_tokens", prompt_tokens_ + made_tokens_},
                      {"prompt_tokens_details", {{"cached_tokens", reused_tokens_}}},
                      {"completion_tokens_details",
                       {{"accepted_prediction_tokens", drafts_.accepted},
                        {"rejected_prediction_tokens", drafts_.drafted - drafts_.accepted}}}};
  }
  return whole;
}

void Answer::fail(const Response& error) {
  has_failed_ = true;
  has_streamed_ ? responder_->stream(event_of(error.body) + event_of("[DONE]"), true)
                : responder_->send(error);
}

void Answer::take(size_t index, const Increment& increment) {
  if (has_failed_) return;
  if (increment.finish == Finish::error)
    return fail(error_response(increment.is_own_fault ? 400 : 500, increment.error));
  Choice& choice = choices_[index];
  const bool is_first = !std::exchange(choice.has_begun, true);
  const bool is_finished = increment.finish != Finish::not_yet;
  if (is_first) begin(index, increment);
  if (increment.token) ++made_tokens_;
  drafts_ += increment.drafts;
  if (increment.token && completion_.choices[index].likeliest) add_score(choice, *increment.token, true);
  append_parts(choice.parts, choice.parser.push(increment.text));
  if (is_finished) append_parts(choice.parts, choice.parser.finish());
  const bool is_last = is_finished && ++finished_count_ == choices_.size();

  if (completion_.streams) {
    std::string events =
        event_of(dump_json(document(Json::array({take_choice(index, increment.finish, is_first)}), false)));
    if (is_last && completion_.streams_usage) events += event_of(dump_json(document(Json::array(), true)));
    if (is_last) events += event_of("[DONE]");
    has_streamed_ = true;
    return responder_->stream(std::move(events), is_last);
  }
  if (is_finished) finished_[index] = take_choice(index, increment.finish, is_first);
  if (is_last) responder_->send({200, dump_json(document(std::move(finished_), true))});
}

}  // namespace stridewise::serve
