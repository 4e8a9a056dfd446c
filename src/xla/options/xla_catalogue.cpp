// The flags of XLA_FLAGS. Versions are jaxlib's; "by" gives the first one in which the flag was seen to be
// gone.
#include <vector>

#include "xla/options/catalogue.h"

namespace stridewise::xla {

std::span<const FlagSpec> xla_catalogue() {
  using enum FlagType;
  using enum FlagState;
  constexpr std::string_view kLongGone = "gone by jaxlib 0.4.29";
  constexpr std::string_view kAlwaysAsync = "gone by jaxlib 0.4.29, where it is asynchronous by default";
  constexpr std::string_view kAlias = "from jaxlib 0.11.1 a deprecated alias, and no option of a compilation";
  static const std::vector<FlagSpec> specs = {
      // Dumps.
      {"xla_dump_to", text, "The folder for dumps"},
      {"xla_dump_hlo_as_text", boolean, "Dumps modules as text"},
      {"xla_dump_hlo_as_long_text", boolean, "That text with operand shapes"},
      {"xla_dump_hlo_as_proto", boolean, "Dumps modules as protos"},
      {"xla_dump_hlo_as_dot", boolean, "Dumps modules as Graphviz graphs"},
      {"xla_dump_hlo_as_html", boolean, "Dumps modules as web pages"},
      {"xla_dump_hlo_module_re", text, "Dumps only modules whose name matches"},
      {"xla_dump_hlo_pass_re", text, "Also dumps around the passes whose name matches"},
      {"xla_dump_hlo_pipeline_re", text, "Limits that to the pipelines whose name matches"},
      {"xla_dump_hlo_snapshots", boolean, "Dumps each run's inputs and outputs"},
      {"xla_dump_large_constants", boolean, "Writes out large constants"},
      {"xla_dump_include_timestamp", boolean, "Puts the time in file names"},
      {"xla_dump_max_hlo_modules", int32, "The most modules to keep in the folder"},
      {"xla_dump_compress_protos", boolean, "Compresses dumped protos"},
      {"xla_dump_disable_metadata", boolean, "Leaves source locations out"},

      // Every platform.
      {"xla_disable_hlo_passes", list, "Passes to skip"},
      {"xla_enable_hlo_passes_only", list, "The only passes to run"},
      {"xla_disable_all_hlo_passes", boolean, "Skips every pass"},
      {"xla_allow_excess_precision", boolean, "Lets results be more precise than their type"},
      {"xla_backend_optimization_level", int32, "LLVM's optimization level"},
      {"xla_backend_extra_options", list, "`name=value` options for LLVM", start_up},

      // CPU.
      {"xla_force_host_platform_device_count", int32, "CPU devices under JAX; here, use `device_count`",
       start_up},
      {"xla_cpu_enable_fast_math", boolean, "Trades IEEE rules for speed"},
      {"xla_cpu_enable_fast_min_max", boolean, "min and max need not pass on NaN"},
      {"xla_cpu_multi_thread_eigen", boolean, "Matrix products use several threads"},
      {"xla_cpu_use_xnnpack", boolean, "Uses XNNPACK where it applies"},
      {"xla_cpu_use_onednn", boolean, "Uses oneDNN where it applies"},
      {"xla_cpu_max_isa", text, "The newest instruction set to use, such as AVX2"},
      {"xla_cpu_prefer_vector_width", int32, "Bits in a vector, for LLVM"},
      {"xla_cpu_parallel_codegen_split_count", int32, "Pieces of a module that compile at once"},
      {"xla_cpu_enable_concurrency_optimized_scheduler", boolean, "Schedules for concurrency, not memory"},

      // GPU.
      {"xla_gpu_enable_latency_hiding_scheduler", boolean, "Overlaps collectives with compute"},
      {"xla_gpu_memory_limit_slop_factor", int32,
       "The percentage of free memory that the scheduler plans for"},
      {"xla_gpu_pgle_profile_file_or_directory_path", text, "A profile that guides the scheduler"},
      {"xla_gpu_enable_highest_priority_async_stream", boolean, "Collectives get the most urgent stream"},
      {"xla_gpu_enable_command_buffer", enum_list,
       "The kinds of op that CUDA graphs capture; empty for none"},
      {"xla_gpu_graph_min_graph_size", int32, "The fewest ops that are worth a CUDA graph"},
      {"xla_gpu_all_reduce_combine_threshold_bytes", int64, "All-reduces are combined up to this size"},
      {"xla_gpu_all_gather_combine_threshold_bytes", int64, "All-gathers are combined up to this size"},
      {"xla_gpu_reduce_scatter_combine_threshold_bytes", int64,
       "Reduce-scatters are combined up to this size"},
      {"xla_gpu_enable_all_gather_combine_by_dim", boolean, "Combines only all-gathers along one axis"},
      {"xla_gpu_enable_reduce_scatter_combine_by_dim", boolean,
       "Combines only reduce-scatters along one axis"},
      {"xla_gpu_enable_pipelined_all_gather", boolean, "Moves all-gather across loop steps", live, kAlias,
       "xla_gpu_pipeline_all_gather"},
      {"xla_gpu_enable_pipelined_reduce_scatter", boolean, "Moves reduce-scatter across loop steps", live,
       kAlias, "xla_gpu_pipeline_reduce_scatter"},
      {"xla_gpu_enable_pipelined_all_reduce", boolean, "Moves all-reduce across loop steps", live, kAlias,
       "xla_gpu_pipeline_all_reduce"},
      {"xla_gpu_enable_while_loop_double_buffering", boolean, "Unrolls loops twice, which saves copies"},
      {"xla_gpu_threshold_for_windowed_einsum_mib", int64, "Operand size at which collective matmul starts"},
      {"xla_gpu_multi_streamed_windowed_einsum", boolean, "Collective matmul uses several streams"},
      {"xla_gpu_enable_nccl_comm_splitting", boolean, "Communicators share resources"},
      {"xla_gpu_enable_nccl_user_buffers", boolean, "NCCL works in XLA's buffers, with no copy"},
      {"xla_gpu_nccl_termination_timeout_seconds", int64, "The wait before a stuck collective ends the job"},
      {"xla_gpu_enable_triton_gemm", boolean, "Triton may compile matrix products"},
      {"xla_gpu_triton_gemm_any", boolean, "Triton takes every product that it can"},
      {"xla_gpu_enable_cublaslt", boolean, "Uses cuBLASLt for matrix products"},
      {"xla_gpu_cudnn_gemm_fusion_level", int32, "How freely cuDNN may take fused products; 0 for never"},
      {"xla_gpu_enable_dynamic_slice_fusion", boolean, "Library calls read and write slices in place"},
      {"xla_gpu_autotune_level", int32, "0 times no kernels; higher levels also check their results"},
      {"xla_gpu_dump_autotune_results_to", text, "A file to save the autotuner's choices in"},
      {"xla_gpu_load_autotune_results_from", text, "A file to read them from"},
      {"xla_gpu_per_fusion_autotune_cache_dir", text, "A folder that caches them"},
      {"xla_gpu_deterministic_ops", boolean, "Gives the same bits in every run"},
      {"xla_gpu_exclude_nondeterministic_ops", boolean, "Avoids kernels whose results vary"},
      {"xla_gpu_cuda_data_dir", text, "Where CUDA's libdevice and ptxas are"},
      {"xla_gpu_target_config_filename", text, "Compiles for the GPU that this file describes"},
      {"xla_gpu_force_compilation_parallelism", int32, "Threads that compile kernels"},

      // Still found in guides and recipes.
      {"xla_gpu_enable_cudnn_fmha", boolean, "Rewrote attention into cuDNN calls", inert,
       "from jaxlib 0.5.1 the rewriter is gone, so the program must call cuDNN itself"},
      {"xla_gpu_fused_attention_use_cudnn_rng", boolean, "cuDNN drew attention's dropout", removed,
       "gone after jaxlib 0.11.1"},
      {"xla_gpu_enable_async_all_gather", boolean, "Asynchronous all-gather", removed, kAlwaysAsync},
      {"xla_gpu_enable_async_all_reduce", boolean, "Asynchronous all-reduce", removed, kAlwaysAsync},
      {"xla_gpu_enable_async_reduce_scatter", boolean, "Asynchronous reduce-scatter", removed, kAlwaysAsync},
      {"xla_gpu_simplify_all_fp_conversions", boolean, "Dropped chains of conversions", removed, kLongGone,
       "xla_allow_excess_precision"},
      {"xla_gpu_cudnn_gemm_fusion", boolean, "cuDNN took fused products", removed, kLongGone,
       "xla_gpu_cudnn_gemm_fusion_level"},
      {"xla_gpu_enable_address_computation_fusion", boolean, "Library calls used slices in place", removed,
       "gone by jaxlib 0.4.35", "xla_gpu_enable_dynamic_slice_fusion"},
      {"xla_gpu_lhs_enable_gpu_async_tracker", boolean, "The scheduler tracked GPU streams", removed,
       "gone by jaxlib 0.4.38"},
      {"xla_gpu_enable_nccl_per_stream_comms", boolean, "A communicator for each stream", removed,
       "gone by jaxlib 0.6.0"},
      {"xla_gpu_enable_custom_fusions", boolean, "Fusions with hand-written kernels", removed,
       "gone by jaxlib 0.8.0"},
      {"xla_gpu_graph_level", int32, "How much CUDA graphs captured", removed, "gone by jaxlib 0.8.0",
       "xla_gpu_enable_command_buffer"},
      {"xla_gpu_enable_triton_softmax_fusion", boolean, "Triton compiled softmax", removed,
       "gone by jaxlib 0.8.0"},
  };
  return specs;
}

}  // namespace stridewise::xla
