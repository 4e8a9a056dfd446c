// The flags of LIBTPU_INIT_ARGS. libtpu is closed: the types are what it accepts, which a test checks, and
// the purposes of the SparseCore and self-test flags follow from their names.
#include <vector>

#include "xla/options/catalogue.h"

namespace stridewise::xla {

std::span<const FlagSpec> libtpu_catalogue() {
  using enum FlagType;
  using enum FlagState;
  static const std::vector<FlagSpec> specs = {
      // Partitioning, memory and scheduling.
      {"xla_tpu_spmd_rng_bit_generator_unsafe", boolean, "Each partition draws its own random bits"},
      {"xla_tpu_perform_spmd_cse_prevention", boolean,
       "Keeps partitioned ops from merging; can exhaust memory"},
      {"xla_jf_spmd_threshold_for_windowed_einsum_mib", int64,
       "Operand size at which collective matmul starts"},
      {"xla_tpu_scoped_vmem_limit_kib", int64, "The VMEM that one op may use"},
      {"xla_tpu_enable_latency_hiding_scheduler", boolean, "Overlaps transfers with compute"},
      {"xla_tpu_enable_all_experimental_scheduler_features", boolean, "Scheduling that host offload needs"},
      {"xla_tpu_enable_scheduler_memory_pressure_tracking", tristate, "The scheduler watches memory use"},
      {"xla_tpu_scheduler_percent_shared_memory_limit", int64,
       "The share of HBM that the scheduler plans for"},
      {"xla_latency_hiding_scheduler_rerun", int64, "Retries, each with 90% of the last memory limit"},
      {"xla_lhs_prioritize_async_depth_over_stall", tristate, "Starts asynchronous ops earlier"},
      {"xla_tpu_host_transfer_overlap_limit", int64, "Host transfers in flight"},
      {"xla_tpu_aggressive_opt_barrier_removal", tristate, "Drops more optimization barriers"},
      {"xla_tpu_use_bundle_aware_cost_model_for_fusions", tristate, "Prices fusions by instruction bundles"},
      {"xla_tpu_use_enhanced_launch_barrier", boolean, "Brings failed launches to light", start_up},
      {"xla_tpu_iova_dma_chunk_size_bytes", int64, "The size of one DMA to or from the host"},
      {"xla_jf_dump_to", text, "A folder for the TPU compiler's low-level dumps"},

      // Collectives within a slice.
      {"xla_enable_async_all_gather", tristate, "Asynchronous all-gather, which v3 lacks"},
      {"xla_enable_async_all_reduce", tristate, "Asynchronous all-reduce"},
      {"xla_enable_async_collective_permute", tristate, "Asynchronous permute"},
      {"xla_tpu_enable_async_collective_fusion", boolean, "Runs collectives inside compute fusions"},
      {"xla_tpu_enable_async_collective_fusion_fuse_all_gather", tristate, "Fuses all-gather with compute"},
      {"xla_tpu_enable_async_collective_fusion_fuse_all_reduce", boolean, "Fuses all-reduce with compute"},
      {"xla_tpu_enable_async_collective_fusion_fuse_reduce_scatter", boolean,
       "Fuses reduce-scatter likewise"},
      {"xla_tpu_enable_async_collective_fusion_multiple_steps", boolean,
       "A collective may span several fusions"},
      {"xla_tpu_overlap_compute_collective_tc", boolean, "Overlaps collectives on the TensorCore"},
      {"xla_tpu_prefer_async_allgather_to_allreduce", boolean, "Favours all-gather over all-reduce"},
      {"xla_tpu_enable_ici_ag_pipelining", auto_boolean, "Pipelines all-gathers within a slice"},
      {"xla_should_allow_loop_variant_parameter_in_chain", tristate, "Pipelines ops fed by loop variables"},
      {"xla_should_add_loop_invariant_op_in_chain", tristate, "Pipelines loop-invariant ops too"},
      {"xla_tpu_megacore_fusion_allow_ags", boolean, "Lets megacore fusions hold all-gathers"},
      {"xla_tpu_use_minor_sharding_for_major_trivial_input", boolean, "Helps reduce-scatter to fuse"},
      {"xla_tpu_relayout_group_size_threshold_for_reduce_scatter", int64, "Group size for a new layout"},
      {"xla_tpu_assign_all_reduce_scatter_layout", boolean, "Chooses layouts that suit all-reduce-scatter"},
      {"xla_tpu_enable_reduce_scatter_legalizer", auto_boolean, "Rewrites reduce-scatter; unsupported"},
      {"xla_jf_crs_combiner_threshold_count", int32, "All-reduces to combine; 10 has crashed the compiler"},

      // SparseCore offload.
      {"xla_tpu_use_tc_device_shape_on_sc", boolean, "SparseCore uses the TensorCore's layouts; for offload"},
      {"xla_sc_disable_megacore_partitioning", boolean, "No megacore split on SparseCore; for offload"},
      {"xla_sc_enable_instruction_fusion", auto_boolean, "Fusion on SparseCore; off for offload"},
      {"xla_sc_disjoint_spmem", boolean, "Separate SparseCore memories; off for offload", start_up},
      {"tpu_use_continuations", boolean, "Chains programs on the device; for offload in 2024"},
      {"2a886c8_chip_config_name", text, "The chip mode for offload in 2024", removed,
       "unneeded from JAX 0.4.38, and gone by libtpu 0.0.42"},
      {"xla_tpu_enable_sparse_core_collective_offload_all_gather", tristate, "All-gather on SparseCore"},
      {"xla_tpu_enable_sparse_core_collective_offload_2d_all_gather", auto_boolean, "The same over two axes"},
      {"xla_tpu_enable_sparse_core_collective_offload_3d_all_gather", auto_boolean,
       "The same over three axes"},
      {"xla_tpu_enable_sparse_core_collective_offload_all_reduce", tristate, "All-reduce on SparseCore"},
      {"xla_tpu_enable_sparse_core_collective_offload_reduce_scatter", tristate,
       "Reduce-scatter on SparseCore"},
      {"xla_tpu_enable_sparse_core_reduce_scatter_v2", auto_boolean,
       "The newer reduce-scatter on SparseCore"},
      {"xla_tpu_use_single_sparse_core_for_all_gather_offload", auto_boolean,
       "All-gather uses one SparseCore"},
      {"xla_tpu_num_sparse_cores_for_gather_offloading", auto_integer, "SparseCores that a gather uses"},
      {"xla_tpu_sparse_core_all_gather_latency_multiplier", real, "Scales an offloaded all-gather's cost"},
      {"xla_tpu_enable_all_gather_offload_tracing", tristate, "Shows offloaded all-gather in traces"},
      {"xla_tpu_enable_all_reduce_offload_tracing", tristate, "Shows offloaded all-reduce in traces"},
      {"xla_tpu_enable_reduce_scatter_offload_tracing", tristate, "Shows offloaded reduce-scatter in traces"},

      // Between slices.
      {"xla_tpu_enable_megascale_barrier", boolean, "A barrier for collectives between slices"},
      {"xla_tpu_enable_ag_backward_pipelining", boolean, "Pipelines all-gathers between slices"},
      {"xla_max_concurrent_host_send_recv", int32, "Sends and receives in flight between slices"},
      {"xla_tpu_enable_data_parallel_all_reduce_opt", boolean, "Overlaps gradient all-reduce with a layer"},
      {"xla_tpu_data_parallel_opt_different_sized_ops", boolean, "That overlap for ops of unequal size"},
      {"xla_tpu_enable_sunk_dcn_allreduce_done_with_host_reduction", boolean, "Fewer stages between slices"},
      {"xla_tpu_host_dcn_reduce_max_sinking_limit", int64, "Caps the HBM that those fewer stages cost"},
      {"megascale_grpc_premap_memory_bytes", int64, "The network's buffer pool; 4 GiB is too small",
       start_up},
      {"megascale_error_reporter_abort_on_hang", boolean, "Stops the job when it hangs", start_up},
      {"megascale_error_reporter_abort_on_error", boolean, "Stops the job on a fatal error", start_up},
      {"megascale_graph_hang_threshold", duration, "The wait that counts as a hang", start_up},
      {"megascale_graph_within_launch_hang_threshold", duration, "The same within one launch", start_up},
      {"megascale_send_rpc_timeout", duration, "The longest that a send may take", start_up},
      {"megascale_grpc_enable_xor_tracer", boolean, "A network tracer that leaks memory", start_up},
      {"megascale_debug_port", int32, "Opens a port for debugging", start_up},

      // Silent data corruption.
      {"xla_tpu_enable_sdc_checker", boolean, "Repeats computations and compares their results"},
      {"xla_tpu_sdc_check_repeat_count", int64, "How many repeats; speed falls to 1/(count+1)"},
      {"xla_tpu_sdc_check_halt_on_detection", boolean, "Stops at a mismatch"},
      {"xla_tpu_sdc_checker_alternate_megacore_cores", boolean, "Repeats on the chip's other core"},
      {"xla_tpu_sdc_replicate_llo", boolean, "Repeats low-level ops, as one-core chips need"},
      {"xla_tpu_ici_sdc_test_run_on_program_start", boolean, "Tests the links first; compiles very slowly"},
      {"xla_tpu_ici_sdc_test_max_distance", int32, "Hops that the link test covers"},
      {"xla_tpu_ici_sdc_test_pipeline_depth", int32, "The link test's transfers in flight"},
      {"xla_tpu_ici_sdc_test_buffer_size_chunks", int32, "The link test's buffer size"},
      {"xla_tpu_ici_sdc_test_packet_size_chunks", int32, "The link test's packet size"},
      {"xla_tpu_ici_sdc_test_iterations", int32, "The link test's rounds"},
      {"xla_tpu_enable_log_recorder", boolean, "Records the device's log"},
  };
  return specs;
}

}  // namespace stridewise::xla
