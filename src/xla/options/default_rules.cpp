// The default flags. For TPUs they are AXLearn's, of July 2026 and of December 2024. For GPUs
// they are those of JAX-Toolbox's container and its test-maxtext.sh.
#include "xla/options/flag_sets.h"

namespace stridewise::xla {

std::span<const FlagRule> default_rules() {
  // Name, value, where it applies now, and where in 2024 if that differs.
  static const std::vector<FlagRule> rules = {
      {"xla_tpu_spmd_rng_bit_generator_unsafe", "true", "tpu"},
      {"xla_tpu_enable_latency_hiding_scheduler", "true", "tpu"},
      {"xla_tpu_perform_spmd_cse_prevention", "false", "tpu"},
      {"xla_enable_async_all_gather", "true", "v4 v5p v6e 7x", "v4 v6e"},
      {"xla_enable_async_collective_permute", "true", "v4 v5p", "v4"},
      {"xla_tpu_scoped_vmem_limit_kib", "65472", "v5p", ""},
      {"xla_tpu_scoped_vmem_limit_kib", "98304", "v6e"},
      {"xla_tpu_scoped_vmem_limit_kib", "65536", "7x", ""},
      {"xla_tpu_enable_async_collective_fusion", "true", "v6e"},
      {"xla_tpu_enable_async_collective_fusion_fuse_all_gather", "true", "v6e"},
      {"xla_tpu_enable_async_collective_fusion_fuse_all_gather", "false", "7x", ""},
      {"xla_tpu_enable_async_collective_fusion_multiple_steps", "true", "v6e"},
      {"xla_tpu_overlap_compute_collective_tc", "true", "v6e"},
      {"xla_tpu_enable_all_experimental_scheduler_features", "true", "v6e"},
      {"xla_tpu_enable_scheduler_memory_pressure_tracking", "true", "v6e"},
      {"xla_tpu_host_transfer_overlap_limit", "24", "v6e"},
      {"xla_tpu_aggressive_opt_barrier_removal", "true", "v6e"},
      {"xla_lhs_prioritize_async_depth_over_stall", "true", "v6e"},
      {"xla_tpu_enable_ag_backward_pipelining", "true", "v6e"},
      {"xla_should_allow_loop_variant_parameter_in_chain", "true", "v6e 7x", "v6e"},
      {"xla_should_add_loop_invariant_op_in_chain", "true", "v6e 7x", "v6e"},
      {"xla_max_concurrent_host_send_recv", "100", "v6e"},
      {"xla_tpu_scheduler_percent_shared_memory_limit", "90", "", "v6e"},
      {"xla_latency_hiding_scheduler_rerun", "2", "v6e"},
      {"xla_tpu_use_enhanced_launch_barrier", "true", "v6e"},
      {"xla_jf_spmd_threshold_for_windowed_einsum_mib", "1000000", "v6e", ""},
      {"xla_tpu_use_tc_device_shape_on_sc", "true", "v5p v6e 7x", ""},
      {"xla_sc_disable_megacore_partitioning", "true", "v5p v6e 7x", ""},
      {"xla_sc_enable_instruction_fusion", "false", "v5p v6e", ""},
      {"xla_tpu_enable_sparse_core_collective_offload_all_gather", "true", "7x", ""},
      {"xla_tpu_enable_sparse_core_collective_offload_2d_all_gather", "true", "7x", ""},
      {"xla_tpu_enable_sparse_core_collective_offload_3d_all_gather", "true", "7x", ""},
      {"xla_tpu_use_single_sparse_core_for_all_gather_offload", "true", "7x", ""},
      {"xla_tpu_enable_all_gather_offload_tracing", "true", "7x", ""},
      {"xla_tpu_enable_sparse_core_reduce_scatter_v2", "true", "7x", ""},
      {"xla_tpu_prefer_async_allgather_to_allreduce", "true", "7x", ""},
      {"xla_tpu_enable_ici_ag_pipelining", "true", "7x", ""},

      {"megascale_grpc_premap_memory_bytes", "17179869184", "multi", "v6e"},
      {"xla_tpu_enable_megascale_barrier", "true", "multi"},
      {"xla_tpu_enable_data_parallel_all_reduce_opt", "true", "multi"},
      {"xla_tpu_data_parallel_opt_different_sized_ops", "true", "multi"},
      {"xla_tpu_enable_sunk_dcn_allreduce_done_with_host_reduction", "true", "multi"},
      {"xla_tpu_host_dcn_reduce_max_sinking_limit", "67108864", "multi", ""},
      {"megascale_error_reporter_abort_on_hang", "true", "multi", ""},
      {"megascale_error_reporter_abort_on_error", "true", "multi", ""},
      {"megascale_graph_hang_threshold", "10m", "multi", ""},
      {"megascale_graph_within_launch_hang_threshold", "10m", "multi", ""},
      {"megascale_grpc_enable_xor_tracer", "false", "multi", ""},
      {"megascale_debug_port", "8081", "multi", ""},

      {"xla_gpu_enable_latency_hiding_scheduler", "true", "gpu"},
      {"xla_gpu_enable_triton_gemm", "false", "", "gpu"},
      {"xla_gpu_enable_command_buffer", "", "gpu"},
      {"xla_gpu_all_reduce_combine_threshold_bytes", "1073741824", "gpu"},
      {"xla_gpu_all_gather_combine_threshold_bytes", "1073741824", "gpu"},
      {"xla_gpu_reduce_scatter_combine_threshold_bytes", "134217728", "gpu"},
      {"xla_gpu_enable_pipelined_all_gather", "true", "gpu"},
      {"xla_gpu_enable_pipelined_reduce_scatter", "true", "gpu"},
      {"xla_gpu_enable_pipelined_all_reduce", "true", "gpu"},
      {"xla_gpu_enable_while_loop_double_buffering", "true", "gpu"},
      {"xla_gpu_enable_all_gather_combine_by_dim", "false", "gpu"},
      {"xla_gpu_enable_reduce_scatter_combine_by_dim", "false", "gpu"},
      {"xla_disable_hlo_passes", "rematerialization", "gpu"},
  };
  return rules;
}

}  // namespace stridewise::xla
