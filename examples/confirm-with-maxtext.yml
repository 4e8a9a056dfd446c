# MaxText itself measures a shortlist of layouts. Its sweep last ran in 2024, hence the commit.
test_name: confirm-llama2-7b
time_out_in_min: 90

tpu_version: 5e
tpu_cores: 8
tpu_zone: us-east1-c
project_name: your-project

env:
  XLA_FLAGS: --xla_disable_hlo_passes=rematerialization

set_up_cmds:
  - git clone https://github.com/google/maxtext.git
  - cd maxtext
  - git checkout 5a215db7
  - bash setup.sh MODE=$TEST_MODE

# "$@" holds model_configs as key=value, and the metadata file with this worker's pairs.
run_model_cmds:
  - cd maxtext
  - python3 MaxText/inference_microbenchmark_sweep.py MaxText/configs/base.yml "$@"

model_configs:
  model_name: llama2-7b
  tokenizer: tokenizer.llama2
  quantization: int8
  quantize_kvcache: true
  per_device_batch_size: 24
  weight_dtype: bfloat16
  scan_layers: false
  max_prefill_predict_length: 1024
  max_target_length: 2048
  attention: dot_product
  compute_axis_order: 0,2,1,3
  reshape_q: true
  ici_fsdp_parallelism: 1
  ici_tensor_parallelism: -1
  base_output_directory: gs://your-bucket/confirm
  two_axis_order_product_id_list: 200:50:74:75
  prefill_cache_axis_order_list: 1,2,0,3:0,2,1,3:0,2,3,1:0,2,3,1
  ar_cache_axis_order_list: 1,2,0,3:0,2,1,3:0,2,1,3:0,2,3,1
