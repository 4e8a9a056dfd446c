// Continuing a prompt.
#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "inference/speculation.h"

namespace stridewise {

inline constexpr int kDefaultNewTokens = 256;

struct DecodeSettings {
  std::string prompt;
  std::string expected;  ///< `autoregressive_decode_assert`
  int64_t prefill_length = 0;
  int64_t target_length = 0;
  bool prefill_given = false;
  bool target_given = false;
  int64_t max_new_tokens = 0;  ///< 0 for none
  std::vector<std::string> stops;
};

DecodeSettings decode_settings(const Config& config);

enum class StopReason { length, end_token, position_limit, stop_text };

struct Decoded {
  std::vector<int32_t> prompt_tokens;
  std::vector<int32_t> tokens;   ///< an end token included
  std::vector<double> logprobs;  ///< of each token, under the model and not the sampling strategy
  std::string text;              ///< an end token left out
  StopReason stop_reason = StopReason::length;
  EngineInfo engine;
  DraftMethod speculation = DraftMethod::off;
  DraftCounts drafts;
};

/// Continues the prompt in one slot of the config's model. `on_text` gets the text as it comes, in chunks of
/// valid UTF-8.
Decoded decode(const Config& config, const DecodeSettings& settings,
               const std::function<void(std::string_view)>& on_text);

/// How many tokens the lengths and `max_new_tokens` allow after a prompt of this size. Refuses a prompt too
/// long.
int64_t tokens_to_generate(const DecodeSettings& settings, int64_t prompt_size);

/// Throws RunError unless the text starts as expected.
void check_decode_assert(const std::string& expected, std::string_view text);

}  // namespace stridewise
