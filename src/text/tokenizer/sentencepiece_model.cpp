// SentencePiece models. The library checks them all, and runs those that are not plain BPE.
#include <sentencepiece_processor.h>

#include <protozero/pbf_reader.hpp>
#include <utility>

#include "base/error.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/scored_pieces.h"

namespace stridewise {
namespace {

bool is_small_letter(char byte) { return byte >= 'a' && byte <= 'z'; }

class SentencePieceVocabulary final : public Vocabulary {
 public:
  explicit SentencePieceVocabulary(std::string_view bytes) {
    if (!load(bytes)) {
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
  // The library reports most faults by a status, but its trie throws.
  bool load(std::string_view bytes) {
    try {
      return processor_.LoadFromSerializedProto(bytes).ok();
    } catch (const std::exception&) {
      return false;
    }
  }

  std::vector<int> ids_of(std::string_view text) const {
    std::vector<int> ids;
    const auto status = processor_.Encode(text, &ids);
    if (!status.ok())
      throw InputError("the SentencePiece model could not encode the text: {}", status.ToString());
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

int64_t number_in(protozero::pbf_reader message, uint32_t field, int64_t fallback) {
  return message.next(field, protozero::pbf_wire_type::varint) ? message.get_int64() : fallback;
}

/// The pieces of a BPE model that leaves its text as it is, as Llama's, Mistral's and Gemma's do.
/// Our own BPE needs far less memory than the library, and linear time on a word of any length.
std::optional<ScoredPieces> plain_bpe(std::string_view bytes,
                                      const sentencepiece::SentencePieceProcessor& processor) {
  constexpr auto kMessage = protozero::pbf_wire_type::length_delimited;
  // Field numbers are those of sentencepiece_model.proto.
  const auto part = [&](uint32_t field) {
    protozero::pbf_reader file(bytes.data(), bytes.size());
    return file.next(field, kMessage) ? file.get_message() : protozero::pbf_reader();
  };
  const protozero::pbf_reader trainer = part(2);
  const protozero::pbf_reader normalizer = part(3);
  protozero::pbf_reader rules = normalizer;
  const bool is_bpe = number_in(trainer, 3, 1) == 2;
  const bool space_ends_pieces = number_in(trainer, 24, 0) != 0;
  const bool has_rules = rules.next(2, kMessage) && !rules.get_view().empty();
  const bool drops_spaces = number_in(normalizer, 4, 1) != 0;
  const bool marks_spaces = number_in(normalizer, 5, 1) != 0;
  if (!is_bpe || space_ends_pieces || has_rules || drops_spaces || !marks_spaces) return std::nullopt;

  ScoredPieces model{.adds_leading_space = number_in(normalizer, 3, 1) != 0};
  protozero::pbf_reader file(bytes.data(), bytes.size());
  for (int id = 0; file.next(1, kMessage); ++id) {
    const int64_t type = number_in(file.get_message(), 3, kNormalPiece);
    // The library splits unused pieces again, and looks for a user's pieces after it adds the leading space.
    if (type == kUnusedPiece || (type == kUserPiece && model.adds_leading_space)) return std::nullopt;
    model.pieces.push_back(processor.IdToPiece(id));
    model.scores.push_back(processor.GetScore(id));
    model.types.push_back(type);
  }
  return model;
}

Pipeline plain_bpe_pipeline(const ScoredPieces& model) {
  Pipeline pipeline = scored_pipeline(model);
  for (int32_t id = 0; id < std::ssize(model.types); ++id) {
    if (model.types[id] == kUserPiece)
      pipeline.added_tokens.push_back(
          {.text = model.pieces[id], .id = id, .normalized = true, .special = false});
  }
  return pipeline;
}

}  // namespace

Pipeline read_sentencepiece(std::string_view bytes) {
  auto library = std::make_unique<SentencePieceVocabulary>(bytes);
  const sentencepiece::SentencePieceProcessor& processor = library->processor();
  Pipeline pipeline;
  if (const auto model = plain_bpe(bytes, processor)) {
    pipeline = plain_bpe_pipeline(*model);
  } else {
    pipeline.spelling = sentencepiece_spelling();
    pipeline.adds_leading_space = library->adds_leading_space();
    pipeline.vocabulary = std::move(library);
  }
  if (processor.bos_id() >= 0) pipeline.undecided_bos = processor.bos_id();
  if (processor.eos_id() >= 0) pipeline.end_tokens = {processor.eos_id()};
  return pipeline;
}

}  // namespace stridewise
