// tiktoken's files: a line for each token, with its bytes in base64 and its rank, which is also its id.
#include <numeric>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "text/tokenizer/named_splitters.h"
#include "text/tokenizer/readers.h"

namespace stridewise {
namespace {

std::optional<std::string> base64_bytes(std::string_view text) {
  constexpr std::string_view kDigits = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";
  std::string bytes;
  size_t bits = 0;
  int count = 0;
  for (const char digit : text.substr(0, text.find('='))) {
    const size_t value = kDigits.find(digit);
    if (value == std::string_view::npos) return {};
    bits = (bits << 6) | value;
    count += 6;
    if (count < 8) continue;
    count -= 8;
    bytes += static_cast<char>(bits >> count);
  }
  return bytes;
}

bool add_ranked_piece(std::string_view line, BpeData& data) {
  const size_t space = line.find(' ');
  if (space == std::string_view::npos) return false;
  const auto bytes = base64_bytes(line.substr(0, space));
  const auto rank = parse_number<int32_t>(line.substr(space + 1));
  if (!bytes || !rank) return false;
  data.set_piece(*rank, to_byte_alphabet(*bytes));
  return true;
}

// The 256 ids after the file's. Llama 3.1 only gives names to some of the reserved ones.
void add_llama3_special_tokens(int32_t first, Pipeline& pipeline) {
  std::vector<std::string> names(256);
  names[0] = "begin_of_text";
  names[1] = "end_of_text";
  names[6] = "start_header_id";
  names[7] = "end_header_id";
  names[9] = "eot_id";
  int reserved = 0;
  int32_t id = first;
  for (std::string& name : names) {
    if (name.empty()) name = fmt::format("reserved_special_token_{}", reserved++);
    pipeline.added_tokens.push_back({fmt::format("<|{}|>", name), id++});
  }
  pipeline.added_tokens.push_back({"<|finetune_right_pad_id|>", first + 4});
  pipeline.added_tokens.push_back({"<|eom_id|>", first + 8});
  pipeline.added_tokens.push_back({"<|python_tag|>", first + 10});
  pipeline.undecided_bos = first;
  pipeline.end_tokens = {first + 1, first + 8, first + 9};
}

}  // namespace

Pipeline read_tiktoken(std::string_view text) {
  BpeData data;
  int number = 0;
  each_line(text, [&](std::string_view line) {
    ++number;
    if (line.empty() || add_ranked_piece(line, data)) return;
    if (data.pieces.empty())
      throw InputError("it is not a tokenizer.json, SentencePiece, tiktoken or GGUF file");
    throw InputError("line {} is not a token in base64 and its rank, and the file may be cut short", number);
  });
  const auto size = static_cast<int32_t>(data.pieces.size());
  data.ranks.resize(size);
  std::iota(data.ranks.begin(), data.ranks.end(), 0);
  Pipeline pipeline = byte_level_pipeline("llama3", std::move(data));
  add_llama3_special_tokens(size, pipeline);

  constexpr int32_t kLlama3Size = 128000;
  if (size != kLlama3Size) {
    warn(
        "the tiktoken file has {} tokens, not Llama 3's {}, but is read with Llama 3's pattern and special "
        "tokens",
        size, kLlama3Size);
  }
  return pipeline;
}

}  // namespace stridewise
