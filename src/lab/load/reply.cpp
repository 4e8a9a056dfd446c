#include "lab/load/reply.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "base/text_table.h"

namespace stridewise::load {
namespace {

constexpr size_t kLongestCause = 400;
constexpr size_t kLongestEvent = 16'000'000;

std::string_view text_in(const Json& value) {
  return value.is_string() ? std::string_view(value.get_ref<const std::string&>()) : "";
}

void set_count(std::optional<int>& count, const Json& value) {
  if (value.is_number() && value >= 0 && value < 1e9) count = value.get<int>();
}

// The message of an error in OpenAI's form, or else all of it.
std::string error_text(const Json& error) {
  const Json& inner = field_of(error, "error").is_null() ? error : error["error"];
  return plain_text(field_of(inner, "message").is_null() ? inner : inner["message"]);
}

void add_likely(ScoredToken& token, std::string_view text, const Json& logprob) {
  if (logprob.is_number() &&
      std::ranges::count(token.likeliest, text, &std::pair<std::string, double>::first) == 0)
    token.likeliest.emplace_back(text, logprob.get<double>());
}

// A chat lists `content`, as llama-server does everywhere. A completion has three lists side by side.
void add_scores(const Json& logprobs, std::vector<ScoredToken>& scores) {
  for (const Json& entry : field_of(logprobs, "content")) {
    ScoredToken& token = scores.emplace_back(ScoredToken{std::string(text_in(field_of(entry, "token")))});
    add_likely(token, token.text, field_of(entry, "logprob"));
    for (const Json& other : field_of(entry, "top_logprobs"))
      add_likely(token, text_in(field_of(other, "token")), field_of(other, "logprob"));
  }
  const auto item = [&](const char* name, size_t index) {
    const Json& list = field_of(logprobs, name);
    return list.is_array() && index < list.size() ? list[index] : Json();
  };
  for (size_t index = 0; item("tokens", index).is_string(); ++index) {
    ScoredToken& token = scores.emplace_back(ScoredToken{item("tokens", index)});
    add_likely(token, token.text, item("token_logprobs", index));
    const Json others = item("top_logprobs", index);
    for (const auto& other : others.items()) add_likely(token, other.key(), other.value());
  }
}

// A token may have no text of its own. An event that only names the role, or only ends the answer, has none.
bool take_choice(const Json& choice, Reply& reply) {
  const Json& delta = field_of(choice, "delta");
  const size_t before = reply.text.size();
  reply.text += text_in(field_of(choice, "text"));
  reply.text += text_in(
      field_of(delta, field_of(delta, "reasoning_content").is_string() ? "reasoning_content" : "reasoning"));
  reply.text += text_in(field_of(delta, "content"));
  add_scores(field_of(choice, "logprobs"), reply.scores);
  const std::string_view finish = text_in(field_of(choice, "finish_reason"));
  if (!finish.empty()) reply.finish_reason = finish;
  if (reply.text.size() > before || !field_of(delta, "tool_calls").empty()) return true;
  return finish.empty() && field_of(delta, "role").is_null() &&
         (field_of(choice, "text").is_string() || field_of(delta, "content").is_string());
}

}  // namespace

void Reply::fail(Failure kind, std::string_view why) {
  if (failure) return;
  failure = kind;
  cause = printable(trim(why.substr(0, kLongestCause)));
}

std::optional<double> Reply::time_per_token() const {
  const int later_tokens = output_tokens.value_or(0) - 1;
  if (later_tokens < 1) return std::nullopt;
  return (token_times.back() - token_times.front()) / later_tokens;
}

void ReplyReader::take_event(const Json& event, double now) {
  if (!field_of(event, "error").is_null() || field_of(event, "object") == "error")
    return reply_.fail(Failure::error, error_text(event));
  const Json& usage = field_of(event, "usage");
  set_count(reply_.prompt_tokens, field_of(usage, "prompt_tokens"));
  set_count(reply_.output_tokens, field_of(usage, "completion_tokens"));
  set_count(reply_.cached_tokens, field_of(field_of(usage, "prompt_tokens_details"), "cached_tokens"));
  const Json& choices = field_of(event, "choices");
  if (choices.is_array() && !choices.empty() && take_choice(choices.front(), reply_))
    reply_.token_times.push_back(now);
  if (is_among(reply_.finish_reason, {"abort", "error"}))
    reply_.fail(Failure::error, "it ended with finish_reason " + reply_.finish_reason);
}

void ReplyReader::take_line(std::string_view line, double now) {
  constexpr std::string_view kData = "data:";
  if (!line.starts_with(kData)) {
    if (other_text_.size() < 10 * kLongestCause) other_text_ += line.substr(0, 10 * kLongestCause);
    return;
  }
  const std::string_view data = trim(line.substr(kData.size()));
  if (data.empty()) return;
  last_event_ = now;
  is_done_ = data == "[DONE]";
  if (is_done_) return;
  if (++events_ > 1000 + size_t{4} * reply_.asked_tokens)
    return reply_.fail(Failure::malformed, "it went on far past max_tokens");
  const Json event = try_parse_json(data, "an event");
  if (!event.is_object())
    return reply_.fail(Failure::malformed, fmt::format("an event is no JSON object: {}", data));
  take_event(event, now);
}

bool ReplyReader::take(std::string_view bytes, double now) {
  try {
    for (size_t end = 0; (end = bytes.find('\n')) != std::string_view::npos; bytes.remove_prefix(end + 1)) {
      take_line(unfinished_line_ += bytes.substr(0, end), now);
      unfinished_line_.clear();
    }
  } catch (const std::exception& error) {  // none may pass through libcurl, which calls this
    reply_.fail(Failure::malformed, error.what());
  }
  unfinished_line_ += bytes;
  if (unfinished_line_.size() > kLongestEvent) reply_.fail(Failure::malformed, "an event has no end");
  return !reply_.failure;
}

void ReplyReader::end(long status, std::string_view broken) {
  if (status == 0) return reply_.fail(Failure::connection, broken);
  if (status != 200) {
    const std::string body = other_text_ + unfinished_line_.substr(0, 10 * kLongestCause);
    const Json error = Json::parse(body, nullptr, false);
    return reply_.fail(Failure::status,
                       fmt::format("HTTP {}: {}", status, error.is_object() ? error_text(error) : body));
  }
  if (broken.empty() && (!unfinished_line_.starts_with("data:") || unfinished_line_.ends_with("[DONE]")))
    take_line(unfinished_line_, last_event_);
  if (events_ == 0 && broken.empty() && !other_text_.empty())
    return reply_.fail(Failure::malformed, "it is no stream of events: " + other_text_);
  if (!is_done_ && (!broken.empty() || reply_.finish_reason.empty())) {
    return reply_.fail(Failure::cut,
                       fmt::format("the stream ended after {}{}{}", count_text(events_, "event"),
                                   broken.empty() ? "" : ": ", broken));
  }
  if (reply_.token_times.empty() && reply_.output_tokens == 1) reply_.token_times.push_back(last_event_);
  if (reply_.token_times.empty() || reply_.output_tokens == 0)
    reply_.fail(Failure::malformed, "it held no token");
}

}  // namespace stridewise::load
