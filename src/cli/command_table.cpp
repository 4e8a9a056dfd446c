#include "cli/command_table.h"

#include "base/error.h"
#include "base/text.h"

namespace stridewise {

std::span<const Command> commands() {
  const std::vector<std::string_view> running = {"Model and tokenizer", "Precision", "Caches and attention",
                                                 "Machine"};
  std::vector<std::string_view> timing = {"Benchmarks and sweeps", "Output"};
  timing.insert(timing.end(), running.begin(), running.end());

  static const std::vector<Command> table = {
      {.name = "decode",
       .summary = "Continue a prompt",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct prompt=\"I love to\"",
       .run = run_decode,
       .keys = {"prompt", "max_prefill_predict_length", "max_target_length", "decode_sampling_strategy",
                "decode_sampling_temperature", "decode_sampling_nucleus_p", "decode_sampling_top_k",
                "autoregressive_decode_assert"},
       .key_groups = running},
      {.name = "tokenize",
       .summary = "Print the token ids of a text",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct prompt=\"I love to\"",
       .run = run_tokenize,
       .keys = {"prompt", "text_file", "model", "tokenizer_path", "tokenizer_type", "add_bos"}},
      {.name = "score",
       .summary = "Give a text's log-probabilities and perplexity, and the loss against exact mode",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct text_file=wiki.txt max_target_length=512",
       .run = run_score,
       .keys = {"text_file", "tokens_file", "max_prefill_predict_length", "max_target_length", "windows",
                "compare_exact"},
       .key_groups = running},
      {.name = "bench",
       .alias = "inference_microbenchmark",
       .summary = "Time prefill, insert and generate",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct quantization=int8",
       .run = run_bench,
       .keys = {"compare_exact"},
       .key_groups = timing},
      {.name = "sweep",
       .alias = "inference_microbenchmark_sweep",
       .summary = "Run bench at every point of the sweep.KEY=a:b:c axes, and rank the points",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct sweep.ar_cache_axis_order=all",
       .run = run_sweep,
       .keys = {"inference_metadata_file", "compare_exact", "max_kl"},
       .key_groups = timing},
      {.name = "tune",
       .summary = "Find the fastest settings within a time budget, and confirm the gain",
       .example = "model=HuggingFaceTB/SmolLM2-135M-Instruct per_device_batch_size=8 budget=60",
       .run = run_tune,
       .keys = {"budget", "goal", "max_memory_gb", "max_step_ms", "max_kl"},
       .key_groups = timing},
      {.name = "estimate",
       .summary = "Give a model's sizes and whether it fits in memory, without loading weights",
       .example =
           "model_name=llama3.1-8b weight_dtype=bfloat16 per_device_batch_size=1 max_target_length=131072",
       .run = run_estimate,
       .keys = {"model", "model_name", "per_device_batch_size", "max_prefill_predict_length",
                "max_target_length", "target"},
       .key_groups = {"Precision"}},
      {.name = "flags",
       .summary = "Print or check the compiler options for a TPU or GPU",
       .example = "target=v6e-256 num_slices=2",
       .run_words = run_flags,
       .usage = flags_usage},
      {.name = "fusion",
       .summary = "Check that a program's attention runs in fused kernels",
       .example = "hlo_dump/",
       .run_words = run_fusion,
       .usage = fusion_usage},
      {.name = "history",
       .summary = "List, import and check the recorded runs",
       .example = "check",
       .run_words = run_history,
       .usage = history_usage},
      {.name = "compare",
       .summary = "Judge whether one run is slower than another",
       .example = "before.jsonl after.jsonl",
       .run_words = run_compare,
       .usage = compare_usage},
      {.name = "report",
       .summary = "Write one HTML page about a run",
       .example = "maxtext_output/my_run",
       .run_words = run_report,
       .usage = report_usage},
      {.name = "job",
       .summary = "Run a sweep on Slurm, ssh hosts or TPU VMs, and deliver the results",
       .example = "run JOB.yml --dry-run",
       .run_words = run_job,
       .usage = job_usage},
      {.name = "machine",
       .summary = "Measure this machine's memory bandwidth and arithmetic peak",
       .example = "threads=2",
       .run = run_machine,
       .keys = {"threads", "isa"}},
  };
  return table;
}

std::vector<std::string> command_names() {
  std::vector<std::string> names;
  for (const Command& command : commands()) names.emplace_back(command.name);
  return names;
}

const Command& find_command(std::string_view word) {
  std::vector<std::string> spellings = command_names();
  for (const Command& command : commands()) {
    if (word == command.name) return command;
    if (command.alias.empty()) continue;
    if (word == command.alias) return command;
    spellings.emplace_back(command.alias);
  }
  const std::string names = join(command_names(), ", ");
  if (word.find('=') != std::string_view::npos || word.ends_with(".yml") || word.ends_with(".yaml") ||
      word.ends_with(".gguf")) {
    throw InputError("the command comes first, before any file or key: one of {}", names);
  }
  const bool wants_text = word == "run" || word == "chat" || word == "generate";
  throw InputError("unknown command {}; did you mean {}? The commands are {}", word,
                   wants_text ? "decode" : nearest(to_lower(word), spellings), names);
}

}  // namespace stridewise
