#include "model/families.h"

#include <algorithm>
#include <array>
#include <string>

namespace stridewise {
namespace {

constexpr AttentionSpec kNormedHeads = {.qk_norm = HeadNorm::each_head};
constexpr LayerSpec kGptLayer = {.attention = {.qkv_bias = true, .out_bias = true}, .mlp_bias = true};
constexpr LayerSpec kQwen35Layer = {.attention = {.qk_norm = HeadNorm::each_head, .output_gate = true},
                                    .experts = {.gates_dense = true}};
constexpr ExpertSpec kDeepSeekExperts = {.sigmoid_scores = true, .choice_bias = true};

// Where two families share a GGUF name, the first stands for both.
// clang-format off
constexpr auto kFamilies = std::to_array<Family>({
    {.name = "llama", .gguf = "llama",
     .defaults = R"({"intermediate_size": 11008, "max_position_embeddings": 2048, "attention_bias": false,
                     "mlp_bias": false})",
     .gguf_pairs_neighbours = true},
    {.name = "mistral", .gguf = "llama",
     .defaults = R"({"num_key_value_heads": 8, "sliding_window": 4096})",
     .gguf_pairs_neighbours = true},
    {.name = "mixtral", .gguf = "llama",
     .defaults = R"({"num_key_value_heads": 8, "rms_norm_eps": 1e-5, "rope_theta": 1e6, "num_local_experts": 8,
                     "num_experts_per_tok": 2, "sliding_window": null})",
     .gguf_pairs_neighbours = true},
    {.name = "ministral3", .gguf = "mistral3",
     .defaults = R"({"vocab_size": 131072, "num_hidden_layers": 34, "num_key_value_heads": 8, "head_dim": 128,
                     "max_position_embeddings": 262144, "rms_norm_eps": 1e-5, "sliding_window": null,
                     "rope_parameters": {"rope_type": "yarn", "rope_theta": 1e6, "factor": 16, "mscale": 1,
                                         "mscale_all_dim": 1, "original_max_position_embeddings": 16384,
                                         "llama_4_scaling_beta": 0.1}})",
     .gguf_pairs_neighbours = true},
    {.name = "qwen2", .gguf = "qwen2",
     .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32,
                     "max_position_embeddings": 32768, "sliding_window": 4096, "use_sliding_window": false,
                     "max_window_layers": 28})",
     .layer = {.attention = {.qkv_bias = true}}},
    {.name = "qwen3", .gguf = "qwen3",
     .defaults = R"({"vocab_size": 151936, "intermediate_size": 22016, "num_key_value_heads": 32, "head_dim": 128,
                     "max_position_embeddings": 32768, "sliding_window": 4096, "use_sliding_window": false,
                     "max_window_layers": 28, "attention_bias": false})",
     .layer = {.attention = kNormedHeads}},
    {.name = "qwen3_moe", .gguf = "qwen3moe",
     .defaults = R"({"vocab_size": 151936, "hidden_size": 2048, "intermediate_size": 6144, "num_hidden_layers": 24,
                     "num_key_value_heads": 4, "max_position_embeddings": 32768, "attention_bias": false,
                     "sliding_window": 4096, "use_sliding_window": false, "num_local_experts": 128,
                     "num_experts_per_tok": 8, "moe_intermediate_size": 768, "norm_topk_prob": false,
                     "decoder_sparse_step": 1, "mlp_only_layers": []})",
     .layer = {.attention = kNormedHeads}},
    {.name = "qwen3_5", .gguf = "qwen35",
     .defaults = R"({"vocab_size": 248320, "intermediate_size": 12288, "num_attention_heads": 16,
                     "num_key_value_heads": 4, "head_dim": 256, "max_position_embeddings": 32768,
                     "attention_bias": false, "partial_rotary_factor": 0.25})",
     .layer = kQwen35Layer, .full_every = 4, .mixer = Mixer::delta_rule, .norms_less_one = true},
    {.name = "qwen3_5_moe", .gguf = "qwen35moe",
     .defaults = R"({"vocab_size": 248320, "hidden_size": 2048, "num_hidden_layers": 40, "num_attention_heads": 16,
                     "num_key_value_heads": 2, "head_dim": 256, "max_position_embeddings": 32768,
                     "attention_bias": false, "partial_rotary_factor": 0.25, "num_local_experts": 256,
                     "num_experts_per_tok": 8, "moe_intermediate_size": 512, "shared_expert_intermediate_size": 512})",
     .layer = kQwen35Layer, .full_every = 4, .mixer = Mixer::delta_rule, .norms_less_one = true},
    {.name = "gemma", .gguf = "gemma",
     .defaults = R"({"vocab_size": 256000, "hidden_size": 3072, "intermediate_size": 24576, "num_hidden_layers": 28,
                     "num_attention_heads": 16, "num_key_value_heads": 16, "head_dim": 256,
                     "hidden_act": "gelu_pytorch_tanh", "hidden_activation": null, "max_position_embeddings": 8192,
                     "tie_word_embeddings": true, "attention_bias": false})",
     .activation = Activation::gelu_tanh, .scales_embedding = true, .norms_less_one = true},
    {.name = "gemma2", .gguf = "gemma2",
     .defaults = R"({"vocab_size": 256000, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                     "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "hidden_act": "gelu",
                     "hidden_activation": "gelu_pytorch_tanh", "max_position_embeddings": 8192,
                     "tie_word_embeddings": true, "attention_bias": false, "query_pre_attn_scalar": 256,
                     "sliding_window": 4096, "final_logit_softcapping": 30, "attn_logit_softcapping": 50})",
     .layer = {.post_mixer_norm = true, .post_mlp_norm = true}, .full_every = 2,
     .activation = Activation::gelu_tanh, .scales_embedding = true, .norms_less_one = true,
     .depth_with_own_scalar = 46},
    {.name = "gemma3", .gguf = "gemma3",
     .defaults = R"({"vocab_size": 262208, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 26,
                     "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "hidden_act": "gelu",
                     "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true, "attention_bias": false,
                     "query_pre_attn_scalar": 256, "sliding_window": 4096, "final_logit_softcapping": null,
                     "rope_theta": 1e6, "rope_local_base_freq": 1e4})",
     .layer = {.attention = kNormedHeads, .post_mixer_norm = true, .post_mlp_norm = true}, .full_every = 6,
     .window_theta = 1e4, .activation = Activation::gelu_tanh, .scales_embedding = true, .norms_less_one = true,
     .depth_with_own_scalar = 62},
    {.name = "gemma4", .gguf = "gemma4",
     .defaults = R"({"vocab_size": 262144, "hidden_size": 2304, "intermediate_size": 9216, "num_hidden_layers": 30,
                     "num_attention_heads": 8, "num_key_value_heads": 4, "head_dim": 256, "global_head_dim": 512,
                     "hidden_act": "gelu", "hidden_activation": "gelu_pytorch_tanh", "tie_word_embeddings": true,
                     "attention_bias": false, "sliding_window": 512, "final_logit_softcapping": null,
                     "hidden_size_per_layer_input": 256, "num_kv_shared_layers": 0, "enable_moe_block": false,
                     "num_local_experts": null,
                     "rope_parameters": {"sliding_attention": {"rope_theta": 1e4}, "full_attention":
                         {"rope_type": "proportional", "partial_rotary_factor": 0.25, "rope_theta": 1e6}}})",
     .layer = {.attention = {.qk_norm = HeadNorm::each_head, .value_norm = true}, .experts = {.own_norms = true},
               .post_mixer_norm = true, .post_mlp_norm = true, .output_scale = true},
     .full_every = 6, .window_theta = 1e4, .activation = Activation::gelu_tanh, .scales_embedding = true,
     .unscaled_scores = true},
    {.name = "gpt_oss", .gguf = "gpt-oss",
     .defaults = R"({"vocab_size": 201088, "hidden_size": 2880, "intermediate_size": 2880, "num_hidden_layers": 36,
                     "num_attention_heads": 64, "num_key_value_heads": 8, "head_dim": 64, "rms_norm_eps": 1e-5,
                     "sliding_window": 128, "attention_bias": true, "num_local_experts": 128, "num_experts_per_tok": 4,
                     "rope_theta": 150000, "rope_parameters": {"rope_type": "yarn", "factor": 32, "truncate": false,
                                                               "original_max_position_embeddings": 4096}})",
     .layer = {.attention = {.sinks = true}, .mlp_bias = true, .experts = {.router_bias = true}}, .full_every = 2,
     .clamps_swiglu = true, .experts_alternate = true},
    {.name = "deepseek_v3", .gguf = "deepseek2",
     .defaults = R"({"vocab_size": 129280, "hidden_size": 7168, "intermediate_size": 18432, "num_hidden_layers": 61,
                     "num_attention_heads": 128, "max_position_embeddings": 4096, "num_local_experts": 256,
                     "num_experts_per_tok": 8, "moe_intermediate_size": 2048, "n_shared_experts": 1,
                     "routed_scaling_factor": 2.5, "n_group": 8, "topk_group": 4, "first_k_dense_replace": 3,
                     "norm_topk_prob": true, "q_lora_rank": 1536, "kv_lora_rank": 512, "qk_rope_head_dim": 64,
                     "qk_nope_head_dim": 128, "v_head_dim": 128, "rope_interleave": true,
                     "num_nextn_predict_layers": 1})",
     .layer = {.mixer = Mixer::latent_attention, .experts = kDeepSeekExperts}},
    {.name = "glm4_moe", .gguf = "glm4moe",
     .defaults = R"({"vocab_size": 151552, "intermediate_size": 10944, "num_hidden_layers": 46,
                     "num_attention_heads": 96, "num_key_value_heads": 8, "rms_norm_eps": 1e-5,
                     "attention_bias": false, "use_qk_norm": false, "partial_rotary_factor": 0.5,
                     "num_local_experts": 128, "num_experts_per_tok": 8, "moe_intermediate_size": 1408,
                     "n_shared_experts": 1, "routed_scaling_factor": 1, "n_group": 1, "topk_group": 1,
                     "first_k_dense_replace": 1, "norm_topk_prob": true, "num_nextn_predict_layers": 1})",
     .layer = {.experts = kDeepSeekExperts}, .unbiased_output = true},
    {.name = "lfm2", .gguf = "lfm2",
     .defaults = R"({"vocab_size": 65536, "hidden_size": 2560, "intermediate_size": 12288, "num_key_value_heads": 8,
                     "max_position_embeddings": 128000, "rms_norm_eps": 1e-5, "rope_theta": 1e6,
                     "tie_word_embeddings": true, "block_auto_adjust_ff_dim": true, "block_multiple_of": 256,
                     "block_ffn_dim_multiplier": 1})",
     .layer = {.attention = kNormedHeads}, .mixer = Mixer::short_convolution},
    {.name = "phi3", .gguf = "phi3",
     .defaults = R"({"vocab_size": 32064, "hidden_size": 3072, "intermediate_size": 8192, "rms_norm_eps": 1e-5,
                     "max_position_embeddings": 4096, "original_max_position_embeddings": 4096,
                     "sliding_window": null, "partial_rotary_factor": 1})"},
    {.name = "granite", .gguf = "granite",
     .defaults = R"({"intermediate_size": 11008, "max_position_embeddings": 2048, "attention_bias": false,
                     "mlp_bias": false, "embedding_multiplier": 1, "logits_scaling": 1, "residual_multiplier": 1,
                     "attention_multiplier": 1})",
     .gguf_pairs_neighbours = true},
    // Only those with neither Mamba layers nor experts.
    {.name = "granitemoehybrid", .gguf = "granite",
     .defaults = R"({"shared_intermediate_size": 1024, "num_local_experts": 8, "max_position_embeddings": 2048,
                     "attention_bias": false, "embedding_multiplier": 1, "logits_scaling": 1, "residual_multiplier": 1,
                     "attention_multiplier": 1, "position_embedding_type": null, "layer_types": ["mamba"]})",
     .gguf_pairs_neighbours = true},
    // What llama.cpp's converter makes of those if it takes their attention for Mamba: the rows stay in order.
    {.name = "granitehybrid", .gguf = "granitehybrid"},
    {.name = "olmo3", .gguf = "olmo2",
     .defaults = R"({"vocab_size": 50304, "intermediate_size": 11008, "max_position_embeddings": 2048,
                     "rms_norm_eps": 1e-5, "rope_theta": 5e5, "attention_bias": false, "sliding_window": 4096})",
     .layer = {.attention = {.qk_norm = HeadNorm::all_heads}, .pre_norms = false, .post_mixer_norm = true,
               .post_mlp_norm = true},
     .full_every = 4, .window_theta = 5e5},
    {.name = "smollm3", .gguf = "smollm3",
     .defaults = R"({"vocab_size": 128256, "hidden_size": 2048, "intermediate_size": 11008, "num_hidden_layers": 36,
                     "num_attention_heads": 16, "num_key_value_heads": 4, "max_position_embeddings": 32768,
                     "rope_theta": 2e6, "tie_word_embeddings": true, "attention_bias": false, "mlp_bias": false,
                     "sliding_window": null, "use_sliding_window": false, "no_rope_layer_interval": 4})",
     .gguf_pairs_neighbours = true},
    {.name = "gpt2", .gguf = "gpt2",
     .defaults = R"({"vocab_size": 50257, "n_positions": 1024, "n_embd": 768, "n_layer": 12, "n_head": 12,
                     "activation_function": "gelu_new", "layer_norm_epsilon": 1e-5, "scale_attn_weights": true,
                     "tie_word_embeddings": true})",
     .layer = kGptLayer, .activation = Activation::gelu_tanh, .like_gpt = true},
    // MaxText's, which has no files.
    {.name = "gpt3", .layer = kGptLayer, .activation = Activation::gelu_tanh, .like_gpt = true},
});
// clang-format on

const Family* find_by(std::string_view Family::*field, std::string_view name) {
  const auto* found = std::ranges::find(kFamilies, name, field);
  return name.empty() || found == kFamilies.end() ? nullptr : found;
}

}  // namespace

bool Family::takes(std::string_view key) const {
  return defaults.find('"' + std::string(key) + "\":") != std::string_view::npos;
}

std::span<const Family> families() { return kFamilies; }

const Family* find_family(std::string_view name) { return find_by(&Family::name, name); }

const Family* find_gguf_family(std::string_view architecture) { return find_by(&Family::gguf, architecture); }

}  // namespace stridewise
