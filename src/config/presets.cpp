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

    {"qwen3-30b-a3b",             "qwen3_moe",    2048, 48,  32,   4, 128,   768, 151936, 10000000, false,
     "num_experts=128 base_moe_mlp_dim=768"},
    {"qwen3-30b-a3b-base",        "qwen3_moe",    2048, 48,  32,   4, 128,   768, 151936,  1000000, false,
     "num_experts=128 base_moe_mlp_dim=768"},
    {"qwen3-235b-a22b",           "qwen3_moe",    4096, 94,  64,   4, 128,  1536, 151936,  5000000, false,
     "num_experts=128 base_moe_mlp_dim=1536"},
    {"qwen3-480b-a35b",           "qwen3_moe",    6144, 62,  96,   8, 128,  2560, 151936, 10000000, false,
     "num_experts=160 base_moe_mlp_dim=2560"},
    {"qwen3.5-35b-a3b",           "qwen3_5",      2048, 40,  16,   2, 256,   512, 248320, 10000000, false,
     "num_experts=256 num_experts_per_tok=8 base_moe_mlp_dim=512 gdn_num_value_heads=32"},
    {"qwen3.5-397b-a17b",         "qwen3_5",      4096, 60,  32,   2, 256,  1024, 248320, 10000000, false,
     "num_experts=512 num_experts_per_tok=10 base_moe_mlp_dim=1024 gdn_num_value_heads=64"},
    {"gemma3-4b",                 "gemma3",       2560, 34,   8,   4, 256, 10240, 262144,  1000000, true},
    {"gemma3-12b",                "gemma3",       3840, 48,  16,   8, 256, 15360, 262144,  1000000, true},
    {"gemma3-27b",                "gemma3",       5376, 62,  32,  16, 128, 21504, 262144,  1000000, true},
    {"gemma4-e2b",                "gemma4_small", 1536, 35,   8,   1, 256,  6144, 262144,  1000000, true,
     "num_kv_shared_layers=20 use_double_wide_mlp=true"},
    {"gemma4-e4b",                "gemma4_small", 2560, 42,   8,   2, 256, 10240, 262144,  1000000, true,
     "num_kv_shared_layers=18 use_double_wide_mlp=false"},
    {"gemma4-26b",                "gemma4",       2816, 30,  16,   8, 256,  2112, 262144,  1000000, true,
     "global_num_kv_heads=2 num_experts=128 num_experts_per_tok=8 base_moe_mlp_dim=704 shared_experts=1 "
     "norm_topk_prob=true"},
    {"gemma4-31b",                "gemma4",       5376, 60,  32,  16, 256, 21504, 262144,  1000000, true,
     "global_num_kv_heads=4"},
    {"gpt-oss-20b",               "gpt_oss",      2880, 24,  64,   8,  64,  2880, 201088,   150000, false,
     "num_experts=32"},
    {"gpt-oss-120b",              "gpt_oss",      2880, 36,  64,   8,  64,  2880, 201088,   150000, false,
     "num_experts=128"},
    {"deepseek3-671b",            "deepseek",     7168, 61, 128, 128, 128, 18432, 129280,    10000, false},
    {"deepseek3-671b-2dfsdp",     "deepseek",     7168, 61, 128, 128, 128, 18432, 129280,    10000, false},
    {"deepseek3-671b-batchsplit", "deepseek",     7168, 61, 128, 128, 128, 18432, 129280,    10000, false,
     "n_routing_groups=8 topk_routing_group=4"},
    {"deepseek3-test",            "deepseek",      512, 61, 128, 128, 128, 18432, 129280,    10000, false,
     "base_moe_mlp_dim=512"},
    {"deepseek3-tiny",            "deepseek",       64, 61,   4,   4, 128,    64, 129280,    10000, false,
     "num_experts=16 base_moe_mlp_dim=64 q_lora_rank=32 kv_lora_rank=16"},
    {"kimi-k2-1t",                "deepseek",     7168, 61,  64,  64, 128, 18432, 163840,    50000, false,
     "num_experts=384 first_num_dense_layers=1 routed_scaling_factor=2.827 rope_factor=32 beta_fast=1"},
    {"olmo3-7b",                  "olmo3",        4096, 32,  32,  32, 128, 11008, 100278,   500000, false,
     "rope_type=yarn rope_factor=8 original_max_position_embeddings=8192"},
    {"olmo3-7b-pt",               "olmo3",        4096, 32,  32,  32, 128, 11008, 100278,   500000, false,
     "rope_truncate=false"},
    {"olmo3-32b",                 "olmo3",        5120, 64,  40,   8, 128, 27648, 100278,   500000, false,
     "rope_type=yarn rope_factor=8 original_max_position_embeddings=8192"},
});
// clang-format on

std::string newer_gemma_settings(std::string_view block) {
  const std::string all = "use_post_attn_norm=true use_post_ffw_norm=true local_rope_max_timescale=10000 ";
  if (block == "gemma3") return all + "sliding_window_size=1024 rope_linear_scaling_factor=8 ";
  return all +
         "global_head_dim=512 global_rope_max_timescale=1000000 global_rope_proportion=0.25 "
         "local_rope_proportion=1 v_norm_with_scale=false final_logits_soft_cap=30 " +
         (block == "gemma4"
              ? "sliding_window_size=1024 share_kv_projections=true "
              : "sliding_window_size=512 hidden_size_per_layer_input=256 vocab_size_per_layer_input=262144 ");
}

/// What the presets of a block have in common, as `key=value` words.
std::string block_settings(std::string_view block) {
  const std::string llama = "mlp_activations=silu,linear normalization_layer_epsilon=1e-5 ";
  const std::string gemma = "mlp_activations=gelu,linear normalization_layer_epsilon=1e-6 ";
  const std::string silu = "mlp_activations=silu,linear normalization_layer_epsilon=1e-6 ";
  const std::string qwen = silu + "normalize_embedding_logits=false tokenizer_type=huggingface ";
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
  if (block == "qwen3_moe") return silu + "use_qk_norm=true num_experts_per_tok=8 ";
  if (block == "qwen3_5") {
    return silu +
           "shared_experts=1 inhomogeneous_layer_cycle_interval=4 partial_rotary_factor=0.25 use_mrope=true "
           "gdn_conv_kernel_dim=4 gdn_num_key_heads=16 gdn_key_head_dim=128 gdn_value_head_dim=128 ";
  }
  if (is_among(block, {"gemma3", "gemma4", "gemma4_small"})) return gemma + newer_gemma_settings(block);
  if (block == "gpt_oss") {
    return "mlp_activations=sigmoid,linear normalization_layer_epsilon=1e-5 mlp_activations_limit=7 "
           "num_experts_per_tok=4 base_moe_mlp_dim=2880 routed_bias=true mlp_bias=true attention_bias=true "
           "attention_sink=true sliding_window_size=128 inhomogeneous_layer_cycle_interval=2 rope_type=yarn "
           "rope_factor=32 original_max_position_embeddings=4096 beta_fast=32 beta_slow=1 "
           "rope_truncate=false "
           "rope_attention_scaling=true ";
  }
  if (block == "deepseek") {
    return silu +
           "num_experts=256 num_experts_per_tok=8 base_moe_mlp_dim=2048 shared_experts=1 "
           "first_num_dense_layers=3 routed_score_func=sigmoid routed_bias=true routed_scaling_factor=2.5 "
           "attention_type=mla q_lora_rank=1536 kv_lora_rank=512 qk_nope_head_dim=128 qk_rope_head_dim=64 "
           "v_head_dim=128 rope_type=yarn rope_factor=40 original_max_position_embeddings=4096 beta_fast=32 "
           "mscale=1 ";
  }
  if (block == "olmo3") {
    return silu +
           "use_qk_norm=true sliding_window_size=4096 inhomogeneous_layer_cycle_interval=4 "
           "rope_attention_scaling=true normalize_embedding_logits=false ";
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
