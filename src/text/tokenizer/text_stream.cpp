#include "text/tokenizer/tokenizer.h"
#include "text/tokenizer/utf8.h"

namespace stridewise {
namespace {

constexpr std::string_view kReplacementCharacter = "\uFFFD";

}  // namespace

TextStream::TextStream(const Tokenizer& tokenizer, Start start)
    : tokenizer_(&tokenizer), drop_space_(start == Start::whole_text && tokenizer.adds_leading_space()) {}

std::string TextStream::push(int32_t token) {
  held_ += tokenizer_->token_bytes(token);
  std::string_view rest = held_;
  if (drop_space_ && !rest.empty()) {
    if (rest.front() == ' ') rest.remove_prefix(1);
    drop_space_ = false;
  }
  std::string chunk;
  while (!rest.empty()) {
    const Character next = first_character(rest);
    if (next.form == Character::Form::unfinished) break;
    chunk += next.form == Character::Form::valid ? rest.substr(0, next.size) : kReplacementCharacter;
    rest.remove_prefix(next.size);
  }
  held_.erase(0, held_.size() - rest.size());
  return chunk;
}

std::string TextStream::finish() {
  if (held_.empty()) return "";
  held_.clear();
  return std::string(kReplacementCharacter);
}

std::string decode_text(const Tokenizer& tokenizer, std::span<const int32_t> tokens,
                        TextStream::Start start) {
  TextStream stream(tokenizer, start);
  std::string text;
  for (const int32_t token : tokens) text += stream.push(token);
  return text + stream.finish();
}

}  // namespace stridewise
