#include "lab/load/prompts.h"

#include <cmath>

#include "base/error.h"
#include "base/text.h"

namespace stridewise::load {
namespace {

constexpr std::string_view kWords =
    "the of and to in is you that it he was for on are as with his they at be this have from or one had "
    "by word but not what all were we when your can said there use an each which she do how their if "
    "will up other about out many then them these so some her would make like him into time has look "
    "two more write go see number no way could people my than first water been call who oil its now "
    "find long down day did get come made may part over new sound take only little work know place year "
    "live me back give most very after thing our just name good man think say great where help through "
    "much before line right too mean old any same tell boy follow came want show also around form three "
    "small set put end does another well large must big even such because turn here why ask went men "
    "read need land home us move try kind hand picture again change off play spell air away animal "
    "house point page letter mother answer found study still learn should world high every near add "
    "food between own below country plant last school father keep tree never start city earth eye light "
    "thought head under story saw left few while along might close something seem next hard open "
    "example begin life always those both paper together got group often run";

constexpr int kLikeliestListed = 5;

// Puts words before the first text of a conversation.
void mark_start(Prompt& prompt, const std::string& words) {
  Json& content = prompt.messages.front()["content"];
  if (content.is_array()) {
    content.insert(content.begin(), Json{{"type", "text"}, {"text", words}});
  } else {
    content = words + (content.is_string() ? content.get<std::string>() : "");
  }
}

std::string text_of_turn(const Json& turn) {
  const Json& content = field_of(turn, "content");
  return content.is_array()
             ? join(content, "\n", [](const Json& part) { return plain_text(field_of(part, "text")); })
             : plain_text(content);
}

}  // namespace

Prompt plain_prompt(const std::string& text, int output_tokens) {
  return {.messages = Json::array({{{"role", "user"}, {"content", text}}}), .output_tokens = output_tokens};
}

Request request_for(const Prompt& prompt, const RequestForm& form) {
  Json body = {{"model", form.model},
               {"stream", true},
               {"stream_options", {{"include_usage", true}}},
               {"max_tokens", prompt.output_tokens},
               {"ignore_eos", true}};
  if (form.temperature) body["temperature"] = *form.temperature;
  if (form.is_chat) {
    body["messages"] = prompt.messages;
    if (!prompt.tools.is_null()) body["tools"] = prompt.tools;
    if (form.with_scores) body.update({{"logprobs", true}, {"top_logprobs", kLikeliestListed}});
  } else {
    body["prompt"] = join(prompt.messages, "\n\n", text_of_turn);
    if (form.with_scores) body["logprobs"] = kLikeliestListed;
  }
  return {form.is_chat ? "/v1/chat/completions" : "/v1/completions", dump_json(body), prompt.output_tokens};
}

std::string random_words(int count, std::mt19937_64& random) {
  static const std::vector<std::string> words = split(kWords, ' ');
  std::string text;
  for (int i = 0; i < count; ++i) text += ' ' + words[random() % words.size()];
  return text;
}

PromptSource::PromptSource(const Workload& workload, Datasets& datasets)
    : workload_(workload), dataset_(datasets.prompts_of(workload.dataset_file)) {
  set_words(workload.prompt_tokens);
}

void PromptSource::set_words(int count) {
  const auto shared = static_cast<int>(std::lround(count * workload_.shared_prefix));
  shared_start_ = random_words(shared, random_);
  own_words_ = count - shared;
}

Prompt PromptSource::next() {
  if (dataset_.empty())
    return plain_prompt((shared_start_ + random_words(own_words_, random_)).substr(1),
                        workload_.output_tokens);
  // One mark for a whole pass, so that requests which really begin alike still do.
  if (place_ == 0) shared_start_ = random_words(4, random_).substr(1) + '\n';
  Prompt prompt = dataset_[place_];
  place_ = (place_ + 1) % dataset_.size();
  mark_start(prompt, shared_start_);
  if (workload_.is_output_given || prompt.output_tokens == 0) prompt.output_tokens = workload_.output_tokens;
  return prompt;
}

}  // namespace stridewise::load
