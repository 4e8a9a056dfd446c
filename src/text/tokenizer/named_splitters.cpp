#include "text/tokenizer/named_splitters.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

// DeepSeek LLM's words are runs of letters that have a case, but for these.
constexpr std::string_view kLettersThatDeepSeekLeavesOut =
    R"(\x{560}-\x{588}\x{10C7}-\x{10FF}\x{1C80}-\x{1C88}\x{2D00}-\x{2D2D}\x{A790}-\x{AB68})"
    R"(\x{10570}-\x{105BC}\x{16E40}-\x{1DF1E})";

struct NamedSplitter {
  std::vector<std::string> names;
  std::vector<std::string> patterns;  ///< each cuts the words of the one before
  bool whole_words_first = false;
  bool nfc = false;
};

// Each entry follows the tokenizer.json of the models that llama.cpp's converter gives that name.
std::vector<NamedSplitter> named_splitters() {
  const std::string gpt2(kGpt2Pattern);
  const std::string gpt2_without_last = gpt2.substr(0, gpt2.rfind('|'));
  const std::string endings = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
  const std::string lead = R"([^\r\n\p{L}\p{N}]?)";
  const std::string upper = R"([\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}])";
  const std::string lower = R"([\p{Ll}\p{Lm}\p{Lo}\p{M}])";
  const std::string spaces = R"(\s*[\r\n]+|\s+(?!\S)|\s+)";
  const auto words_and = [&](std::string_view digits) {
    return fmt::format(R"({}|{}\p{{L}}+|{}| ?[^\s\p{{L}}\p{{N}}]+[\r\n]*|{})", endings, lead, digits, spaces);
  };
  const auto cased_words_and = [&](std::string_view ending, std::string_view digits) {
    return fmt::format(R"({0}{1}*{2}+{3}|{0}{1}+{2}*{3}|{4}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*|{5})", lead, upper,
                       lower, ending, digits, spaces);
  };
  const std::string digit = R"(\p{N})";
  const std::string three_digits = R"(\p{N}{1,3})";
  return {
      {{"gpt-2", "phi-2"}, {gpt2}},
      {.names = {"mpt", "olmo"}, .patterns = {gpt2}, .nfc = true},
      {{"smollm", "starcoder", "refact"}, {digit, gpt2}},
      {.names = {"command-r"}, .patterns = {digit, gpt2}, .nfc = true},
      {.names = {"llama-bpe", "llama3", "llama-v3", "falcon3", "lfm2", "glm4"},
       .patterns = {words_and(three_digits)},
       .whole_words_first = true},
      {{"smaug-bpe", "dbrx", "chatglm-bpe"}, {words_and(three_digits)}},
      {.names = {"qwen2", "deepseek-r1-qwen"}, .patterns = {words_and(digit)}, .nfc = true},
      // Its tokenizer.json also asks for NFC, but llama.cpp's tests pin the ids of text that is not in it.
      {{"qwen35"},
       {fmt::format(R"({}|{}[\p{{L}}\p{{M}}]+|{}| ?[^\s\p{{L}}\p{{M}}\p{{N}}]+[\r\n]*|{})", endings, lead,
                    digit, spaces)}},
      {{"stablelm2"}, {words_and(digit)}},
      {.names = {"tekken", "pixtral"}, .patterns = {cased_words_and("", digit)}, .whole_words_first = true},
      {.names = {"gpt-4o", "llama4"},
       .patterns = {cased_words_and(endings + "?", three_digits)},
       .whole_words_first = true},
      {{"falcon"}, {R"([\p{P}$+<=>^~|`]+)", gpt2, "[0-9]{3}"}},
      // What llama.cpp does for a file that names none.
      {{"default"}, {R"([\p{P}$+<=>^~|]+)", gpt2_without_last, R"(\p{N}+)", "[0-9]{3}"}},
      {{"deepseek-llm"},
       {R"([\r\n])",
        fmt::format(R"(\s?(?:(?![{}])[\p{{Lu}}\p{{Ll}}\p{{Lt}}])+)", kLettersThatDeepSeekLeavesOut),
        R"(\s?[!-/:-~\x{FF01}-\x{FF0F}\x{FF1A}-\x{FF5E}\x{2018}-\x{201F}\x{3000}-\x{3002}]+)", R"(\s+$)",
        R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", digit}},
      {{"deepseek-v3"},
       {three_digits, R"([\x{4E00}-\x{9FA5}\x{3040}-\x{30FF}]+)",
        R"([!-/:-@\[-`{-~][A-Za-z]+|[^\r\n\p{L}\p{P}\p{S}]?[\p{L}\p{M}]+| ?[\p{P}\p{S}]+[\r\n]*|)" + spaces}},
      {{"deepseek-coder"},
       {R"([\r\n])", R"(\s?\p{L}+)", R"(\s?\p{P}+)", R"([\x{800}-\x{9FA5}\x{AC00}-\x{D7FF}]+)", digit}},
  };
}

NamedSplitter splitter_named(std::string_view name) {
  std::vector<std::string> known;
  for (NamedSplitter& entry : named_splitters()) {
    if (std::ranges::find(entry.names, name) != entry.names.end()) return std::move(entry);
    known.insert(known.end(), entry.names.begin(), entry.names.end());
  }
  throw InputError("the pre-tokenizer `{}` is not supported (known: {})", name, join(known, ", "));
}

}  // namespace

Pipeline byte_level_pipeline(std::string_view name, BpeData vocabulary) {
  const NamedSplitter named = splitter_named(name);
  Pipeline pipeline;
  if (named.nfc) pipeline.normalizers.push_back(unicode_normalizer(UnicodeForm::nfc));
  for (const std::string& pattern : named.patterns) {
    pipeline.splitters.push_back(pattern_splitter(Pattern::regex(pattern)));
  }
  pipeline.splitters.push_back(rewriting_splitter(to_byte_alphabet));
  pipeline.spelling.byte_alphabet = true;
  vocabulary.whole_words_first = named.whole_words_first;
  pipeline.vocabulary = make_bpe(std::move(vocabulary));
  return pipeline;
}

}  // namespace stridewise
