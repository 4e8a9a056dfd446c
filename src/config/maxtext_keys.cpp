// The names and types of MaxText's other keys, from its base.yml of June 2024 and of August 2026, its presets
// and the commands of the time between. A key that only takes effect under a refused one is ignored.
//
// A starred key is documented in key_table.cpp, and only holds its place here. Results list the keys that a
// file set in this order, and an unfinished sweep is known again by that list.
#include <algorithm>
#include <array>
#include <stdexcept>

#include "config/keys.h"

namespace stridewise {
namespace {

struct KeyList {
  KeyUse use;
  KeyType type;
  std::string_view entries;  ///< `name`, `name=default` where the default is needed, or `*name`
};

// clang-format off
constexpr std::array kKeyLists = {
    KeyList{KeyUse::refused, KeyType::flag, R"(
      *attention_sink experimental_sa_quant_k_fp8=False experimental_sa_quant_q_fp8=False
      load_from_prefill_dir=False *mlp_bias moba=False qk_norm_with_scale=True rope_pairwise=False
      *routed_bias *share_kv_projections temperature_tuning=False use_audio=False *use_double_wide_mlp
      use_indexer=False *use_mrope use_multimodal=False use_random_routing=False
      use_untrainable_positional_embedding=False *v_norm_with_scale)"},
    KeyList{KeyUse::refused, KeyType::integer, R"(
      attention_output_dim=-1 chunk_attn_window_size=0 *first_num_dense_layers first_num_hash_layers=0
      *global_head_dim *global_num_kv_heads *global_rope_max_timescale *hidden_size_per_layer_input
      *inhomogeneous_layer_cycle_interval interleave_moe_layer_step=1 *local_rope_max_timescale
      mhc_expansion_rate=1 moe_expert_input_dim=-1 *n_routing_groups nope_layer_interval=-1
      *num_kv_shared_layers o_groups=0 o_lora_rank=0 *q_lora_rank *shared_experts *topk_routing_group
      *vocab_size_per_layer_input weight_sparsity_m=None weight_sparsity_n=None)"},
    KeyList{KeyUse::refused, KeyType::number, R"(
      capacity_factor=-1.0 *global_rope_proportion *local_rope_proportion *mlp_activations_limit
      *partial_rotary_factor ragged_buffer_factor=-1.0 *rope_linear_scaling_factor *routed_scaling_factor)"},
    KeyList{KeyUse::refused, KeyType::text, R"(
      act_quantization_calibration_method=absmax constant_bound_config hf_lora_adapter_path
      lora_input_adapters_path *routed_score_func training_objective=causal_lm
      weight_quantization_calibration_method=absmax)"},
    KeyList{KeyUse::refused, KeyType::nested, R"(
      compress_ratios=[] engram_layers=[])"},
    KeyList{KeyUse::ignored, KeyType::flag, R"(
      abort_on_inf_loss abort_on_nan_loss activations_in_float32 add_eos allow_split_physical_axes
      async_checkpointing cast_logits_to_fp32 check_vma checkpoint_is_quantized=False
      checkpoint_storage_use_ocdbt checkpoint_storage_use_zarr3 collect_stack_trace
      colocated_python_checkpointing colocated_python_data_input context_parallel_load_balance
      debug_sharding dense_fsdp_use_two_stage_all_gather dump_hlo_delete_local_after dump_hlo_upload_all
      dump_jaxpr dump_jaxpr_delete_local_after elastic_enabled enable_autocheckpoint
      enable_checkpoint_cloud_logger enable_checkpoint_standard_logger enable_checkpointing=True
      enable_continuous_checkpointing enable_data_shuffling enable_diloco enable_dropout
      enable_emergency_checkpoint enable_gcp_goodput_metrics enable_gcp_step_deviation_metrics
      enable_goodput_recording enable_jax_profiler enable_llm_inference_pool enable_mhc_lite
      enable_model_warmup enable_multi_tier_checkpointing enable_nnx enable_orbax_v1
      enable_padding_causal_mask enable_pathways_goodput enable_prefix_caching=False
      enable_rampup_batch_size enable_single_controller enable_single_replica_ckpt_restoring
      enable_streaming_diloco enable_tensorboard enable_tpu_profiling_options enable_wandb
      float32_gate_logits float32_logits float32_qk_product float32_weight_sum force_q_layout force_unroll
      freeze_audio_encoder_params freeze_vision_encoder_params fused_mlp=False fused_qkv=False
      generate_padding_batch_eval generate_padding_batch_train grain_use_elastic_iterator
      hide_profiler_step_metric indexer_mask_exact_topk indexer_sparse_training indexer_use_approx_top_k
      inference_benchmark_test internal_compile local_sa_fuse_reciprocal local_sa_use_base2_exp
      local_sa_use_fused_bwd_kernel local_use_splash_scheduler log_moe_bias_norms logits_dot_in_fp32=False
      managed_mldiagnostics managed_mldiagnostics_on_demand_profiling max_checkify megablox merge_gating_gmm
      mla_naive_kvcache moe_chunk_barrier moe_dispatch_no_expert_sharding moe_fsdp_use_two_stage_all_gather
      moe_matmul monitor_goodput monitor_step_time_deviation multi_sampling norm_topk_prob
      olmo_apply_ngram_filter optimize_mesh_for_tpu_v6e optimizer_memory_host_offload
      override_logical_axis_rules packing parameter_memory_host_offload pipeline_delay_activation_forwarding
      pipeline_fsdp_ag_once pipeline_fsdp_ag_per_repeat profile_cleanly profile_power_events pure_nnx
      pure_nnx_decoder ragged_gather_fallback ragged_gather_reduce_fallback
      remove_size_one_mesh_axis_from_type replicate_quant_scale report_heartbeat_metric_for_gcp_monitoring
      report_performance_metric_for_gcp_monitoring return_log_prob=False *rope_attention_scaling
      rope_interleave *rope_truncate sa_bwd_dkv_megacore sa_fuse_reciprocal sa_use_base2_exp
      sa_use_fused_bwd_kernel save_checkpoint_on_completion save_checkpoint_on_start
      scale_embedding_for_audio scan_layers_per_stage scan_pipeline_iterations scan_pipeline_repeats
      set_remat_policy_on_layers_per_stage set_remat_policy_on_pipeline_iterations
      sft_train_on_completion_only shard_exp_on_fsdp shard_optimizer_over_data shardy
      skip_jax_distributed_system skip_step_on_spikes sparse_matmul stack_prefill_result_cache
      stack_trace_to_cloud tokenize_eval_data tokenize_train_data upload_all_profiler_results
      use_2d_fsdp_sharding use_audio_in_video use_batch_split_schedule use_chunked_prefill=False
      use_custom_sort_vjp use_dpo use_gather_mosaic_kernel use_gmm_v2 use_iota_embed use_jax_splash
      use_manual_quantization use_mhc_pallas_kernel use_qk_clip use_qk_norm_in_gdn use_qwix_quantization
      use_ragged_attention=False use_ragged_sort use_ring_of_experts use_sequential_layers use_sft
      use_sliced_mla_proj use_splash_scheduler use_tokamax_gmm use_tokamax_splash use_truncation
      use_vertex_tensorboard vocab_tiling_ag_once write_estimator_result
      xprof_e2e_enable_fw_power_level_event xprof_e2e_enable_fw_thermal_event
      xprof_e2e_enable_fw_throttle_event)"},
    KeyList{KeyUse::ignored, KeyType::integer, R"(
      batch_split_factor block_diffusion_mask_id causal_block_size checkpoint_period
      checkpoint_storage_concurrent_gb checkpoint_storage_target_data_file_size_bytes
      compile_topology_num_slices compressed_rope_max_timescale conv_chunksize_for_audio conv_stride_for_vit
      cost_estimate_flops_bwd cost_estimate_flops_fwd d_model_for_audio data_shuffle_seed
      dcn_autoregressive_parallelism=1 dcn_context_autoregressive_parallelism=1 dcn_context_parallelism=1
      dcn_context_usp_ulysses_parallelism=1 dcn_data_parallelism=-1 dcn_diloco_parallelism=1
      dcn_expert_parallelism=1 dcn_fsdp_parallelism=1 dcn_fsdp_transpose_parallelism=1
      dcn_pipeline_parallelism=1 dcn_sequence_parallelism=1 dcn_tensor_parallelism=1
      dcn_tensor_sequence_parallelism=1 dcn_tensor_transpose_parallelism=1 diloco_sync_period
      downsample_hidden_size_for_audio dq_reduction_steps dump_step elastic_max_retries
      elastic_min_slice_count elastic_timeout_seconds encoder_attention_heads_for_audio
      encoder_ffn_dim_for_audio encoder_layers_for_audio engram_head_dim engram_kernel_size
      engram_max_ngram_size engram_num_heads engram_seed eval_interval eval_start_step eval_steps
      gdn_chunk_size *gdn_conv_kernel_dim *gdn_key_head_dim *gdn_num_key_heads *gdn_num_value_heads
      *gdn_value_head_dim global_rampup_samples goodput_upload_interval_seconds gradient_accumulation_steps
      grain_data_source_max_workers grain_num_threads grain_num_threads_eval grain_per_worker_buffer_size
      grain_per_worker_buffer_size_eval grain_prefetch_buffer_size grain_prefetch_buffer_size_eval
      grain_ram_budget_mb grain_shuffle_buffer_size grain_worker_count grain_worker_count_eval
      heartbeat_reporting_interval_in_seconds hidden_size_for_vit ici_context_autoregressive_parallelism=1
      ici_context_parallelism=1 ici_context_usp_ulysses_parallelism=1 ici_diloco_parallelism=1
      ici_expert_parallelism=1 ici_fsdp_transpose_parallelism=1 ici_pipeline_parallelism=1
      ici_sequence_parallelism=1 ici_tensor_sequence_parallelism=1 ici_tensor_transpose_parallelism=1
      indexer_head_dim indexer_n_heads indexer_topk intermediate_size_for_vit internal_compile_num_devices
      jax_distributed_initialization_timeout jax_profiler_port *kv_lora_rank learning_rate_schedule_steps
      local_checkpoint_period local_sa_block_kv local_sa_block_kv_compute local_sa_block_kv_dkv
      local_sa_block_kv_dkv_compute local_sa_block_kv_dq local_sa_block_q local_sa_block_q_dkv
      local_sa_block_q_dq log_period max_corpus_chars max_inflight_computations max_num_checkpoints_to_keep
      max_num_images_per_example max_position_embeddings max_sample_len_for_audio max_segments_per_seq
      max_source_positions_for_audio mhc_pallas_kernel_bwd_block_size mhc_pallas_kernel_fwd_block_size
      mla_qk_head_chunk_size moba_chunk_size moba_topk mtc_data_parallelism mtp_eval_target_module
      mtp_num_layers multi_tier_checkpointing_backup_interval_minutes
      multi_tier_checkpointing_backup_interval_steps n_window_for_audio n_window_infer_for_audio
      num_attention_heads_for_vit num_channels_for_vit num_communication_overlapping_steps
      num_conv_layers_for_audio num_diloco_fragments num_epoch num_hidden_layers_for_vit
      num_layers_per_pipeline_stage num_mel_bins_for_audio num_moe_emb_chunks num_moe_token_chunks
      num_pipeline_microbatches num_pipeline_repeats num_position_embeddings_for_vit num_vocab_tiling
      *original_max_position_embeddings out_hidden_size_for_vit output_dim_for_audio
      pagedattn_head_dim_alignment pagedattn_max_pages_per_group pagedattn_num_pages
      pagedattn_pages_per_compute_block pagedattn_tokens_per_page param_scan_axis patch_size_for_vit
      pipeline_parallel_layers position_id_per_seconds prefill_chunk_size prefix_caching_dram_byte
      prefix_caching_hbm_byte profile_periodically_period profiler_steps projector_input_dim_for_vit
      projector_output_dim_for_vit prometheus_port *qk_nope_head_dim *qk_rope_head_dim
      quantization_local_shard_count ragged_block_size ragged_gather_cost_estimate_bytes_accessed
      ragged_gather_cost_estimate_flops ragged_gather_reduce_cost_estimate_bytes_accessed
      ragged_gather_reduce_cost_estimate_flops record_internal_nn_metrics reuse_example_batch
      ring_scan_unroll sa_block_kv sa_block_kv_compute sa_block_kv_dkv sa_block_kv_dkv_compute
      sa_block_kv_dq sa_block_q sa_block_q_dkv sa_block_q_dq sinkhorn_iterations
      skip_first_n_steps_for_profiler skip_step_interval spatial_merge_size_for_vit
      stack_trace_interval_seconds step_deviation_interval_seconds steps temporal_patch_size_for_vit
      tile_size_for_vit tpu_num_chips_to_profile_per_task tpu_num_sparse_core_tiles_to_trace
      tpu_num_sparse_cores_to_trace *v_head_dim video_max_grid_h video_max_grid_t video_max_grid_w
      vision_output_dim_for_vit vision_output_length weight_sparsity_start_step weight_sparsity_update_step
      wi_tile_dlhs_batch_seq wi_tile_dlhs_embed_dim wi_tile_dlhs_mlp_dim wi_tile_drhs_batch_seq
      wi_tile_drhs_embed_dim wi_tile_drhs_mlp_dim wi_tile_fwd_batch_seq wi_tile_fwd_embed_dim
      wi_tile_fwd_mlp_dim wo_tile_dlhs_batch_seq wo_tile_dlhs_embed_dim wo_tile_dlhs_mlp_dim
      wo_tile_drhs_batch_seq wo_tile_drhs_embed_dim wo_tile_drhs_mlp_dim wo_tile_fwd_batch_seq
      wo_tile_fwd_embed_dim wo_tile_fwd_mlp_dim xprof_tpu_power_trace_level)"},
    KeyList{KeyUse::ignored, KeyType::number, R"(
      activation_dropout_for_audio adam_b1 adam_b2 adam_eps adam_eps_root adam_weight_decay
      attention_dropout_for_audio *beta_fast *beta_slow block_diffusion_min_noise
      communication_overlapping_alpha cosine_learning_rate_final_fraction dense_init_scale diloco_outer_lr
      diloco_outer_momentum distill_alpha distill_alpha_end distill_beta distill_beta_end distill_temperature
      distill_temperature_end dropout_rate eval_per_device_batch_size expansion_factor_real_data
      gradient_clipping_threshold indexer_approx_top_k_recall indexer_loss_scaling_factor learning_rate
      learning_rate_final_fraction load_balance_loss_weight max_timescale_for_audio *mscale
      mtp_loss_scaling_factor muon_beta muon_consistent_rms muon_weight_decay per_device_batch_size_increment
      per_device_batch_size_start pixel_shuffle_ratio_for_vit projector_dropout_for_vit qk_clip_threshold
      *rope_factor rope_theta_for_vit routed_bias_update_rate sharding_tolerance skip_step_scaling_factor
      target_eval_loss use_max_logit_estimate warmup_steps_fraction wsd_decay_steps_fraction
      z_loss_multiplier)"},
    KeyList{KeyUse::ignored, KeyType::text, R"(
      activation_function_for_audio attention_out audio_path audio_placeholder block_diffusion_canvas_policy
      block_diffusion_logit_alignment bwd_quantization_calibration_method chat_template chat_template_path
      checkpoint_conversion_fn checkpoint_todelete_full_path checkpoint_todelete_subdir compile_topology
      compiled_trainstep_file context context_parallel_reorder_strategy context_parallel_strategy
      context_sharding custom_mesh custom_mesh_and_rule custom_mesh_and_rule_for_eval dataset_name
      dataset_path dataset_type dcn_bandwidth_burst dcn_bandwidth_interface dcn_bandwidth_latency
      dcn_bandwidth_limit decoder_layer_input default_prompt distill_alpha_schedule distill_beta_schedule
      distill_feature_loss_type distill_temperature_schedule dtype_mm dump_hlo_gcs_dir
      dump_hlo_local_module_name dump_hlo_module_name dump_hlo_xla_flags dump_jaxpr_gcs_dir
      dump_jaxpr_local_dir elastic_backup_kind engram eval_dataset_name eval_image_column eval_split
      generate_slice grad_dtype grain_data_files grain_eval_files grain_file_type grain_packing_type
      grain_train_files grain_train_mixture_config_path hf_data_dir hf_data_files hf_eval_files
      hf_eval_split hf_name hf_path hf_train_files image_path image_placeholder indexer_cutoff_threshold
      inference_server jax_cache_dir jax_debug_log_modules key_proj kv_proj kv_wa_proj load_full_state_path
      local_checkpoint_directory local_sa_k_layout local_sa_q_layout local_sa_v_layout lr_schedule_type
      managed_mldiagnostics_region managed_mldiagnostics_run_group managed_mldiagnostics_storage_path
      matmul_precision metrics_file mla_kv mla_q mlpwi mlpwi_0 mlpwi_1 mlpwo model_call_mode moe_mlpwi_0
      moe_mlpwi_1 moe_mlpwo mu_dtype olmo_index_path olmo_path_remap_from olmo_path_remap_to opt_type
      out_proj posemb_type_for_vit prefill_cache_dir prefill_slice qkv_proj query_proj query_wa_proj
      remat_policy remat_policy_for_vit sa_k_layout sa_q_layout sa_v_layout save_quantized_params_path
      shard_mode sharding_strategy source_checkpoint_layout subslice_shape te_comm_gemm_overlap
      train_image_column train_split ulysses_context_sharding value_proj vertex_tensorboard_project
      vertex_tensorboard_region video_path video_placeholder vision_encoder_block vllm_hf_config_path
      wandb_project_name wandb_run_name wsd_decay_style)"},
    KeyList{KeyUse::ignored, KeyType::nested, R"(
      adamw_mask data_sharding deepstack_visual_indexes_for_vit distill_layer_indices engram_vocab_bases
      eval_data_columns grain_index_storage_option image_size_for_vit
      input_data_sharding_logical_axes logical_axis_rules logical_axis_rules_for_eval mesh_axes mrope_section
      train_data_columns trainable_parameters_mask vllm_additional_config vllm_hf_overrides)"},
};
// clang-format on

Key documented_key(std::string_view name) {
  for (const KeyGroup& group : key_groups()) {
    const auto found = std::ranges::find(group.keys, name, &Key::name);
    if (found != group.keys.end()) return *found;
  }
  throw std::logic_error(std::string(name) + " is starred but not documented");
}

std::vector<Key> listed_keys() {
  constexpr std::string_view kSpace = " \n";
  std::vector<Key> keys;
  for (const auto& [use, type, entries] : kKeyLists) {
    for (size_t start = entries.find_first_not_of(kSpace); start != std::string_view::npos;) {
      const size_t end = entries.find_first_of(kSpace, start);
      const std::string_view entry = entries.substr(start, end - start);
      const std::string_view name = entry.substr(0, entry.find('='));
      const std::string_view value = entry.substr(std::min(name.size() + 1, entry.size()));
      keys.push_back(name.starts_with('*')
                         ? documented_key(name.substr(1))
                         : Key{.name = name, .type = type, .default_value = value, .use = use});
      start = entries.find_first_not_of(kSpace, end);
    }
  }
  return keys;
}

}  // namespace

std::span<const Key> other_maxtext_keys() {
  static const std::vector<Key> keys = listed_keys();
  return keys;
}

}  // namespace stridewise
