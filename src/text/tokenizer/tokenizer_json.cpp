// Hugging Face's tokenizer.json, and the vocab.json and merges.txt that came before it.
#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"
#include "text/tokenizer/named_splitters.h"
#include "text/tokenizer/readers.h"
#include "text/tokenizer/vocabulary_json.h"

namespace stridewise {
namespace {

using Node = nlohmann::json;

[[noreturn]] void refuse_step(std::string_view part, std::string_view name) {
  throw InputError("the {} `{}` is not supported", part, name);
}

/// Null reads as absent.
template <typename T>
T field_or(const Node& node, const char* key, T fallback) {
  const auto found = node.find(key);
  return found == node.end() || found->is_null() ? std::move(fallback) : found->get<T>();
}

std::string text_field(const Node& node, const char* key) { return node.at(key).get<std::string>(); }

std::string replacement_field(const Node& node, const char* key) {
  std::string text = text_field(node, key);
  require_tokenizer_limit(text.size(), kLongestReplacement, "bytes in a replacement");
  return text;
}

/// The steps under `key`, with each Sequence opened; a Sequence lists its steps under `list_key`.
std::vector<Node> steps_of(const Node& root, const char* key, const char* list_key) {
  std::vector<Node> steps;
  std::vector<Node> waiting(1, field_or(root, key, Node()));
  while (!waiting.empty()) {
    Node step = std::move(waiting.back());
    waiting.pop_back();
    if (step.is_null()) continue;
    if (text_field(step, "type") == "Sequence") {
      waiting.insert(waiting.end(), step.at(list_key).rbegin(), step.at(list_key).rend());
    } else {
      steps.push_back(std::move(step));
      require_tokenizer_limit(steps.size(), kMostTokenizerSteps, "steps of one kind");
    }
  }
  return steps;
}

Pattern pattern_of(const Node& step) {
  const Node& pattern = step.at("pattern");
  return pattern.contains("String") ? Pattern::literal(text_field(pattern, "String"))
                                    : Pattern::regex(text_field(pattern, "Regex"));
}

Normalizer normalizer_of(const Node& step) {
  const std::string type = text_field(step, "type");
  if (type == "NFC") return unicode_normalizer(UnicodeForm::nfc);
  if (type == "NFD") return unicode_normalizer(UnicodeForm::nfd);
  if (type == "NFKC") return unicode_normalizer(UnicodeForm::nfkc);
  if (type == "NFKD") return unicode_normalizer(UnicodeForm::nfkd);
  if (type == "Lowercase") return lowercase_normalizer();
  if (type == "Strip") return strip_normalizer(step.at("strip_left"), step.at("strip_right"));
  if (type == "Prepend") return prepend_normalizer(replacement_field(step, "prepend"));
  if (type == "Replace") return replace_normalizer(pattern_of(step), replacement_field(step, "content"));
  refuse_step("normalizer", type);
}

Matches behavior_of(const Node& step) {
  const auto name = field_or<std::string>(step, "behavior", "Isolated");
  if (name == "Removed") return Matches::removed;
  if (name == "Isolated") return Matches::isolated;
  if (name == "MergedWithPrevious") return Matches::merged_with_previous;
  if (name == "MergedWithNext") return Matches::merged_with_next;
  if (name == "Contiguous") return Matches::contiguous;
  refuse_step("split behavior", name);
}

std::string prepend_scheme_of(const Node& metaspace) {
  if (!field_or(metaspace, "add_prefix_space", true)) return "never";
  auto scheme = field_or<std::string>(metaspace, "prepend_scheme", "always");
  if (scheme != "always" && scheme != "first" && scheme != "never") refuse_step("prepend_scheme", scheme);
  return scheme;
}

void add_metaspace(const Node& step, Pipeline& pipeline) {
  std::vector<Splitter>& splitters = pipeline.splitters;
  const std::string mark = text_field(step, "replacement");
  if (mark.empty() || mark.size() > 4)
    throw InputError("the `replacement` of Metaspace is not one character");
  const std::string scheme = prepend_scheme_of(step);
  splitters.push_back(
      rewriting_splitter([mark](std::string_view text) { return replace_every(text, " ", mark); }));
  if (scheme != "never") {
    pipeline.space_splitter = splitters.size();
    splitters.push_back(prefix_splitter(mark, scheme == "first"));
  }
  if (field_or(step, "split", true)) {
    splitters.push_back(pattern_splitter(Pattern::literal(mark), Matches::merged_with_next));
  }
}

void add_pre_tokenizer(const Node& step, Pipeline& pipeline) {
  std::vector<Splitter>& splitters = pipeline.splitters;
  const auto split_at = [&](std::string_view regex, Matches matches, bool invert = false) {
    splitters.push_back(pattern_splitter(Pattern::regex(regex), matches, invert));
  };
  const std::string type = text_field(step, "type");
  if (type == "ByteLevel") {
    if (field_or(step, "add_prefix_space", true)) {
      pipeline.space_splitter = splitters.size();
      splitters.push_back(prefix_splitter(" ", false));
    }
    if (field_or(step, "use_regex", true)) split_at(kGpt2Pattern, Matches::isolated);
    splitters.push_back(rewriting_splitter(to_byte_alphabet));
    pipeline.spelling.byte_alphabet = true;
  } else if (type == "Split") {
    splitters.push_back(
        pattern_splitter(pattern_of(step), behavior_of(step), field_or(step, "invert", false)));
  } else if (type == "Metaspace") {
    add_metaspace(step, pipeline);
  } else if (type == "Digits") {
    split_at(R"(\p{N})",
             field_or(step, "individual_digits", false) ? Matches::isolated : Matches::contiguous);
  } else if (type == "Punctuation") {
    split_at(R"([\p{P}$+<=>^`|~])", behavior_of(step));
  } else if (type == "WhitespaceSplit") {
    split_at(R"(\s+)", Matches::removed);
  } else {
    refuse_step("pre-tokenizer", type);
  }
}

void add_template(const Node& step, Pipeline& pipeline) {
  std::vector<int32_t> before;
  bool past_text = false;
  for (const Node& item : step.at("single")) {
    if (item.contains("Sequence")) {
      if (std::exchange(past_text, true)) throw InputError("its post-processor repeats the text");
      continue;
    }
    for (const Node& id : step.at("special_tokens").at(text_field(item.at("SpecialToken"), "id")).at("ids")) {
      (past_text ? pipeline.after : before).push_back(checked_token_id(id));
      require_tokenizer_limit(before.size() + pipeline.after.size(), kMostTemplateTokens,
                              "tokens in a template");
    }
  }
  pipeline.before.insert(pipeline.before.begin(), before.begin(), before.end());
}

void add_post_processor(const Node& step, Pipeline& pipeline) {
  const std::string type = text_field(step, "type");
  if (type == "TemplateProcessing") {
    add_template(step, pipeline);
  } else if (type != "ByteLevel") {  // which changes offsets, and no ids
    refuse_step("post-processor", type);
  }
}

void add_decoder(const Node& step, Pipeline& pipeline) {
  Spelling& spelling = pipeline.spelling;
  const auto replace = [&](const std::string& from, const std::string& to) {
    if (from.empty()) throw InputError("a decoder replaces a pattern that is not plain text");
    spelling.replacements.emplace_back(from, to);
  };
  const std::string type = text_field(step, "type");
  if (type == "ByteLevel") {
    spelling.byte_alphabet = true;
  } else if (type == "ByteFallback") {
    spelling.byte_pieces = true;
  } else if (type == "Replace") {
    replace(field_or<std::string>(step.at("pattern"), "String", ""), replacement_field(step, "content"));
  } else if (type == "Metaspace") {
    replace(text_field(step, "replacement"), " ");
    pipeline.adds_leading_space = prepend_scheme_of(step) != "never";
  } else if (type == "Strip" && text_field(step, "content") == " " && step.at("start") <= 1 &&
             step.at("stop") == 0) {
    pipeline.adds_leading_space = step.at("start") == 1;
  } else if (type != "Fuse") {
    refuse_step("decoder", type);
  }
}

std::unique_ptr<Vocabulary> vocabulary_of(const Node& model, BpeData data) {
  const auto type = field_or<std::string>(model, "type", model.contains("merges") ? "BPE" : "(no type)");
  if (type != "BPE") refuse_step("tokenizer model", type);
  if (field_or(model, "dropout", 0.0) != 0) refuse_step("BPE option", "dropout");
  for (const char* affix : {"continuing_subword_prefix", "end_of_word_suffix"}) {
    if (!field_or<std::string>(model, affix, "").empty()) refuse_step("BPE option", affix);
  }
  data.whole_words_first = field_or(model, "ignore_merges", false);
  data.byte_fallback = field_or(model, "byte_fallback", false);
  data.fuse_unknown = field_or(model, "fuse_unk", false);
  const auto unknown = std::ranges::find(data.pieces, field_or<std::string>(model, "unk_token", ""));
  if (unknown != data.pieces.end() && !unknown->empty()) data.unknown = unknown - data.pieces.begin();
  return make_bpe(std::move(data));
}

}  // namespace

AddedToken read_added_token(const nlohmann::json& entry, int64_t id) {
  return {.text = text_field(entry, "content"),
          .id = checked_token_id(id),
          .lstrip = field_or(entry, "lstrip", false),
          .rstrip = field_or(entry, "rstrip", false),
          .single_word = field_or(entry, "single_word", false),
          .normalized = field_or(entry, "normalized", !field_or(entry, "special", false)),
          .special = field_or(entry, "special", false)};
}

Pipeline read_tokenizer_json(std::string_view text) {
  BpeData data;
  const Node root = parse_tokenizer_json(text, data);
  if (!root.contains("model")) throw InputError("it has no `model`, so it is not a tokenizer.json");
  Pipeline pipeline;
  pipeline.vocabulary = vocabulary_of(root.at("model"), std::move(data));
  for (const Node& entry : field_or(root, "added_tokens", Node())) {
    AddedToken token = read_added_token(entry, entry.at("id"));
    token.id = pipeline.vocabulary->find(token.text).value_or(token.id);
    pipeline.added_tokens.push_back(std::move(token));
  }
  for (const Node& step : steps_of(root, "normalizer", "normalizers")) {
    if (field_or<std::string>(step, "prepend", "") == kSpaceMark)
      pipeline.space_normalizer = pipeline.normalizers.size();
    pipeline.normalizers.push_back(normalizer_of(step));
  }
  for (const Node& step : steps_of(root, "pre_tokenizer", "pretokenizers")) add_pre_tokenizer(step, pipeline);
  for (const Node& step : steps_of(root, "post_processor", "processors")) add_post_processor(step, pipeline);
  for (const Node& step : steps_of(root, "decoder", "decoders")) add_decoder(step, pipeline);
  return pipeline;
}

Pipeline read_vocab_and_merges(std::string_view vocab, std::string_view merges,
                               std::string_view tokenizer_class) {
  const std::string_view splitter = tokenizer_class.starts_with("Qwen3_5Tokenizer") ? "qwen35"
                                    : tokenizer_class.starts_with("Qwen2Tokenizer") ? "qwen2"
                                    : tokenizer_class.starts_with("GPT2Tokenizer")  ? "gpt-2"
                                                                                    : "";
  if (splitter.empty()) {
    throw InputError("with no tokenizer.json, the tokenizer_class `{}` is not supported", tokenizer_class);
  }
  BpeData data;
  parse_vocab_json(vocab, data);
  each_line(merges, [&](std::string_view line) {
    if (!line.empty() && !line.starts_with("#version")) data.add_merge(parse_merge_rule(line));
  });
  Pipeline pipeline = byte_level_pipeline(splitter, std::move(data));
  if (splitter == "qwen35") pipeline.normalizers.push_back(unicode_normalizer(UnicodeForm::nfc));
  constexpr const char* kEndOfText = "<|endoftext|>";  // these classes' default for every special token
  if (const auto id = pipeline.find(kEndOfText)) pipeline.added_tokens.push_back({kEndOfText, *id});
  return pipeline;
}

}  // namespace stridewise
