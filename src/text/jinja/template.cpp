#include "text/jinja/template.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/expressions.h"
#include "text/jinja/limits.h"
#include "text/jinja/printing.h"

namespace stridewise::jinja {
namespace {

enum class Flow { next, skip_round, leave_loop };
using Statement = std::function<Flow(Scope&, std::string& out)>;
using Names = std::vector<std::string>;

// An error that already names its line.
class PlacedError : public InputError {
  using InputError::InputError;
};

std::shared_ptr<Scope> scope_within(const Scope* outer) {
  auto scope = std::make_shared<Scope>();
  scope->outer = outer;
  return scope;
}

std::string captured(const Statement& body, Scope& scope) {
  std::string text;
  body(scope, text);
  return text;
}

void assign(const Names& names, const Value& value, Scope& scope) {
  const List parts = names.size() == 1 ? List(1, value) : iterated(value);
  if (parts.size() != names.size())
    throw InputError("{} values are unpacked into {} names", parts.size(), names.size());
  for (size_t i = 0; i < names.size(); ++i) scope.variables[names[i]] = parts[i];
}

Value loop_state(const List& items, int64_t i) {
  const int64_t length = std::ssize(items);
  const auto cycle = [i](const Call& call) {
    return call.get(i % std::max<int64_t>(std::ssize(call.positional), 1));
  };
  return {Pairs{{"index0", i},
                {"first", i == 0},
                {"last", i == length - 1},
                {"index", i + 1},
                {"length", length},
                {"revindex", length - i},
                {"revindex0", length - i - 1},
                {"previtem", i > 0 ? items[i - 1] : Value()},
                {"nextitem", i + 1 < length ? items[i + 1] : Value()},
                {"cycle", Value::function_of(cycle)}},
          Kind::name_space};
}

struct Loop {
  Names names;
  Expression items;
  Expression condition;
  Statement body;
  Statement otherwise;

  Flow operator()(Scope& scope, std::string& out) const {
    const auto round_for = [&](const Value& item) {
      const auto round = scope_within(&scope);
      assign(names, item, *round);
      return round;
    };
    List kept = iterated(items(scope));
    if (condition)
      std::erase_if(kept, [&](const Value& item) { return !condition(*round_for(item)).is_true(); });
    for (int64_t i = 0; i < std::ssize(kept); ++i) {
      const auto round = round_for(kept[i]);
      round->variables["loop"] = loop_state(kept, i);
      if (body(*round, out) == Flow::leave_loop) break;
    }
    return kept.empty() && otherwise ? otherwise(scope, out) : Flow::next;
  }
};

struct Macro {
  std::string name;
  std::vector<std::pair<std::string, Expression>> parameters;  // each with its default, if it has one
  Statement body;

  Value run(const std::shared_ptr<Scope>& home, const Call& call) const {
    if (!home) throw InputError("the macro {} is called outside the block that defines it", name);
    if (call.positional.size() > parameters.size())
      throw InputError("the macro {} gets too many arguments", name);
    const auto scope = scope_within(home.get());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const auto& [parameter, otherwise] = parameters[i];
      const bool is_given =
          i < call.positional.size() ||
          std::ranges::count(call.named, parameter, &std::pair<std::string, Value>::first) > 0;
      spend_steps(1 + std::ssize(call.named));
      scope->variables[parameter] = is_given    ? call.get(i, parameter)
                                    : otherwise ? otherwise(*scope)
                                                : Value::missing(parameter);
    }
    return captured(body, *scope);
  }
};

class StatementParser {
 public:
  explicit StatementParser(std::string_view source) : tokens_(source) {}

  // Up to a tag that starts with one of these words, of which it takes the `{%`. With none, up to the end.
  Statement parse_body(std::initializer_list<std::string_view> endings) {
    const Tokens::Nesting nesting(tokens_);
    for (int i = 0; i < 3; ++i) nesting.deepen();
    const auto statements = std::make_shared<std::vector<std::pair<int, Statement>>>();
    while (tokens_.peek().kind != TokenKind::end || endings.size() > 0) {
      const auto ends = [&](std::string_view word) { return tokens_.at(word, 1); };
      if (tokens_.at("{%") && std::ranges::any_of(endings, ends) && tokens_.accept("{%")) break;
      if (tokens_.peek().kind == TokenKind::end) tokens_.fail(*std::rbegin(endings));
      const int line = tokens_.peek().line;
      statements->emplace_back(line, parse_statement());
    }
    return [statements](Scope& scope, std::string& out) {
      const NestedStep step;
      for (const auto& [line, statement] : *statements) {
        try {
          spend_steps(1);
          if (const Flow flow = statement(scope, out); flow != Flow::next) return flow;
          require_size(out.size());
        } catch (const PlacedError&) {
          throw;
        } catch (const InputError& error) {
          throw PlacedError("line {}: {}", line, error.what());
        }
      }
      return Flow::next;
    };
  }

 private:
  // From the end of the opening tag to the end of the closing one.
  Statement parse_block(std::string_view ending) {
    tokens_.expect_tag_end();
    Statement body = parse_body({ending});
    close(ending);
    return body;
  }

  void close(std::string_view ending) {
    tokens_.expect(ending);
    tokens_.expect_tag_end();
  }

  static Statement printing(const Expression& value) {
    return [value](Scope& scope, std::string& out) {
      out += printed(value(scope));
      return Flow::next;
    };
  }

  Statement parse_statement() {
    if (tokens_.peek().kind == TokenKind::data)
      return printing([text = Value(tokens_.take().text)](Scope&) { return text; });
    if (tokens_.accept("{{")) {
      const Expression value = parse_expressions(tokens_);
      tokens_.expect_tag_end();
      return printing(value);
    }
    tokens_.expect("{%");
    if (tokens_.accept("if")) return parse_if();
    if (tokens_.accept("for")) return parse_for();
    if (tokens_.accept("set")) return parse_set();
    if (tokens_.accept("macro")) return parse_macro();
    if (tokens_.accept("filter")) return printing(parse_filtered_block("endfilter", true));
    if (tokens_.accept("generation")) return printing(parse_filtered_block("endgeneration", false));
    if (!tokens_.at("break") && !tokens_.at("continue"))
      tokens_.fail("if, for, set, macro, filter, break, continue or generation");
    const Flow flow = tokens_.take().text == "break" ? Flow::leave_loop : Flow::skip_round;
    tokens_.expect_tag_end();
    return [flow](Scope&, std::string&) { return flow; };
  }

  Statement parse_if() {
    std::vector<std::pair<Expression, Statement>> branches;
    do {
      const Expression condition = parse_expressions(tokens_);
      tokens_.expect_tag_end();
      branches.emplace_back(condition, parse_body({"elif", "else", "endif"}));
    } while (tokens_.accept("elif"));
    if (tokens_.accept("else")) {
      branches.emplace_back([](Scope&) { return true; }, parse_block("endif"));
    } else {
      close("endif");
    }
    return [branches](Scope& scope, std::string& out) {
      for (const auto& [condition, body] : branches) {
        if (condition(scope).is_true()) return body(scope, out);
      }
      return Flow::next;
    };
  }

  Names parse_names() {
    const bool has_bracket = tokens_.accept("(");
    Names names = {tokens_.expect_name()};
    while (tokens_.accept(",")) names.push_back(tokens_.expect_name());
    if (has_bracket) tokens_.expect(")");
    return names;
  }

  Statement parse_for() {
    Loop loop{parse_names()};
    tokens_.expect("in");
    loop.items = parse_expressions(tokens_, false);
    if (tokens_.accept("if")) loop.condition = parse_expression(tokens_);
    tokens_.expect_tag_end();
    loop.body = parse_body({"else", "endfor"});
    if (tokens_.accept("else")) {
      loop.otherwise = parse_block("endfor");
    } else {
      close("endfor");
    }
    return loop;
  }

  // The filters stand before the body that they apply to.
  Expression parse_filtered_block(std::string_view ending, bool starts_with_filter) {
    const auto body = std::make_shared<Statement>();
    Expression value = [body](Scope& scope) { return captured(*body, *scope_within(&scope)); };
    const Tokens::Nesting nesting(tokens_);
    for (; std::exchange(starts_with_filter, false) || tokens_.accept("|"); nesting.deepen())
      value = parse_filter(tokens_, value);
    *body = parse_block(ending);
    return value;
  }

  Statement parse_set() {
    const Names names = parse_names();
    const std::string attribute = tokens_.accept(".") ? tokens_.expect_name() : "";
    const bool is_block = !tokens_.accept("=");
    const Expression value = is_block ? parse_filtered_block("endset", false) : parse_expressions(tokens_);
    if (!is_block) tokens_.expect_tag_end();
    return [=](Scope& scope, std::string&) {
      if (attribute.empty()) assign(names, value(scope), scope);
      if (!attribute.empty()) scope.find(names.front()).set_attribute(attribute, value(scope));
      return Flow::next;
    };
  }

  Statement parse_macro() {
    const auto macro = std::make_shared<Macro>(Macro{tokens_.expect_name()});
    tokens_.expect("(");
    while (!tokens_.at(")")) {
      const std::string name = tokens_.expect_name();
      macro->parameters.emplace_back(name, tokens_.accept("=") ? parse_expression(tokens_) : nullptr);
      if (!tokens_.accept(",")) break;
    }
    tokens_.expect(")");
    macro->body = parse_block("endmacro");
    return [macro](Scope& scope, std::string&) {
      scope.variables[macro->name] = Value::function_of(
          [macro, home = scope.weak_from_this()](const Call& call) { return macro->run(home.lock(), call); });
      return Flow::next;
    };
  }

  Tokens tokens_;
};

}  // namespace

Template parse_template(std::string_view source) {
  reset_work();
  return [body = StatementParser(source).parse_body({})](const Json& variables) {
    reset_work();
    const auto scope = scope_within(nullptr);
    for (const auto& item : variables.items()) scope->variables[item.key()] = Value::from_json(item.value());
    return captured(body, *scope);
  };
}

}  // namespace stridewise::jinja
