// The tokenizer in a GGUF file's metadata.
#include <algorithm>
#include <array>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "model/gguf_file.h"
#include "text/tokenizer/named_splitters.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/scored_pieces.h"

namespace stridewise {
namespace {

std::string ggml_key(std::string_view name) { return fmt::format("tokenizer.ggml.{}", name); }

std::optional<int32_t> gguf_token_id(const GgufFile& file, std::string_view role) {
  const auto id = file.integer(ggml_key(fmt::format("{}_token_id", role)));
  const bool in_range = id && *id >= 0 && *id < std::ssize(file.texts(ggml_key("tokens")));
  return in_range ? std::optional(checked_token_id(*id)) : std::nullopt;  // writers use -1 for none
}

Pipeline gguf_sentencepiece(const GgufFile& file, const std::vector<int64_t>& types) {
  return scored_pipeline({.pieces = file.texts(ggml_key("tokens")),
                          .scores = file.numbers(ggml_key("scores")),
                          .types = types,
                          .adds_leading_space = file.flag(ggml_key("add_space_prefix")).value_or(true)});
}

void add_gguf_merges(const GgufFile& file, BpeData& data) {
  for (const std::string& line : file.texts(ggml_key("merges"))) data.add_merge(parse_merge_rule(line));
  if (data.merges.empty()) throw InputError("it has no tokenizer.ggml.merges");
}

// SentencePiece's spelling, but with a list of merges, as in its tokenizer.json.
Pipeline gguf_gemma4(const GgufFile& file, BpeData data) {
  add_gguf_merges(file, data);
  data.byte_fallback = data.fuse_unknown = true;
  data.unknown = gguf_token_id(file, "unknown");
  Pipeline pipeline;
  pipeline.vocabulary = make_bpe(std::move(data));
  pipeline.spelling = sentencepiece_spelling();
  pipeline.normalizers.push_back(replace_normalizer(Pattern::literal(" "), std::string(kSpaceMark)));
  return pipeline;
}

Pipeline gguf_byte_level(const GgufFile& file, BpeData data) {
  const auto name = file.text(ggml_key("pre"));
  if (name.value_or("").empty()) {
    warn(
        "the GGUF file names no pre-tokenizer (tokenizer.ggml.pre), so llama.cpp's default is used, and the "
        "ids may "
        "not be those that the model was trained on; convert the model again");
  }
  add_gguf_merges(file, data);
  return byte_level_pipeline(name.value_or("").empty() ? "default" : *name, std::move(data));
}

void add_gguf_special_tokens(const GgufFile& file, std::string_view kind, Pipeline& pipeline) {
  // Files from before `add_bos_token` was written leave it to the kind of tokenizer.
  const auto bos = gguf_token_id(file, "bos");
  const bool usual = kind == "llama" || (bos && pipeline.vocabulary->piece(*bos) == "<|begin_of_text|>") ||
                     is_among(file.text(ggml_key("pre")).value_or(""), {"tekken", "lfm2"});
  // Gemma 4 needs it, and its first files say otherwise.
  if (bos && (kind == "gemma4" || file.flag(ggml_key("add_bos_token")).value_or(usual)))
    pipeline.before = {*bos};
  const auto eos = gguf_token_id(file, "eos");
  if (eos && file.flag(ggml_key("add_eos_token")).value_or(false)) pipeline.after = {*eos};

  for (const char* role : {"eos", "eot", "eom", "fim_pad", "fim_rep", "fim_sep"}) {
    if (const auto id = gguf_token_id(file, role)) pipeline.end_tokens.push_back(*id);
  }
}

// A converter keeps one id of generation_config.json's list, so as in llama.cpp the others are known by their
// text. Some converters type them as ordinary pieces.
void add_end_tokens_by_text(Pipeline& pipeline) {
  const bool is_harmony =
      pipeline.find("<|return|>") && pipeline.find("<|call|>");  // where <|end|> closes a part
  for (const std::string_view text : {"<|endoftext|>", "<|end_of_text|>",
                                      "<|eot_id|>",    "<|eom_id|>",
                                      "<|eot|>",       "<|im_end|>",
                                      "<|end|>",       "<|return|>",
                                      "<|call|>",      "<end_of_turn>",
                                      "<turn|>",       "<|tool_response>",
                                      "<eos>",         "<end_of_utterance>",
                                      "<EOT>",         "[EOT]",
                                      "[EOS]",         "<｜end▁of▁sentence｜>",
                                      "<|fim_pad|>",   "<|repo_name|>",
                                      "<|file_sep|>"}) {
    const std::optional<int32_t> id = pipeline.find(text);
    if (!id) continue;
    pipeline.added_tokens.push_back({std::string(text), *id});
    if (!is_harmony || text != "<|end|>") pipeline.end_tokens.push_back(*id);
  }
}

// What a family's tokenizer.json says of its added tokens, and GGUF does not keep.
void restore_token_options(const GgufFile& file, std::string_view kind, Pipeline& pipeline) {
  const bool is_phi3 = kind == "llama" && file.text("general.architecture") == "phi3";
  for (AddedToken& token : pipeline.added_tokens) {
    // The converter types the markers of calls and channels as text, for llama.cpp's parser to see them.
    if (kind == "gemma4") token.special |= token.text.starts_with("<|") || token.text.ends_with("|>");
    if (is_phi3) token.rstrip = !is_among(token.text, {"<unk>", "<s>", "<|endoftext|>"});
  }
}

}  // namespace

std::optional<Pipeline> read_gguf_tokenizer(const fs::path& path) {
  const GgufFile file(path);
  const std::string kind = file.text(ggml_key("model")).value_or("none");
  if (kind == "none" || kind == "no_vocab") return std::nullopt;
  if (!is_among(kind, {"gpt2", "llama", "gemma4"}))
    throw InputError("the tokenizer model `{}` is not supported", kind);

  const std::vector<std::string>& pieces = file.texts(ggml_key("tokens"));
  checked_token_id(std::ssize(pieces));
  std::vector<int64_t> types = file.integers(ggml_key("token_type"));
  if (types.empty()) types.assign(pieces.size(), kNormalPiece);
  if (types.size() != pieces.size())
    throw InputError("tokenizer.ggml.token_type does not have a type for each token");

  Pipeline pipeline = kind == "llama"    ? gguf_sentencepiece(file, types)
                      : kind == "gemma4" ? gguf_gemma4(file, {.pieces = pieces})
                                         : gguf_byte_level(file, {.pieces = pieces});
  for (int32_t id = 0; id < std::ssize(pieces); ++id) {
    if (types[id] == kControlPiece || types[id] == kUserPiece || types[id] == kUnknownPiece) {
      pipeline.added_tokens.push_back({.text = pieces[id], .id = id, .special = types[id] != kUserPiece});
    }
  }
  add_gguf_special_tokens(file, kind, pipeline);
  add_end_tokens_by_text(pipeline);
  restore_token_options(file, kind, pipeline);
  return pipeline;
}

}  // namespace stridewise
