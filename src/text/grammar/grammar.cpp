#include "text/grammar/grammar.h"

#include "base/error.h"
#include "has_xgrammar.h"

#if STRIDEWISE_HAS_XGRAMMAR
#include <xgrammar/xgrammar.h>

#include <algorithm>
#include <cctype>
#include <cmath>
#include <ctime>
#include <mutex>
#include <nlohmann/json.hpp>
#include <optional>

#include "base/text.h"

namespace stridewise {
namespace {

double thread_seconds() {
  timespec time{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
  return static_cast<double>(time.tv_sec) + 1e-9 * static_cast<double>(time.tv_nsec);
}

class MatcherFilter final : public TokenFilter {
 public:
  MatcherFilter(const xgrammar::CompiledGrammar& grammar, int vocab)
      : matcher_(grammar), bits_(xgrammar::GetBitmaskSize(vocab)) {}

  void mask(std::span<float> logits) override {
    int64_t size = std::ssize(bits_);
    DLTensor tensor = {.data = bits_.data(),
                       .device = {kDLCPU, 0},
                       .ndim = 1,
                       .dtype = xgrammar::GetBitmaskDLType(),
                       .shape = &size};
    // All other requests wait for this.
    const double began = thread_seconds();
    matcher_.FillNextTokenBitmask(&tensor);
    seconds_left_ =
        std::min(seconds_left_ + kSecondsPerToken, kMostSecondsSaved) - (thread_seconds() - began);
    if (seconds_left_ < 0) throw InputError("the schema takes too long to follow; simplify its patterns");
    for (size_t token = 0; token < logits.size(); ++token) {
      if ((bits_[token / 32] >> token % 32 & 1) == 0) logits[token] = -INFINITY;
    }
  }

  void accept(int32_t token) override {
    if (!matcher_.AcceptToken(token)) throw RunError("the grammar refuses a token that it had allowed");
  }

 private:
  static constexpr double kSecondsPerToken = 0.02;
  static constexpr double kMostSecondsSaved = 1;

  double seconds_left_ = kMostSecondsSaved;
  xgrammar::GrammarMatcher matcher_;
  std::vector<uint32_t> bits_;
};

// XGrammar never allows a token whose text is empty.
xgrammar::TokenizerInfo vocabulary_of(const Tokenizer& tokenizer, int vocab,
                                      const std::vector<std::string>& markers) {
  std::vector<std::string> texts(vocab);
  std::vector<int32_t> ends;
  for (int32_t token = 0; token < vocab; ++token) {
    if (tokenizer.is_end(token)) ends.push_back(token);
    std::string text = tokenizer.token_bytes(token);
    if (!tokenizer.is_special(token) || std::ranges::count(markers, text) > 0) texts[token] = std::move(text);
  }
  if (ends.empty()) throw InputError("the model has no end token, so a reply cannot be held to a form");
  return {texts, xgrammar::VocabType::RAW, vocab, ends};
}

xgrammar::Grammar grammar_of_schema(const std::string& schema) {
  constexpr int kLongestSpace = 20;  // or a model that is at a loss writes nothing else
  return xgrammar::Grammar::FromJSONSchema(schema, true, std::nullopt, std::nullopt, true, kLongestSpace);
}

// XGrammar joins grammars only in a row or as a choice. To use one inside a rule, its text is taken over,
// with a prefix on each name.
std::string with_prefixed_names(std::string_view ebnf, std::string_view prefix) {
  std::string result;
  char closing = 0;  // of the string or the class of characters that is open
  bool in_word = false;
  for (size_t at = 0; at < ebnf.size(); ++at) {
    const char byte = ebnf[at];
    const bool is_letter =
        closing == 0 && (std::isalpha(static_cast<unsigned char>(byte)) != 0 || byte == '_');
    if (is_letter && !in_word) result += prefix;
    in_word = is_letter || (in_word && ((byte >= '0' && byte <= '9') || byte == '-' || byte == '.'));
    result += byte;
    if (closing == 0) {
      closing = byte == '"' ? '"' : byte == '[' ? ']' : '\0';
    } else if (byte == '\\') {
      result += ebnf.substr(++at, 1);
    } else if (byte == closing) {
      closing = 0;
    }
  }
  return result;
}

xgrammar::Grammar grammar_of_value(const JsonForm& form) {
  if (form.spelling.ebnf.empty()) return grammar_of_schema(form.schema);
  std::string ebnf = form.spelling.ebnf;
  for (size_t i = 0; i < form.spelling.schemas.size(); ++i)
    ebnf += with_prefixed_names(grammar_of_schema(form.spelling.schemas[i]).ToString(),
                                fmt::format("json{}_", i));
  return xgrammar::Grammar::FromEBNF(ebnf);
}

xgrammar::Grammar grammar_of(std::span<const JsonForm> forms) {
  const auto literal = [](const std::string& text) {
    return xgrammar::Grammar::FromEBNF("root ::= " + dump_json(text));
  };
  std::vector<xgrammar::Grammar> choices;
  for (const JsonForm& form : forms) {
    const auto value = grammar_of_value(form);
    choices.push_back(form.before.empty()
                          ? value
                          : xgrammar::Grammar::Concat({literal(form.before), value, literal(form.after)}));
  }
  return choices.size() == 1 ? choices.front() : xgrammar::Grammar::Union(choices);
}

}  // namespace

GrammarCompiler grammar_compiler(const Tokenizer& tokenizer, int vocab,
                                 const std::vector<std::string>& markers) {
  struct Shared {
    std::mutex mutex;
    std::optional<xgrammar::GrammarCompiler>
        compiler;  // made at the first need, since it sorts the vocabulary
  };
  return [&tokenizer, vocab, markers,
          shared = std::make_shared<Shared>()](std::span<const JsonForm> forms) -> Grammar {
    constexpr int64_t kCacheBytes = 64'000'000;
    size_t bytes = 0;
    for (const JsonForm& form : forms) bytes += form.before.size() + form.schema.size();
    if (bytes > kLargestSchemas)
      throw InputError("the schemas take more than {}, the limit", bytes_text(kLargestSchemas));
    std::unique_lock lock(shared->mutex);
    if (!shared->compiler)
      shared->compiler.emplace(vocabulary_of(tokenizer, vocab, markers), 1, true, kCacheBytes);
    lock.unlock();
    try {
      return [compiled = shared->compiler->CompileGrammar(grammar_of(forms)), vocab] {
        return std::make_unique<MatcherFilter>(compiled, vocab);
      };
    } catch (const std::exception& error) {
      std::string_view cause = error.what();  // after the time and XGrammar's own file and line
      if (const size_t place = cause.find(".cc:"); place != std::string::npos)
        cause.remove_prefix(std::min(cause.find(' ', place), cause.size()));
      throw InputError("the schema cannot be enforced: {:.300}", trim(cause));
    }
  };
}

}  // namespace stridewise

#else

namespace stridewise {

GrammarCompiler grammar_compiler(const Tokenizer& /*tokenizer*/, int /*vocab*/,
                                 const std::vector<std::string>& /*markers*/) {
  return [](std::span<const JsonForm>) -> Grammar {
    throw InputError(
        "this build has no XGrammar, so it cannot hold a reply to a form; run scripts/build with a network");
  };
}

}  // namespace stridewise

#endif
