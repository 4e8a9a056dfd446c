# stridewise tune examples/servers/sglang.yml
# SGLang reports cached tokens only with --enable-cache-report. An empty value leaves its word out.
server: >-
  python3 -m sglang.launch_server --model-path {model} --host 127.0.0.1 --port {port} --enable-cache-report
  --max-running-requests {sequences} --chunked-prefill-size {step_tokens} --kv-cache-dtype {cache} {mixing}
server.model: Qwen/Qwen3-8B
sweep.server.sequences: 128:64:32
sweep.server.step_tokens: 8192:2048:512
sweep.server.cache: auto:fp8_e4m3
sweep.server.mixing: ":--enable-mixed-chunk"

concurrency: 64
prompt_tokens: 1024
output_tokens: 256
max_ttft_ms: 2000
max_tpot_ms: 50
budget: 7200
