// SentencePiece models, which the SentencePiece library reads and runs.
#include <sentencepiece_processor.h>

#include <utility>

#include "base/error.h"
#include "tokenizer/readers.h"

namespace stridewise {
namespace {

bool is_small_letter(char byte) { return byte >= 'a' && byte <= 'z'; }

class SentencePieceVocabulary final : public Vocabulary {
 public:
  explicit SentencePieceVocabulary(std::string_view bytes) {
    if (!processor_.LoadFromSerializedProto(bytes).ok()) {
      throw InputError("it is not a whole SentencePiece model, and may be cut short");
    }
    const std::vector<int> ids = ids_of("a");
    adds_leading_space_ = !ids.empty() && piece(ids[0]).starts_with(kSpaceMark);
    can_cut_ = cutting_keeps_ids();
  }

  const sentencepiece::SentencePieceProcessor& processor() const { return processor_; }
  bool adds_leading_space() const { return adds_leading_space_; }

  // The library keeps hundreds of bytes and a heap entry for each character, so it gets a long text in parts.
  void encode(std::string_view text, Encoding& encoding) const override {
    while (!text.empty()) {
      const size_t cut = can_cut_ ? next_cut(text) : text.size();
      for (const int id : ids_of(text.substr(0, cut))) encoding.ids.push_back(id);
      text = after_cut(text, cut);
    }
  }

  std::optional<int32_t> find(std::string_view text) const override {
    const int id = processor_.PieceToId(text);
    return piece(id) == text ? std::optional(id) : std::nullopt;
  }

  std::string_view piece(int32_t id) const override {
    return id >= 0 && id < processor_.GetPieceSize() ? processor_.IdToPiece(id) : std::string_view();
  }

 private:
  std::vector<int> ids_of(std::string_view text) const {
    std::vector<int> ids;
    const auto status = processor_.Encode(text, &ids);
    if (!status.ok()) throw RunError("SentencePiece could not encode the text: {}", status.ToString());
    return ids;
  }

  /// A space between two small letters, past the first few thousand bytes; else the end.
  static size_t next_cut(std::string_view text) {
    constexpr size_t kShortestPart = 2048;
    for (size_t at = kShortestPart; at + 1 < text.size(); ++at) {
      if (text[at] == ' ' && is_small_letter(text[at - 1]) && is_small_letter(text[at + 1])) return at;
    }
    return text.size();
  }

  std::string_view after_cut(std::string_view text, size_t cut) const {
    return text.substr(cut < text.size() && adds_leading_space_ ? cut + 1 : cut);
  }

  bool cutting_keeps_ids() const {
    for (int id = 0; id < processor_.GetPieceSize(); ++id) {
      const std::string_view text = piece(id);
      for (size_t at = 1; at < text.size(); ++at) {
        if (is_small_letter(text[at - 1]) && text.substr(at).starts_with(kSpaceMark)) return false;
      }
    }
    std::vector<int> in_parts = ids_of("a");
    for (const int id : ids_of(after_cut("a b", 1))) in_parts.push_back(id);
    return in_parts == ids_of("a b");
  }

  sentencepiece::SentencePieceProcessor processor_;
  bool adds_leading_space_ = false;
  bool can_cut_ = false;
};

}  // namespace

Pipeline read_sentencepiece(std::string_view bytes) {
  auto vocabulary = std::make_unique<SentencePieceVocabulary>(bytes);
  const sentencepiece::SentencePieceProcessor& processor = vocabulary->processor();
  Pipeline pipeline;
  pipeline.spelling = sentencepiece_spelling();
  pipeline.adds_leading_space = vocabulary->adds_leading_space();
  if (processor.bos_id() >= 0) pipeline.undecided_bos = processor.bos_id();
  if (processor.eos_id() >= 0) pipeline.end_tokens = {processor.eos_id()};
  pipeline.vocabulary = std::move(vocabulary);
  return pipeline;
}

}  // namespace stridewise
