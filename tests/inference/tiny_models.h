// What the tests of paged steps and of drafts share.
#pragma once

#include "support/configs.h"
#include "support/files.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise::testing {

using Tokens = std::vector<int32_t>;

inline constexpr std::array kTinyFamilies = {
    "llama",         "llama3.1",  "mistral",     "mixtral",     "qwen2",  "qwen3",      "gemma",
    "gemma2",        "gpt2",      "qwen3_5",     "qwen3_5_moe", "gemma4", "gemma4_moe", "gpt_oss",
    "gpt_oss_mxfp4", "qwen3_moe", "deepseek_v3", "gemma3",      "lfm2",   "glm4_moe",   "phi3_short",
    "granite",       "granite4",  "ministral3",  "olmo3",       "smollm3"};

inline std::string tiny(const std::string& family) {
  return "model=" + data_path("tiny-models/" + family).string();
}

inline Config exact_config(std::vector<std::string> arguments) {
  arguments.insert(arguments.begin(),
                   {"dtype=float32", "weight_dtype=float32", "per_device_batch_size=5", "threads=2"});
  return config_of(arguments);
}

class NoText final : public Tokenizer {
  Tokens encode(std::string_view /*text*/, bool /*add_special*/) const override { return {}; }
  std::string token_bytes(int32_t /*token*/) const override { return ""; }
  bool is_end(int32_t /*token*/) const override { return false; }
};

}  // namespace stridewise::testing
