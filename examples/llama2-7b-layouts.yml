# xlml's layout sweep for llama2-7b: all 576 pairs of cache orders, on eight v5e-8 slices.
#   stridewise job run examples/llama2-7b-layouts.yml --dry-run
test_name: max-micro-llama2-7b-w-i8-kv-i8
task_owner: your-name
test_mode: stable
time_out_in_min: 360
shards: 8

tpu_version: 5litepod
tpu_cores: 8
tpu_zone: us-east1-c
project_name: your-project
runtime_version: v2-alpha-tpuv5-lite
network: default
subnetwork: default
is_tpu_reserved: true

dataset_name: benchmark_dataset

env:
  XLA_FLAGS: --xla_disable_hlo_passes=rematerialization

model_configs:
  model_name: llama2-7b
  tokenizer: tokenizer.llama2
  quant_mode: w-i8-kv-i8
  kv_quant_axis: heads_and_dkv
  per_device_batch_size: 24
  weight_dtype: bfloat16
  scan_layers: false
  max_prefill_predict_length: 1024
  max_target_length: 2048
  attention: dot_product
  compute_axis_order: 0,2,1,3
  reshape_q: true
  ici_fsdp_parallelism: 1
  ici_autoregressive_parallelism: 1
  ici_tensor_parallelism: -1
  inference_microbenchmark_prefill_lengths: 64,128,256,512,1024
  inference_microbenchmark_stages: prefill,generate
  inference_microbenchmark_loop_iters: 10
  profiler: xplane
  base_output_directory: gs://your-bucket/layouts
  save_config_to_gcs: true
  sweep.prefill_cache_axis_order: all
  sweep.ar_cache_axis_order: all
