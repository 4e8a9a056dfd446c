# Two jobs on Slurm, one for each quant_mode, with the newest commit and plugin. nightly.sh runs it.
test_name: nightly
test_mode: nightly
time_out_in_min: 60

build:
  git: https://git.example.com/your-team/stridewise.git
  branch: main

slurm:
  partition: gpu
  account: your-account
  nodes: 2
  gpus: h100:8

model_configs:
  model_name: llama2-7b
  quant_mode: [w-b16-kv-b16, w-i8-kv-i8]
  weight_dtype: bfloat16
  per_device_batch_size: 8
  max_prefill_predict_length: 1024
  max_target_length: 2048
  ici_fsdp_parallelism: 1
  ici_tensor_parallelism: -1
  base_output_directory: ~/stridewise-nightly
  sweep.prefill_cache_axis_order,ar_cache_axis_order: 1203:0213:0231:2013
