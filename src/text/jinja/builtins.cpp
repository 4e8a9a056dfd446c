#include "text/jinja/builtins.h"

#include <algorithm>
#include <cmath>
#include <ctime>
#include <map>

#include "base/error.h"
#include "base/text.h"
#include "text/jinja/limits.h"
#include "text/jinja/methods.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"

namespace stridewise::jinja {
namespace {

using Builtins = std::map<std::string, Value (*)(const Call&), std::less<>>;
constexpr size_t kOnlyByName = SIZE_MAX;

// `first`, then the call's arguments from `from` on.
Call with_rest(List first, const Call& call, size_t from) {
  for (size_t i = from; i < call.positional.size(); ++i) first.push_back(call.positional[i]);
  return {std::move(first), call.named};
}

Value by_method(const char* name, const Call& call) {
  return method_of(printed(call.get(0)), name).call(with_rest({}, call, 1));
}

// A path such as `function.name`; none leaves the item as it is.
Value at_path(Value item, const Value& path) {
  if (!path.is_text()) return path.is_nothing() ? item : item_of(item, path);
  for (const std::string& part : split(path.text(), '.')) {
    const std::optional<int64_t> index = parse_number<int64_t>(part);
    item = item_of(item, index ? Value(*index) : Value(part));
  }
  return item;
}

// Each item after the key that it is compared by.
Pairs keyed(const List& items, const Value& case_sensitive, const Value& path) {
  Pairs pairs;
  for (const Value& item : items) {
    const Value key = at_path(item, path);
    pairs.emplace_back(key.is_text() && !case_sensitive.is_true() ? by_method("lower", {{key}}) : key, item);
  }
  return pairs;
}

List sorted_items(Pairs pairs, const Value& backwards) {
  std::ranges::stable_sort(pairs, [&](const auto& a, const auto& b) {
    return backwards.is_true() ? less(b.first, a.first) : less(a.first, b.first);
  });
  List items(pairs.size());
  std::ranges::transform(pairs, items.begin(), &Pairs::value_type::second);
  return items;
}

List dict_items(const Value& dict) {
  if (!dict.is_dict()) dict.refuse("a dict");
  return method_of(dict, "items").call({}).items();
}

template <bool kLargest>
Value extreme(const Call& call) {
  const List items = sorted_items(
      keyed(iterated(call.get(0)), call.get(1, "case_sensitive"), call.get(2, "attribute")), kLargest);
  return items.empty() ? Value() : items.front();
}

template <bool kKept, bool kByAttribute>
Value selection(const Call& call) {
  const size_t test = kByAttribute ? 2 : 1;
  List kept;
  for (const Value& item : call.get(0).is_true() ? iterated(call.get(0)) : List()) {
    const Value tested = kByAttribute ? at_path(item, call.get(1)) : item;
    const bool holds = call.get(test).is_defined()
                           ? apply_test(call.get(test).text(), with_rest({tested}, call, test + 1))
                           : tested.is_true();
    if (holds == kKept) kept.push_back(item);
  }
  return {std::move(kept), Kind::generator};
}

Value mapped(const Call& call) {
  const Value otherwise = call.get(kOnlyByName, "default");
  List results;
  double size = 0;
  for (const Value& item : call.get(0).is_true() ? iterated(call.get(0)) : List()) {
    const Value result = call.positional.size() > 1
                             ? apply_filter(call.get(1).text(), with_rest({item}, call, 2))
                             : at_path(item, call.get(kOnlyByName, "attribute"));
    results.push_back(result.is_defined() || !otherwise.is_defined() ? result : otherwise);
    require_size(size += static_cast<double>(result.size()));
  }
  return {std::move(results), Kind::generator};
}

Value joined(const Call& call) {
  List pieces = iterated(call.get(0));
  for (Value& piece : pieces) piece = printed(at_path(piece, call.get(2, "attribute")));
  return method_of(printed(call.get(1, "d")), "join").call({{Value(std::move(pieces))}});
}

Value distinct(const Call& call) {
  Pairs seen;
  List items;
  for (const auto& [key, item] :
       keyed(iterated(call.get(0)), call.get(1, "case_sensitive"), call.get(2, "attribute"))) {
    put(seen, key, nullptr);
    if (seen.size() > items.size()) items.push_back(item);
  }
  return {std::move(items), Kind::generator};
}

Value indented(const Call& call) {
  const Value width = call.get(1, "width", 4);
  const std::string indent = (width.is_text() ? width : operate("*", " ", width)).text();
  const List lines = iterated(by_method("splitlines", {{call.get(0).text() + '\n'}}));
  std::string text = call.get(2, "first").is_true() ? indent : "";
  for (size_t i = 0; i < lines.size(); ++i) {
    if (i > 0) text += '\n' + (lines[i].is_true() || call.get(3, "blank").is_true() ? indent : "");
    text += lines[i].text();
    require_size(text.size());
  }
  return text;
}

std::optional<double> number_in(const Value& value) {
  if (value.is_text()) return parse_number<double>(trim(value.text()));
  return value.is_number() || !value.is_defined() ? std::optional(value.number()) : std::nullopt;
}

Value whole_number(const Call& call) {
  const std::optional<double> number = number_in(call.get(0));
  return number && std::abs(*number) < 0x1p62 ? Value(static_cast<int64_t>(*number))
                                              : call.get(1, "default", 0);
}

Value rounded(const Call& call) {
  const double scale = std::pow(10, call.get(1, "precision", 0).number());
  const double scaled = call.get(0).number() * scale;
  const std::string method = call.get(2, "method", "common").text();
  if (call.get(0).is_whole() && method == "common" && scale >= 1) return call.get(0);
  return (method == "ceil"    ? std::ceil(scaled)
          : method == "floor" ? std::floor(scaled)
                              : std::nearbyint(scaled)) /
         scale;
}

Value total(const Call& call) {
  Value sum = call.get(2, "start", 0);
  for (const Value& item : iterated(call.get(0)))
    sum = operate("+", sum, at_path(item, call.get(1, "attribute")));
  return sum;
}

Value or_default(const Call& call) {
  const Value value = call.get(0);
  return !value.is_defined() || (call.get(2, "boolean").is_true() && !value.is_true())
             ? call.get(1, "default_value", "")
             : value;
}

Value safe_escaped(const Call& call) {
  return {escaped(call.get(0).is_text() ? call.get(0) : printed(call.get(0))), Kind::markup};
}

const Builtins kFilters = {
    {"select", selection<true, false>},
    {"reject", selection<false, false>},
    {"selectattr", selection<true, true>},
    {"rejectattr", selection<false, true>},
    {"min", extreme<false>},
    {"max", extreme<true>},
    {"map", mapped},
    {"join", joined},
    {"unique", distinct},
    {"indent", indented},
    {"int", whole_number},
    {"round", rounded},
    {"sum", total},
    {"default", or_default},
    {"d", or_default},
    {"escape", safe_escaped},
    {"e", safe_escaped},
    {"trim", [](const Call& call) { return by_method("strip", call); }},
    {"lower", [](const Call& call) { return by_method("lower", call); }},
    {"upper", [](const Call& call) { return by_method("upper", call); }},
    {"title", [](const Call& call) { return by_method("title", call); }},
    {"capitalize", [](const Call& call) { return by_method("capitalize", call); }},
    {"replace",
     [](const Call& call) {
       return by_method("replace", {{call.get(0), printed(call.get(1, "old")), printed(call.get(2, "new")),
                                     call.get(3, "count", -1)}});
     }},
    {"string", [](const Call& call) { return call.get(0).is_text() ? call.get(0) : printed(call.get(0)); }},
    {"safe", [](const Call& call) { return Value(printed(call.get(0)), Kind::markup); }},
    {"format",
     [](const Call& call) -> Value {
       return percent_formatted(printed(call.get(0)), with_rest({}, call, 1).positional);
     }},
    {"tojson", [](const Call& call) -> Value { return json_text(call); }},
    {"length", [](const Call& call) -> Value { return length_of(call.get(0)); }},
    {"count", [](const Call& call) -> Value { return length_of(call.get(0)); }},
    {"list", [](const Call& call) -> Value { return iterated(call.get(0)); }},
    {"first", [](const Call& call) { return item_of(iterated(call.get(0)), 0); }},
    {"last", [](const Call& call) { return item_of(iterated(call.get(0)), -1); }},
    {"attr", [](const Call& call) { return attribute_of(call.get(0), call.get(1)); }},
    {"abs", [](const Call& call) { return operate("*", call.get(0), call.get(0).number() < 0 ? -1 : 1); }},
    {"float",
     [](const Call& call) {
       return number_in(call.get(0)) ? Value(*number_in(call.get(0))) : call.get(1, "default", 0.0);
     }},
    {"reverse",
     [](const Call& call) {
       return slice_of(call.get(0).is_text() ? call.get(0) : Value(iterated(call.get(0)), Kind::generator),
                       nullptr, nullptr, -1);
     }},
    {"items",
     [](const Call& call) {
       return Value(call.get(0).is_defined() ? dict_items(call.get(0)) : List(), Kind::generator);
     }},
    {"sort",
     [](const Call& call) -> Value {
       return sorted_items(
           keyed(iterated(call.get(0)), call.get(2, "case_sensitive"), call.get(3, "attribute")),
           call.get(1, "reverse"));
     }},
    {"dictsort",
     [](const Call& call) -> Value {
       return sorted_items(keyed(dict_items(call.get(0)), call.get(1, "case_sensitive"),
                                 equal(call.get(2, "by"), "value") ? 1 : 0),
                           call.get(3, "reverse"));
     }},
};

Pairs pairs_of_call(const Call& call) {
  const Value first = call.get(0, "", Pairs());
  Pairs pairs;
  for (const Value& pair : first.is_dict() ? dict_items(first) : iterated(first))
    put(pairs, item_of(pair, 0), item_of(pair, 1));
  for (const auto& [name, value] : call.named) put(pairs, name, value);
  return pairs;
}

Value integer_range(const Call& call) {
  constexpr size_t kLongestRange = 100'000;  // as in Jinja's sandbox
  const bool has_start = call.positional.size() > 1;
  const Value step = call.get(2, "", 1);
  const int64_t stop = call.get(has_start ? 1 : 0).integer();
  List items;
  for (Value i = has_start ? call.get(0) : 0; step.integer() < 0 ? i.integer() > stop : i.integer() < stop;
       i = operate("+", i, step)) {
    if (items.size() == kLongestRange)
      throw InputError("a range has more than {} items, the limit", kLongestRange);
    items.push_back(i);
  }
  spend_steps(std::ssize(items));
  return items;
}

Value time_now(const Call& call) {
  const std::time_t now = std::time(nullptr);
  std::tm parts{};
  std::array<char, 256> text{};
  return std::string(text.data(), std::strftime(text.data(), text.size(), call.get(0).text().c_str(),
                                                localtime_r(&now, &parts)));
}

const Builtins kFunctions = {
    {"range", integer_range},
    {"strftime_now", time_now},
    {"dict", [](const Call& call) -> Value { return pairs_of_call(call); }},
    {"namespace", [](const Call& call) { return Value(pairs_of_call(call), Kind::name_space); }},
    {"raise_exception", [](const Call& call) -> Value { throw InputError("{:.500}", printed(call.get(0))); }},
};

}  // namespace

Value apply_filter(const std::string& name, const Call& call) {
  const NestedStep step;
  const auto found = kFilters.find(name);
  if (found == kFilters.end()) throw InputError("the filter {:.40} is not supported", name);
  return found->second(call);
}

bool apply_test(const std::string& name, const Call& call) {
  static const std::map<std::string, const char*> signs = {
      {"eq", "=="},      {"equalto", "=="}, {"==", "=="}, {"ne", "!="}, {"!=", "!="}, {"lt", "<"},
      {"lessthan", "<"}, {"<", "<"},        {"le", "<="}, {"<=", "<="}, {"gt", ">"},  {"greaterthan", ">"},
      {">", ">"},        {"ge", ">="},      {">=", ">="}, {"in", "in"}};
  static const std::map<std::string, Kind> kinds = {
      {"undefined", Kind::undefined}, {"none", Kind::none},  {"boolean", Kind::boolean},
      {"integer", Kind::integer},     {"float", Kind::real}, {"mapping", Kind::dict},
      {"callable", Kind::function}};
  spend_steps(1);
  const Value value = call.get(0);
  const bool is_iterable = value.is_list() || value.is_text() || value.is_dict() || !value.is_defined();
  if (name == "defined") return value.is_defined();
  if (kinds.contains(name)) return value.kind() == kinds.at(name);
  if (signs.contains(name)) return operate(signs.at(name), value, call.get(1)).is_true();
  if (name == "string") return value.is_text();
  if (name == "number") return value.is_number();
  if (name == "iterable") return is_iterable;
  if (name == "sequence") return is_iterable && value.kind() != Kind::generator;
  if (name == "true" || name == "false")
    return value.kind() == Kind::boolean && value.is_true() == (name == "true");
  if (name == "sameas") return value.kind() == call.get(1).kind() && equal(value, call.get(1));
  if (name == "odd" || name == "even") return operate("%", value, 2).is_true() == (name == "odd");
  if (name == "divisibleby") return !operate("%", value, call.get(1)).is_true();
  if (name == "lower" || name == "upper") return equal(value, by_method(name.c_str(), {{value}}));
  throw InputError("the test {:.40} is not supported", name);
}

Value global_function(const std::string& name) {
  const auto found = kFunctions.find(name);
  return found == kFunctions.end() ? Value::missing(name) : Value::function_of(found->second);
}

}  // namespace stridewise::jinja
