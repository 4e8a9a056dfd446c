// Expressions, parsed straight into the functions that evaluate them.
#pragma once

#include <map>

#include "text/jinja/lexer.h"
#include "text/jinja/value.h"

namespace stridewise::jinja {

/// The variables of a template, of one call of a macro, or of one round of a loop.
struct Scope : std::enable_shared_from_this<Scope> {
  const Scope* outer = nullptr;
  std::map<std::string, Value> variables;

  Value find(const std::string& name) const;
};

using Expression = std::function<Value(Scope&)>;

/// Several with commas between them are a tuple. Without `with_if`, it ends before an `if`.
Expression parse_expressions(Tokens& tokens, bool with_if = true);

Expression parse_expression(Tokens& tokens);

/// `name(arguments)` after a `|`, applied to `input`.
Expression parse_filter(Tokens& tokens, Expression input);

}  // namespace stridewise::jinja
