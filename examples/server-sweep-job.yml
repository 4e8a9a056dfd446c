# stridewise job run examples/server-sweep-job.yml --dry-run
# Two Slurm nodes share out a sweep of vLLM's settings. Each needs `vllm` on its PATH.
test_name: vllm-settings
time_out_in_min: 180

slurm:
  partition: gpu
  nodes: 2
  gpus: h100:1

model_configs:
  server: vllm serve Qwen/Qwen3-8B --host 127.0.0.1 --port {port} --max-num-seqs {sequences}
  sweep.server.sequences: 32:128
  sweep.concurrency: 16:64
  max_tpot_ms: 50
