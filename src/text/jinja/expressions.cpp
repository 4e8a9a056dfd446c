#include "text/jinja/expressions.h"

#include <algorithm>
#include <array>

#include "base/text.h"
#include "text/jinja/builtins.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"

namespace stridewise::jinja {
namespace {

// Functions hold their parts by pointer, so that building a chain copies nothing.
Expression counted(Expression inner) {
  return [held = std::make_shared<Expression>(std::move(inner))](Scope& scope) {
    const NestedStep step;
    return (*held)(scope);
  };
}

Expression constant(const Value& value) {
  return [value](Scope&) { return value; };
}

Expression negation(const Expression& inner) {
  return counted([inner](Scope& scope) { return !inner(scope).is_true(); });
}

// Each with its name; an empty one if it is positional.
using Arguments = std::vector<std::pair<std::string, Expression>>;

Call evaluated(const Arguments& arguments, Scope& scope) {
  Call call;
  for (const auto& [name, argument] : arguments) {
    spend_steps(1);
    (name.empty() ? call.positional.emplace_back() : call.named.emplace_back(name, nullptr).second) =
        argument(scope);
  }
  return call;
}

// Reads items with commas between them, up to and with the closing bracket. Returns whether it met a comma.
template <typename ReadItem>
bool parse_items(Tokens& tokens, std::string_view closing, const ReadItem& read_item) {
  bool has_comma = false;
  while (!tokens.at(closing)) {
    read_item();
    if (!tokens.accept(",")) break;
    has_comma = true;
  }
  tokens.expect(closing);
  return has_comma;
}

void parse_arguments(Tokens& tokens, Arguments& arguments) {
  parse_items(tokens, ")", [&] {
    const std::string name = tokens.at("=", 1) ? tokens.expect_name() : "";
    if (!name.empty()) tokens.take();
    arguments.emplace_back(name, parse_expression(tokens));
  });
}

Expression list_of(const Arguments& items, Kind kind) {
  return counted([=](Scope& scope) { return Value(evaluated(items, scope).positional, kind); });
}

Expression parse_dict(Tokens& tokens) {
  Arguments parts;
  parse_items(tokens, "}", [&] {
    parts.emplace_back("", parse_expression(tokens));
    tokens.expect(":");
    parts.emplace_back("", parse_expression(tokens));
  });
  return counted([parts](Scope& scope) {
    const List values = evaluated(parts, scope).positional;
    Pairs pairs;
    for (size_t i = 0; i < values.size(); i += 2) put(pairs, values[i], values[i + 1]);
    return pairs;
  });
}

Expression parse_primary(Tokens& tokens) {
  if (tokens.peek().kind == TokenKind::string) {
    std::string text;
    while (tokens.peek().kind == TokenKind::string) text += tokens.take().text;
    return constant(text);
  }
  if (tokens.peek().kind == TokenKind::number) {
    const std::string& digits = tokens.take().text;
    const std::optional<int64_t> whole = parse_number<int64_t>(digits);
    return constant(whole ? Value(*whole) : Value(parse_number<double>(digits).value_or(0)));
  }
  if (tokens.accept("{")) return parse_dict(tokens);
  if (tokens.at("(") || tokens.at("[")) {
    const bool is_list = tokens.take().text == "[";
    Arguments items;
    const bool has_comma =
        parse_items(tokens, is_list ? "]" : ")", [&] { items.emplace_back("", parse_expression(tokens)); });
    return !is_list && !has_comma && !items.empty() ? items.front().second
                                                    : list_of(items, is_list ? Kind::list : Kind::tuple);
  }
  if (!tokens.at_name()) tokens.fail("a value");
  const std::string name = tokens.take().text;
  if (name == "true" || name == "True") return constant(true);
  if (name == "false" || name == "False") return constant(false);
  if (name == "none" || name == "None") return constant(nullptr);
  return counted([name](Scope& scope) { return scope.find(name); });
}

Expression parse_subscript(Tokens& tokens, const Expression& value) {
  Arguments parts = {{"", value}};
  do {
    parts.emplace_back("", tokens.at(":") || tokens.at("]") ? constant(nullptr) : parse_expression(tokens));
  } while (parts.size() < 4 && tokens.accept(":"));
  tokens.expect("]");
  return counted([parts](Scope& scope) {
    const Call call = evaluated(parts, scope);
    return parts.size() == 2 ? item_of(call.get(0), call.get(1))
                             : slice_of(call.get(0), call.get(1), call.get(2), call.get(3));
  });
}

Expression parse_postfix(Tokens& tokens, Expression value) {
  const Tokens::Nesting nesting(tokens);
  for (;; nesting.deepen()) {
    if (tokens.accept(".")) {
      const std::optional<int64_t> index = parse_number<int64_t>(tokens.peek().text);
      const Value key = index ? Value(*index) : Value(tokens.expect_name());
      if (index) tokens.take();
      value = counted(
          [value, key](Scope& scope) { return (key.is_text() ? attribute_of : item_of)(value(scope), key); });
    } else if (tokens.accept("[")) {
      value = parse_subscript(tokens, value);
    } else if (tokens.accept("(")) {
      Arguments arguments;
      parse_arguments(tokens, arguments);
      value = counted(
          [value, arguments](Scope& scope) { return value(scope).call(evaluated(arguments, scope)); });
    } else {
      return value;
    }
  }
}

Expression parse_test(Tokens& tokens, const Expression& value) {
  const bool is_negated = tokens.accept("not");
  const std::string name = tokens.expect_name();
  Arguments arguments = {{"", value}};
  const TokenKind next = tokens.peek().kind;
  const bool goes_on = tokens.at("else") || tokens.at("or") || tokens.at("and") || tokens.at("if");
  if (tokens.accept("(")) {
    parse_arguments(tokens, arguments);
  } else if ((tokens.at_name() && !goes_on) || next == TokenKind::string || next == TokenKind::number ||
             tokens.at("[") || tokens.at("{")) {
    arguments.emplace_back("", parse_postfix(tokens, parse_primary(tokens)));
  }
  return counted([=](Scope& scope) { return apply_test(name, evaluated(arguments, scope)) != is_negated; });
}

Expression parse_unary(Tokens& tokens, bool with_filters) {
  const Tokens::Nesting nesting(tokens);
  Expression value;
  if (tokens.at("-") || tokens.at("+")) {
    nesting.deepen();
    const std::string sign = tokens.take().text;
    value = counted(
        [sign, inner = parse_unary(tokens, false)](Scope& scope) { return operate(sign, 0, inner(scope)); });
  } else {
    value = parse_postfix(tokens, parse_primary(tokens));
  }
  for (; with_filters && (tokens.at("|") || tokens.at("is")); nesting.deepen())
    value = tokens.take().text == "|" ? parse_filter(tokens, value) : parse_test(tokens, value);
  return value;
}

// From the loosest binding to the tightest.
Expression parse_arithmetic(Tokens& tokens, size_t level) {
  static const std::vector<std::vector<std::string_view>> levels = {
      {"+", "-"}, {"~"}, {"*", "/", "//", "%"}, {"**"}};
  if (level == levels.size()) return parse_unary(tokens, true);
  const Tokens::Nesting nesting(tokens);
  Expression left = parse_arithmetic(tokens, level + 1);
  for (; std::ranges::any_of(levels[level], [&](std::string_view sign) { return tokens.at(sign); });
       nesting.deepen()) {
    const std::string sign = tokens.take().text;
    left = counted([sign, left, right = parse_arithmetic(tokens, level + 1)](Scope& scope) {
      const Value first = left(scope);
      return operate(sign, first, right(scope));
    });
  }
  return left;
}

Expression parse_comparison(Tokens& tokens) {
  constexpr std::array<std::string_view, 7> kSigns = {"==", "!=", "<", "<=", ">", ">=", "in"};
  const Expression first = parse_arithmetic(tokens, 0);
  Arguments links;  // each after its sign
  while ((tokens.at("not") && tokens.at("in", 1)) ||
         std::ranges::any_of(kSigns, [&](std::string_view sign) { return tokens.at(sign); })) {
    std::string sign = tokens.accept("not") ? "not " : "";
    sign += tokens.take().text;
    links.emplace_back(sign, parse_arithmetic(tokens, 0));
  }
  if (links.empty()) return counted(first);
  return counted([first, links](Scope& scope) {
    Value left = first(scope);
    return std::ranges::all_of(links, [&](const auto& link) {
      spend_steps(1);
      const Value right = link.second(scope);
      return operate(link.first, std::exchange(left, right), right).is_true();
    });
  });
}

Expression parse_not(Tokens& tokens) {
  if (!tokens.accept("not")) return parse_comparison(tokens);
  const Tokens::Nesting nesting(tokens);
  nesting.deepen();
  return negation(parse_not(tokens));
}

Expression parse_logic(Tokens& tokens, bool is_or) {
  const auto operand = [&] { return is_or ? parse_logic(tokens, false) : parse_not(tokens); };
  const Tokens::Nesting nesting(tokens);
  Expression left = operand();
  for (; tokens.accept(is_or ? "or" : "and"); nesting.deepen()) {
    left = counted([is_or, left, right = operand()](Scope& scope) {
      const Value first = left(scope);
      return first.is_true() == is_or ? first : right(scope);
    });
  }
  return left;
}

}  // namespace

Value Scope::find(const std::string& name) const {
  for (const Scope* scope = this; scope != nullptr; scope = scope->outer) {
    if (const auto found = scope->variables.find(name); found != scope->variables.end()) return found->second;
  }
  return global_function(name);
}

Expression parse_expression(Tokens& tokens) {
  const Tokens::Nesting nesting(tokens);
  for (int i = 0; i < 6; ++i) nesting.deepen();  // a bracket takes far more of the stack than a link does
  Expression value = parse_logic(tokens, true);
  for (; tokens.accept("if"); nesting.deepen()) {
    const Expression condition = parse_logic(tokens, true);
    const Expression otherwise = tokens.accept("else") ? parse_expression(tokens) : constant({});
    value = counted([=](Scope& scope) { return (condition(scope).is_true() ? value : otherwise)(scope); });
  }
  return value;
}

Expression parse_expressions(Tokens& tokens, bool with_if) {
  Arguments items;
  do {
    items.emplace_back("", with_if ? parse_expression(tokens) : parse_logic(tokens, true));
    if (items.size() == 1 && !tokens.at(",")) return items.front().second;
  } while (tokens.accept(",") && !tokens.at_tag_end());
  return list_of(items, Kind::tuple);
}

Expression parse_filter(Tokens& tokens, Expression input) {
  const std::string name = tokens.expect_name();
  Arguments arguments;
  arguments.emplace_back("", std::move(input));
  if (tokens.accept("(")) parse_arguments(tokens, arguments);
  return counted([name, arguments](Scope& scope) { return apply_filter(name, evaluated(arguments, scope)); });
}

}  // namespace stridewise::jinja
