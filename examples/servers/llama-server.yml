# stridewise tune examples/servers/llama-server.yml server.model=MODEL.gguf
# The context is shared among the slots, so each of the 4 gets 1,024 tokens. Only the keys' cache type is tuned, since
# llama.cpp quantizes values only under flash attention.
server: >-
  llama-server --model {model} --port {port} --parallel 4 --ctx-size 4096 --cache-ram 0
  --threads {threads} --ubatch-size {micro_batch} --flash-attn {flash} --cache-type-k {keys}
sweep.server.threads: 1:2:4:8
sweep.server.micro_batch: 512:128
sweep.server.flash: "off:on"
sweep.server.keys: f16:q8_0

concurrency: 4
prompt_tokens: 256
output_tokens: 64
budget: 900
