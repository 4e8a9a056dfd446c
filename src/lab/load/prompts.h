// The bodies of requests, with prompts that no run has sent before.
#pragma once

#include <random>

#include "lab/load/client.h"
#include "lab/load/dataset.h"
#include "lab/load/workload.h"

namespace stridewise::load {

struct RequestForm {
  std::string model;
  bool is_chat = false;
  std::optional<double> temperature;  ///< without one, the server samples as it likes
  bool with_scores = false;
};

Prompt plain_prompt(const std::string& text, int output_tokens);

/// Streamed, and asking for exactly the prompt's `output_tokens`.
Request request_for(const Prompt& prompt, const RequestForm& form);

/// Common English words, each with a space before it. Most tokenizers make one token of each.
std::string random_words(int count, std::mt19937_64& random);

/// Hands out a workload's prompts.
class PromptSource {
 public:
  PromptSource(const Workload& workload, Datasets& datasets);

  bool holds_chats() const { return std::ranges::any_of(dataset_, &Prompt::is_chat); }

  /// The length of made-up prompts from now on.
  void set_words(int count);

  Prompt next();

  /// The dataset begins again, and shares no prefix with its earlier passes.
  void rewind() { place_ = 0; }

  std::mt19937_64& random() { return random_; }

 private:
  Workload workload_;
  std::mt19937_64 random_{std::random_device()()};
  std::span<const Prompt> dataset_;
  size_t place_ = 0;
  std::string shared_start_;
  int own_words_ = 0;
};

}  // namespace stridewise::load
