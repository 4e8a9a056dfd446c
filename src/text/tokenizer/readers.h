// One reader for each kind of tokenizer file. An InputError gives the cause; the caller adds the file's name.
#pragma once

#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string_view>

#include "base/files.h"
#include "model/model_files.h"
#include "text/tokenizer/pipeline.h"

namespace stridewise {

Pipeline read_tokenizer_json(std::string_view text);

/// `vocab.json` and `merges.txt`, which leave the pre-tokenizer to the `tokenizer_class` of their folder.
Pipeline read_vocab_and_merges(std::string_view vocab, std::string_view merges,
                               std::string_view tokenizer_class);

/// An entry of tokenizer.json's `added_tokens`, or of tokenizer_config.json's `added_tokens_decoder`.
AddedToken read_added_token(const nlohmann::json& entry, int64_t id);

Pipeline read_sentencepiece(std::string_view bytes);

/// The file holds only pieces and ranks: the pattern and the special tokens are Llama 3's.
Pipeline read_tiktoken(std::string_view text);

/// Nothing if the file holds no tokenizer.
std::optional<Pipeline> read_gguf_tokenizer(const fs::path& path);

/// The class that a model's files give its tokenizer.
std::string tokenizer_class_of(const ModelFiles& files);

/// Adds the special, BOS and end tokens that the small JSON files beside a tokenizer name.
void read_special_tokens(const ModelFiles& files, Pipeline& pipeline);

}  // namespace stridewise
