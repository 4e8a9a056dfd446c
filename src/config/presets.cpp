#include "config/presets.h"

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stridewise {
namespace {

struct PresetRow {
  std::string_view name;
  std::string_view block;
  int width;
  int layers;
  int query_heads;
  int kv_heads;
  int head_dim;
  int mlp_width;
  int vocab;
  int theta;  ///< 0 where the preset leaves it alone
  bool tied;
  std::string_view more;  ///< `key=value` words, which win over the block's
};

// clang-format off
constexpr auto kPresets = std::to_array<PresetRow>({
    {"llama2-7b",     "llama2",   4096,  32,  32, 32, 128, 11008,  32000,       0, false},
    {"llama2-13b",    "llama2",   5120,  40,  40, 40, 128, 13824,  32000,       0, false},
    {"llama2-70b",    "llama2",   8192,  80,  64,  8, 128, 28672,  32000,       0, false},
    {"llama3-8b",     "llama2",   4096,  32,  32,  8, 128, 14336, 128256,  500000, false},
    {"llama3-70b",    "llama2",   8192,  80,  64,  8, 128, 28672, 128256,  500000, false},
    {"llama3.1-8b",   "llama2",   4096,  32,  32,  8, 128, 14336, 128256,  500000, false},
    {"llama3.1-70b",  "llama2",   8192,  80,  64,  8, 128, 28672, 128256,  500000, false},
    {"llama3.1-405b", "llama2",  16384, 126, 128,  8, 128, 53248, 128256,  500000, false},
    {"llama3.3-70b",  "llama2",   8192,  80,  64,  8, 128, 28672, 128256,  500000, false},
    {"mistral-7b",    "mistral",  4096,  32,  32,  8, 128, 14336,  32000, 1000000, false},
    {"mixtral-8x7b",  "mixtral",  4096,  32,  32,  8, 128, 14336,  32000, 1000000, false},
    {"mixtral-8x22b", "mixtral",  6144,  56,  48,  8, 128, 16384,  32768, 1000000, false},
    {"gemma-2b",      "gemma",    2048,  18,   8,  1, 256, 16384, 256128,       0, true},
    {"gemma-7b",      "gemma",    3072,  28,  16, 16, 256, 24576, 256128,       0, true},
    {"gemma2-2b",     "gemma2",   2304,  13,   8,  4, 256,  9216, 256128,       0, true},
    {"gemma2-9b",     "gemma2",   3584,  21,  16,  8, 256, 14336, 256128,       0, true},
    {"gemma2-27b",    "gemma2",   4608,  23,  32, 16, 128, 36864, 256128,       0, true},
    {"gpt3-52k",      "gpt3",       16,   1,   2,  2,   8,    64,   1024,       0, true,
     "trainable_position_size=2048 attention=dot_product"},
    {"gpt3-6b",       "gpt3",     3072,  48,  12, 12, 256, 12288,  32768,       0, true, "max_target_length=1024"},
    {"gpt3-22b",      "gpt3",     6144,  48,  24, 24, 256, 24576,  32768,       0, true, "max_target_length=1024"},
    {"gpt3-175b",     "gpt3",    12288,  96,  96, 96, 128, 49152,  50304,       0, true},
    {"qwen2.5-1.5b",  "qwen2",    1536,  28,  12,  2, 128,  8960, 151936, 1000000, true},
    {"qwen2.5-7b",    "qwen2",    3584,  28,  28,  4, 128, 18944, 152064, 1000000, false},
    {"qwen2.5-14b",   "qwen2",    5120,  48,  40,  8, 128, 13824, 152064, 1000000, false},
    {"qwen3-0.6b",    "qwen3",    1024,  28,  16,  8, 128,  3072, 151936, 1000000, true},
    {"qwen3-1.7b",    "qwen3",    2048,  28,  16,  8, 128,  6144, 151936, 1000000, true},
    {"qwen3-4b",      "qwen3",    2560,  36,  32,  8, 128,  9728, 151936, 1000000, true},
    {"qwen3-8b",      "qwen3",    4096,  36,  32,  8, 128, 12288, 151936, 1000000, false},
    {"qwen3-14b",     "qwen3",    5120,  40,  40,  8, 128, 17408, 151936, 1000000, false},
    {"qwen3-32b",     "qwen3",    5120,  64,  64,  8, 128, 25600, 151936, 1000000, false},
});
// clang-format on

/// What all presets of a block have in common, as `key=value` words.
std::string block_settings(std::string_view block) {
  const std::string llama = "mlp_activations=silu,linear normalization_layer_epsilon=1e-5 ";
  const std::string gemma = "mlp_activations=gelu,linear normalization_layer_epsilon=1e-6 ";
  const std::string qwen =
      "mlp_activations=silu,linear normalization_layer_epsilon=1e-6 normalize_embedding_logits=false "
      "tokenizer_type=huggingface ";
  if (block == "mixtral") return llama + "num_experts=8 num_experts_per_tok=2 ";
  if (block == "qwen2") return qwen + "attention_bias=true use_qk_norm=false ";
  if (block == "qwen3") return qwen + "use_qk_norm=true ";
  if (block == "gemma2") {
    return gemma +
           "sliding_window_size=4096 attn_logits_soft_cap=50 final_logits_soft_cap=30 "
           "use_post_attn_norm=true use_post_ffw_norm=true ";
  }
  if (block == "gpt3") {
    return "mlp_activations=gelu normalization_layer_epsilon=1e-5 normalize_embedding_logits=false "
           "trainable_position_size=16384 fused_qkv=true logits_dot_in_fp32=false ";
  }
  return block == "gemma" ? gemma : llama;
}

}  // namespace

std::vector<std::string> preset_names() {
  std::vector<std::string> names = {"default"};
  for (const PresetRow& row : kPresets) names.emplace_back(row.name);
  return names;
}

std::optional<Overrides> builtin_preset(std::string_view name) {
  const auto* row = std::ranges::find(kPresets, name, &PresetRow::name);
  if (row == kPresets.end()) return std::nullopt;
  Overrides settings = {
      {"decoder_block", std::string(row->block)},
      {"base_emb_dim", std::to_string(row->width)},
      {"base_num_decoder_layers", std::to_string(row->layers)},
      {"base_num_query_heads", std::to_string(row->query_heads)},
      {"base_num_kv_heads", std::to_string(row->kv_heads)},
      {"head_dim", std::to_string(row->head_dim)},
      {"base_mlp_dim", std::to_string(row->mlp_width)},
      {"vocab_size", std::to_string(row->vocab)},
      {"logits_via_embedding", row->tied ? "true" : "false"},
  };
  if (row->theta != 0) settings.emplace_back("rope_max_timescale", std::to_string(row->theta));
  for (const std::string& word : split(trim(block_settings(row->block) + std::string(row->more)), ' ')) {
    const std::vector<std::string> sides = split(word, '=');
    settings.emplace_back(sides[0], sides[1]);
  }
  return settings;
}

}  // namespace stridewise
