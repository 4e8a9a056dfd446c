# stridewise tune examples/servers/vllm.yml
# vLLM reports cached tokens only with --enable-prompt-tokens-details.
server: >-
  vllm serve {model} --host 127.0.0.1 --port {port} --max-model-len 4096 --enable-prompt-tokens-details
  --max-num-seqs {sequences} --max-num-batched-tokens {step_tokens} --kv-cache-dtype {cache}
server.model: Qwen/Qwen3-8B
sweep.server.sequences: 128:64:32
sweep.server.step_tokens: 2048:512:8192
sweep.server.cache: auto:fp8

concurrency: 64
prompt_tokens: 1024
output_tokens: 256
max_ttft_ms: 2000
max_tpot_ms: 50
budget: 7200
