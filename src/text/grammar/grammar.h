// Holding a reply to a form, by XGrammar.
#pragma once

#include <functional>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/json.h"
#include "text/chat/reply.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

/// One reply's place in its grammar.
class TokenFilter {
 public:
  virtual ~TokenFilter() = default;
  /// Sets the logits of the tokens that cannot come next to minus infinity. Throws InputError if that keeps
  /// taking long.
  virtual void mask(std::span<float> logits) = 0;
  virtual void accept(int32_t token) = 0;
};

/// XGrammar's EBNF, from `root`. Its rule `jsonN_root` is a JSON value of the Nth schema.
struct GrammarRules {
  std::string ebnf;
  std::vector<std::string> schemas;
};

/// A value of a JSON Schema between two fixed texts.
struct JsonForm {
  std::string before;
  std::string schema;
  std::string after;
  GrammarRules spelling;  ///< empty if the value is written as JSON
};

inline constexpr size_t kLargestSchemas = 64'000;  ///< in bytes, of all forms together
inline constexpr int kLargestRepeat = 1000;        ///< of `minItems`, `maxLength` and their like
inline constexpr int kMostBoundedStrings = 16;

/// Refuses a schema past the limits, or one that could not be enforced. `field` names it in errors.
JsonForm form_of_schema(const Json& schema, std::string_view field);

/// A call of one function, as the family writes it.
JsonForm form_of_call(const ToolFormat& format, const Json& function);

/// Makes a filter at the start of a reply.
using Grammar = std::function<std::unique_ptr<TokenFilter>()>;

/// Compiles the choice among some forms, or throws InputError. Several threads may call it at once.
using GrammarCompiler = std::function<Grammar(std::span<const JsonForm>)>;

/// `markers` are the special tokens that a form may spell. The tokenizer must outlive the compiler.
GrammarCompiler grammar_compiler(const Tokenizer& tokenizer, int vocab,
                                 const std::vector<std::string>& markers);

}  // namespace stridewise
