// The groups for `flag_groups`: those of MaxText's xla_flags_library.py, AXLearn's opt-in sets, and
// JAX-Toolbox's advice for the B200.
#include "xla/options/flag_sets.h"

namespace stridewise::xla {
namespace {

using Rules = std::vector<FlagRule>;

constexpr std::string_view kWithSparseCore = "v5p v6e 7x";
constexpr std::string_view kOffloadWarning =
    "SparseCore offload has changed results (all-reduce on v6e; all-reduce and reduce-scatter on 7x) and "
    "slowed "
    "some FSDP runs by 6%: compare the loss with a run without it";

Rules operator+(Rules first, const Rules& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

Rules collective_fusion(const std::string& collective) {
  return {{"xla_tpu_enable_async_collective_fusion", "true"},
          {"xla_tpu_enable_async_collective_fusion_multiple_steps", "true"},
          {"xla_tpu_overlap_compute_collective_tc", "true"},
          {"xla_tpu_enable_async_collective_fusion_fuse_" + collective, "true"},
          {"xla_enable_async_" + collective, "true"}};
}

Rules offload_of(const std::string& collective, std::string_view scope = "tpu") {
  return {{"xla_tpu_enable_async_collective_fusion_fuse_" + collective, "false"},
          {"xla_tpu_enable_sparse_core_collective_offload_" + collective, "true", scope},
          {"xla_tpu_enable_" + collective + "_offload_tracing", "true"}};
}

std::vector<FlagGroup> sparse_core_groups() {
  const Rules base = {{"xla_tpu_use_tc_device_shape_on_sc", "true"},
                      {"xla_sc_disable_megacore_partitioning", "true"},
                      {"xla_sc_enable_instruction_fusion", "false"},
                      {"xla_sc_disjoint_spmem", "false"}};
  std::vector<FlagGroup> groups = {
      {"sparsecore_offload", "ENABLE_SPARSECORE_OFFLOADING_FOR_RS_AG_AR",
       "All three collectives on SparseCore",
       base + offload_of("reduce_scatter") + offload_of("all_gather") + offload_of("all_reduce")},
      {"sparsecore_all_gather", "ENABLE_SPARSECORE_OFFLOADING_FOR_ALL_GATHER", "All-gather on SparseCore",
       base + offload_of("all_gather")},
      {"sparsecore_all_reduce", "ENABLE_SPARSECORE_OFFLOADING_FOR_ALL_REDUCE", "All-reduce on SparseCore",
       base + offload_of("all_reduce")},
      {"sparsecore_reduce_scatter", "ENABLE_SPARSECORE_OFFLOADING_FOR_REDUCE_SCATTER",
       "Reduce-scatter on SparseCore", base + offload_of("reduce_scatter")},
      {"sparsecore_axlearn", "", "AXLearn's offload for large meshes, which leaves all-reduce alone on v6e",
       offload_of("all_gather") + offload_of("reduce_scatter") + offload_of("all_reduce", "v5p 7x") +
           Rules{{"xla_tpu_enable_sparse_core_collective_offload_2d_all_gather", "true"}}},
      {"sparsecore_2024", "", "AXLearn's all-reduce offload of 2024",
       base + Rules{{"tpu_use_continuations", "true"},
                    {"xla_jf_crs_combiner_threshold_count", "10"},
                    {"xla_tpu_enable_sparse_core_collective_offload_all_reduce", "true"}}},
  };
  for (FlagGroup& group : groups) {
    group.scope = kWithSparseCore;
    group.warning = kOffloadWarning;
  }
  groups.push_back({"sparsecore_base", "ENABLE_SPARSECORE_OFFLOADING_BASE_FLAGS",
                    "What any offload needs first", base, kWithSparseCore});
  return groups;
}

Rules host_offload() {
  return {{"xla_tpu_enable_all_experimental_scheduler_features", "true"},
          {"xla_tpu_enable_scheduler_memory_pressure_tracking", "true"},
          {"xla_tpu_host_transfer_overlap_limit", "24"},
          {"xla_tpu_aggressive_opt_barrier_removal", "true"},
          {"xla_lhs_prioritize_async_depth_over_stall", "true"},
          {"xla_tpu_enable_ag_backward_pipelining", "true"},
          {"xla_should_allow_loop_variant_parameter_in_chain", "true"},
          {"xla_should_add_loop_invariant_op_in_chain", "true"},
          {"xla_max_concurrent_host_send_recv", "100"},
          {"xla_tpu_scheduler_percent_shared_memory_limit", "100"},
          {"xla_latency_hiding_scheduler_rerun", "2"}};
}

Rules axlearn_corruption_check() {
  return {{"xla_tpu_enable_sdc_checker", "true"},
          {"xla_tpu_sdc_checker_alternate_megacore_cores", "true"},
          {"xla_tpu_sdc_check_repeat_count", "1"},
          {"xla_tpu_sdc_check_halt_on_detection", "true"},
          {"xla_tpu_sdc_replicate_llo", "true", "v5litepod v6e", ""},
          {"xla_tpu_sdc_replicate_llo", "false", "v3 v4 v5p 7x", "tpu"},
          {"xla_tpu_ici_sdc_test_run_on_program_start", "false", "tpu", ""},
          {"xla_tpu_ici_sdc_test_run_on_program_start", "true", "", "tpu"},
          {"xla_tpu_ici_sdc_test_max_distance", "1"},
          {"xla_tpu_ici_sdc_test_pipeline_depth", "4"},
          {"xla_tpu_ici_sdc_test_buffer_size_chunks", "32"},
          {"xla_tpu_ici_sdc_test_packet_size_chunks", "4"},
          {"xla_tpu_ici_sdc_test_iterations", "10"},
          {"xla_tpu_enable_log_recorder", "false"}};
}

std::vector<FlagGroup> other_groups() {
  const Rules reduce_scatter_fusion = {{"xla_tpu_use_minor_sharding_for_major_trivial_input", "true"},
                                       {"xla_tpu_relayout_group_size_threshold_for_reduce_scatter", "1"}};
  return {
      {"host_offload", "HOST_OFFLOAD_FLAGS", "Scheduling for arrays that are kept on the host",
       host_offload()},
      {"sdc_checker",
       "SDC_CHECKER",
       "MaxText's check for silent data corruption",
       {{"xla_tpu_enable_sdc_checker", "true"},
        {"xla_tpu_sdc_check_halt_on_detection", "true"},
        {"xla_tpu_sdc_replicate_llo", "true"},
        {"xla_tpu_sdc_check_repeat_count", "5"}},
       "tpu",
       "every computation runs six times, so speed falls to a sixth"},
      {"xsc", "", "AXLearn's check for silent data corruption", axlearn_corruption_check(), "tpu",
       "every computation runs twice, so speed falls to a half"},
      {"dense_vmem_limit",
       "DENSE_VMEM_LIMIT_FLAG",
       "VMEM for dense models",
       {{"xla_tpu_scoped_vmem_limit_kib", "98304"}}},
      {"moe_vmem_limit",
       "MOE_VMEM_LIMIT_FLAG",
       "VMEM for mixtures of experts",
       {{"xla_tpu_scoped_vmem_limit_kib", "81920"}}},
      {"cf_for_all_gather", "", "All-gather inside compute fusions", collective_fusion("all_gather")},
      {"cf_for_all_reduce", "", "All-reduce inside compute fusions", collective_fusion("all_reduce")},
      {"cf_for_all_reduce_and_all_gather", "", "Fused all-gather, and all-reduce that is only asynchronous",
       collective_fusion("all_gather") + Rules{{"xla_enable_async_all_reduce", "true"}}},
      {"reduce_scatter_fusion", "", "Fuses reduce-scatter", reduce_scatter_fusion},
      {"layout_for_all_reduce_scatter", "", "The same, with layouts chosen for it",
       reduce_scatter_fusion + Rules{{"xla_tpu_assign_all_reduce_scatter_layout", "true"}}},
      {"data_parallel_overlap",
       "",
       "Overlaps the gradient's all-reduce with the next layer",
       {{"xla_tpu_enable_data_parallel_all_reduce_opt", "true"},
        {"xla_tpu_data_parallel_opt_different_sized_ops", "true"}}},
      {"enhanced_launch_barrier",
       "",
       "Brings failed launches to light",
       {{"xla_tpu_use_enhanced_launch_barrier", "true"}}},
      {"async_collective_permute",
       "ENABLE_ASYNC_COLLECTIVE_PERMUTE",
       "Asynchronous permute",
       {{"xla_enable_async_collective_permute", "true"}}},
      {"disable_collective_matmul",
       "",
       "No collective matmul",
       {{"xla_jf_spmd_threshold_for_windowed_einsum_mib", "1000000"}}},
      {"pipelining",
       "PIPELINING_FLAGS",
       "Larger DMAs, for pipeline parallelism",
       {{"xla_tpu_iova_dma_chunk_size_bytes", "16777216"}}},
      {"disable_bundle_aware_cost_model",
       "",
       "The older cost model for fusions",
       {{"xla_tpu_use_bundle_aware_cost_model_for_fusions", "false"}}},
      {"disable_megacore_fusion_allow_ags",
       "",
       "No all-gather in megacore fusions",
       {{"xla_tpu_megacore_fusion_allow_ags", "false"}}},
      {"command_buffers",
       "",
       "CUDA graphs, as advised for the B200",
       {{"xla_gpu_enable_command_buffer", "FUSION,CUSTOM_CALL"}},
       "gpu"},
  };
}

}  // namespace

std::span<const FlagGroup> flag_groups() {
  static const std::vector<FlagGroup> groups = [] {
    std::vector<FlagGroup> all = sparse_core_groups();
    for (FlagGroup& group : other_groups()) all.push_back(std::move(group));
    return all;
  }();
  return groups;
}

}  // namespace stridewise::xla
