#include "model/gguf_architecture.h"

#include <algorithm>
#include <set>

#include "base/error.h"
#include "base/log.h"
#include "model/diagnosis.h"
#include "model/families.h"
#include "model/rope.h"

namespace stridewise {
namespace {

/// The keys below the architecture's name. It remembers which were read, so that none passes unseen.
class GgufFields {
 public:
  GgufFields(const GgufFile& file, const std::string& family)
      : file_(file), prefix_(family + "."), source_(file.path().string()) {}

  const std::string& source() const { return source_; }
  bool has(std::string_view key) { return file_.has(full(key)); }
  std::string text_or(std::string_view key, const char* absent) {
    return file_.text(full(key)).value_or(absent);
  }
  const std::vector<int64_t>& integers(std::string_view key) { return file_.integers(full(key)); }

  NamedSize size_or(std::string_view key, int64_t absent) {
    return {key, file_.integer(full(key)).value_or(absent)};
  }
  NamedSize size(std::string_view key) {
    require(key);
    return size_or(key, 0);
  }
  int positions_or(std::string_view key, int absent) {
    return checked_size(size_or(key, absent), 0, kMostPositions, source_);
  }

  /// llama.cpp writes 0 for "not set".
  float positive_or(std::string_view key, float absent) {
    const double value = file_.number(full(key)).value_or(0);
    return value == 0 ? absent : checked_positive(key, value, source_);
  }

  void require(std::string_view key) {
    if (!has(key)) throw InputError("{}: {} is missing; convert the model again", source_, full(key));
  }

  /// Refuses a key that has a value other than the one that is built.
  void expect(std::string_view key, double built) {
    const double value = file_.number(full(key)).value_or(built);
    if (value == built) return;
    throw InputError("{}: {} = {} is not supported; use a model in which it is {}", source_, full(key), value,
                     built);
  }

  void warn_of_unread() const {
    for (const std::string& key : file_.keys()) {
      if (key.starts_with(prefix_) && !read_.contains(key)) warn("{}: {} is not used", source_, key);
    }
  }

 private:
  const std::string& full(std::string_view key) { return *read_.insert(prefix_ + std::string(key)).first; }

  const GgufFile& file_;
  std::string prefix_;
  std::string source_;
  std::set<std::string> read_;
};

std::string gguf_family(const GgufFile& file) {
  const std::string kind = file.text("general.type").value_or("model");
  if (kind != "model") {
    throw InputError("{}: general.type is {}, not a whole model; name the model's own file",
                     file.path().string(), kind);
  }
  std::string family = file.text("general.architecture").value_or("");
  for (const char* built : {"llama", "qwen2", "qwen3", "gemma", "gemma2", "gpt2"}) {
    if (family == built) return family;
  }
  throw InputError(
      "{}: general.architecture = \"{}\" is not supported; use a llama (also Mistral and Mixtral), "
      "qwen2, qwen3, gemma, gemma2 or gpt2 model",
      file.path().string(), family);
}

int64_t rows_of_table(const StoredTensors& tensors, std::string_view name, std::string_view source) {
  const auto table = tensors.find(name);
  if (table != tensors.end()) return table->second.shape.front();
  throw InputError("{}: tensor {} is missing{}; use a file with the model's weights", source, name,
                   tensors.empty() ? ", as the file holds only a vocabulary" : "");
}

StatedShape gguf_shape(GgufFields& fields, const StoredTensors& tensors) {
  const NamedSize heads = fields.size("attention.head_count");
  StatedShape shape = {
      .layers = fields.size("block_count"),
      .width = fields.size("embedding_length"),
      .query_heads = heads,
      .kv_heads = fields.size_or("attention.head_count_kv", heads.value),
      .head_dim = fields.size_or("attention.key_length", 0),
      .mlp_width = fields.size("feed_forward_length"),
      .vocab = fields.size_or("vocab_size", rows_of_table(tensors, "token_embd.weight", fields.source()))};
  const NamedSize experts = fields.size_or("expert_count", 0);
  const NamedSize used = fields.size_or("expert_used_count", 0);
  if (experts.value != 0) {
    shape.experts = experts;
    shape.experts_per_token = used;
  }
  return shape;
}

void set_gguf_rope(GgufFields& fields, const StoredTensors& tensors, Architecture& model) {
  fields.expect("rope.dimension_count", model.head_dim);
  const std::string type = fields.text_or("rope.scaling.type", "linear");
  if (type != "linear" && type != "none") {
    throw InputError("{}: rope.scaling.type = \"{}\" is not supported; the types are none and linear",
                     fields.source(), type);
  }
  fields.expect("rope.scaling.attn_factor", 1);
  const float slowdown =
      fields.positive_or("rope.scaling.factor", fields.positive_or("rope.scale_linear", 1));
  set_rope(model, fields.positive_or("rope.freq_base", 10000), type == "linear" ? slowdown : 1,
           fields.source());
  const auto found = tensors.find("rope_freqs.weight");
  if (found == tensors.end()) return;

  const StoredTensor& stored = found->second;
  if (stored.type != ElementType::f32 || stored.shape != std::vector<int64_t>{model.head_dim / 2}) {
    reject_damaged(stored.file->path(), "rope_freqs.weight is not one F32 for each pair of a head");
  }
  std::vector<float> divisors(model.rope_frequencies.size());
  stored.file->read(stored.offset, divisors.size() * sizeof(float), divisors.data());
  for (size_t i = 0; i < divisors.size(); ++i) {
    model.rope_frequencies[i] /=
        checked_positive("a value of rope_freqs.weight", divisors[i], fields.source());
  }
  model.llama3_rope = true;
}

std::vector<int> gguf_windows(GgufFields& fields, const Architecture& model) {
  const bool is_gemma2 = model.family == "gemma2";
  const int window = fields.positions_or("attention.sliding_window", is_gemma2 ? 4096 : 0);
  if (window == 0) return {};
  std::vector<int> windows(model.layers, window);
  const std::vector<int64_t>& slides = fields.integers("attention.sliding_window_pattern");
  if (slides.size() == windows.size()) {
    std::ranges::transform(slides, windows.begin(), [window](int64_t on) { return on != 0 ? window : 0; });
    return windows;
  }
  fields.expect("attention.sliding_window_pattern", is_gemma2 ? 2 : 0);
  return is_gemma2 ? alternating_windows(model.layers, window) : windows;
}

}  // namespace

Architecture gguf_architecture(const GgufFile& file, const StoredTensors& tensors) {
  const std::string family = gguf_family(file);
  GgufFields fields(file, family);
  Architecture model = family_architecture(family, gguf_shape(fields, tensors), fields.source());
  fields.expect("attention.value_length", model.head_dim);
  fields.expect("attention.causal", 1);
  for (const char* key : {"attention.max_alibi_bias", "attention.clamp_kqv", "expert_shared_count"})
    fields.expect(key, 0);

  const char* epsilon =
      model.norm == NormKind::rms ? "attention.layer_norm_rms_epsilon" : "attention.layer_norm_epsilon";
  fields.require(epsilon);
  model.norm_epsilon = fields.positive_or(epsilon, 0);
  model.trained_context = fields.positions_or("context_length", 0);
  model.windows = gguf_windows(fields, model);
  model.tied_output = !tensors.contains("output.weight");
  if (family == "gpt2") {
    constexpr std::string_view kTable = "position_embd.weight";
    model.learned_positions = checked_size({kTable, rows_of_table(tensors, kTable, fields.source())}, 1,
                                           kMostPositions, fields.source());
  } else {
    set_gguf_rope(fields, tensors, model);
    model.qkv_bias = tensors.contains("blk.0.attn_q.bias") || tensors.contains("blk.0.attn_qkv.bias");
    model.attention_out_bias = tensors.contains("blk.0.attn_output.bias");
    model.mlp_bias = tensors.contains("blk.0.ffn_up.bias");
  }
  if (family == "gemma2") {
    model.attention_cap =
        fields.has("attn_logit_softcapping") ? fields.positive_or("attn_logit_softcapping", 0) : 50;
    model.logit_cap =
        fields.has("final_logit_softcapping") ? fields.positive_or("final_logit_softcapping", 0) : 30;
    // The converter does not store query_pre_attn_scalar; llama.cpp also knows the 27B model by its depth.
    if (model.layers == 46) model.query_scale = inverse_root(gemma2_27b_query_scalar(model));
  }
  model.query_scale = fields.positive_or("attention.scale", model.query_scale);
  if (model.experts > 1) model.family = "mixtral";
  fields.warn_of_unread();
  return model;
}

}  // namespace stridewise
