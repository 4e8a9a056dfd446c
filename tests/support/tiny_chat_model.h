// A tiny model that can be served: it has a tokenizer and a chat template.
#pragma once

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/program.h"

namespace stridewise::testing {

inline constexpr int kTinyChatEnd = '|' - ' ';

/// The model has a token for each character, with the ASCII code less 32 as its id. `|` is its end token
/// instead.
inline void write_tiny_chat_model(const ScratchFolder& folder) {
  fs::copy(data_path("tiny-models/llama"), folder.path(),
           fs::copy_options::overwrite_existing | fs::copy_options::recursive);
  Json vocab = {{"Ġ", 0}, {"Ċ", 95}};
  for (int id = 1; id < 95; ++id)
    vocab[id == kTinyChatEnd ? "<|end|>" : std::string(1, static_cast<char>(' ' + id))] = id;
  const Json byte_level = {{"type", "ByteLevel"}, {"add_prefix_space", false}};
  folder.write("tokenizer.json",
               Json{{"pre_tokenizer", byte_level},
                    {"decoder", byte_level},
                    {"model", {{"type", "BPE"}, {"vocab", vocab}, {"merges", Json::array()}}}}
                   .dump());
  folder.write("tokenizer_config.json", R"({"eos_token": "<|end|>"})");
  folder.write("generation_config.json", Json{{"eos_token_id", kTinyChatEnd}}.dump());
  folder.write("chat_template.jinja",
               "{% if tools %}<tool_call>{% endif %}{% for m in messages %}{{ m.role }}:{{ m.content }}{{ "
               "eos_token }}{% endfor %}assistant:");
}

}  // namespace stridewise::testing
