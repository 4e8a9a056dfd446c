// What users download: models and tokenizers.
#include "fuzz/targets/targets.h"
#include "model/hf_config.h"
#include "model/model.h"
#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::testing {
namespace {

Config config_naming(const char* key, const std::filesystem::path& path) {
  static const Config defaults;
  return defaults.with({{key, path.string()}});
}

void read_last_rows(const std::filesystem::path& path) {
  const Config config = config_naming("model", path);
  const Model model = find_model(config);
  const std::unique_ptr<WeightSource> weights = open_weights(model);
  for (const TensorId& id : tensors_of(model.architecture)) {
    const TensorShape shape = shape_of(model.architecture, id);
    std::vector<float> row(shape.columns);
    weights->read_rows(id, shape.rows - 1, 1, row.data());
  }
}

void fuzz_hf_config(std::string_view bytes) {
  require(parameter_count(read_hf_config(as_file("config.json", bytes)).architecture) > 0,
          "there are parameters");
}

void fuzz_safetensors(std::string_view bytes) {
  [[maybe_unused]] static const auto config = as_file("single/config.json", sample("gguf/long/config.json"));
  read_last_rows(as_file("single/model.safetensors", bytes).parent_path());
}

void fuzz_shard_index(std::string_view bytes) {
  [[maybe_unused]] static const auto others = {
      as_file("shards/config.json", sample("gguf/long/config.json")),
      as_file("shards/one.safetensors", sample("gguf/long/model.safetensors"))};
  read_last_rows(as_file("shards/model.safetensors.index.json", bytes).parent_path());
}

void fuzz_gguf(std::string_view bytes) { read_last_rows(as_file("model.gguf", bytes)); }

std::unique_ptr<Tokenizer> open_tokenizer_at(const std::filesystem::path& path) {
  return open_tokenizer(config_naming("tokenizer_path", path));
}

void use_tokenizer(const std::filesystem::path& path) {
  const std::unique_ptr<Tokenizer> tokenizer = open_tokenizer_at(path);
  const std::string text =
      decode_text(*tokenizer, tokenizer->encode("It's 1234  naïve\n\n日本 🦙<s><|im_end|>!", true));
  require(valid_utf8_prefix(text) == text.size(), "decoded text is UTF-8");
}

void fuzz_tokenizer_file(std::string_view bytes) { use_tokenizer(as_file("tokenizer.file", bytes)); }

void fuzz_tokenizer_config(std::string_view bytes) {
  [[maybe_unused]] static const auto file =
      as_file("configured/tokenizer.json", sample("tokenizers/smollm.json"));
  use_tokenizer(as_file("configured/tokenizer_config.json", bytes).parent_path());
}

// The vocabulary, a NUL, then the merges.
void fuzz_vocab_and_merges(std::string_view bytes) {
  const size_t end = std::min(bytes.find('\0'), bytes.size());
  as_file("merged/merges.txt", bytes.substr(std::min(end + 1, bytes.size())));
  use_tokenizer(as_file("merged/vocab.json", bytes.substr(0, end)).parent_path());
}

void fuzz_prompt(std::string_view bytes) {
  static const auto lossless = open_tokenizer_at(as_file("gpt2.file", sample("tokenizers/gpt2.json")));
  static const auto normalizing = open_tokenizer_at(as_file("odd.file", sample("tokenizers/odd.json")));
  static const auto scored = open_tokenizer_at(as_file("bpe.file", sample("tokenizers/bpe.model")));
  require(decode_text(*lossless, lossless->encode(bytes, false)) == bytes, "byte-level BPE loses nothing");
  normalizing->encode(bytes, true);
  scored->encode(bytes, true);
}

}  // namespace

std::vector<FuzzTarget> model_targets() {
  const auto samples = [](const std::string& folder, std::vector<std::string> names,
                          const std::string& ending) {
    for (std::string& name : names) name = sample(name.insert(0, folder).append(ending));
    return names;
  };
  using std::string_literals::operator""s;
  return {
      {"hf_config", fuzz_hf_config,
       samples("tiny-models/", {"llama3.1", "mixtral", "qwen2", "gemma2", "gpt2"}, "/config.json")},
      {"safetensors", fuzz_safetensors, {sample("gguf/long/model.safetensors")}},
      {"shard_index",
       fuzz_shard_index,
       {R"({"metadata": {}, "weight_map": {"lm_head.weight": "one.safetensors"}})"}},
      {"gguf", fuzz_gguf, samples("gguf/", {"long", "quantized"}, ".gguf")},
      {"tokenizer_json", fuzz_tokenizer_file,
       samples("tokenizers/", {"llama3", "llama2", "odd", "stripping"}, ".json")},
      {"tokenizer_gguf", fuzz_tokenizer_file, samples("tokenizers/", {"bpe", "llama3"}, ".gguf")},
      {"sentencepiece", fuzz_tokenizer_file, samples("tokenizers/", {"bpe", "unigram"}, ".model")},
      {"tiktoken", fuzz_tokenizer_file, {sample("tokenizers/ranks.tiktoken")}},
      {"vocab_and_merges",
       fuzz_vocab_and_merges,
       {"{\"a\": 0, \"t\": 1, \"at\": 2, \"<|endoftext|>\": 3}\0#version: 0.2\na t\n"s}},
      {"tokenizer_config",
       fuzz_tokenizer_config,
       {R"({"add_bos_token": true, "bos_token": {"content": "<s>"}, "eos_token": "a", "add_eos_token": true,
            "added_tokens_decoder": {"900": {"content": "<s>", "lstrip": true}}, "additional_special_tokens": ["b"]})"}},
      {"prompt", fuzz_prompt, {"It's 1234  naïve e\u0301\n\n日本 🦙 <|endoftext|>\uFDFA"}},
  };
}

}  // namespace stridewise::testing
