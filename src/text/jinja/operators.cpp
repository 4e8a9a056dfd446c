#include "text/jinja/operators.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/jinja/methods.h"
#include "text/jinja/printing.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::jinja {
namespace {

// Where each character starts, and then the end.
std::vector<uint32_t> character_starts(std::string_view text) {
  spend_bytes(std::ssize(text));
  std::vector<uint32_t> starts = {0};
  while (starts.back() < text.size())
    starts.push_back(starts.back() + first_character(text.substr(starts.back())).size);
  return starts;
}

Value arithmetic(std::string_view sign, const Value& a, const Value& b) {
  const double x = a.number();
  const double y = b.number();
  if (y == 0 && (sign == "/" || sign == "//" || sign == "%")) throw InputError("it divides by zero");
  const double result = sign == "+"    ? x + y
                        : sign == "-"  ? x - y
                        : sign == "*"  ? x * y
                        : sign == "/"  ? x / y
                        : sign == "//" ? std::floor(x / y)
                        : sign == "%"  ? x - y * std::floor(x / y)
                                       : std::pow(x, y);
  if (!a.is_whole() || !b.is_whole() || sign == "/" || (sign == "**" && y < 0)) return result;
  if (!(std::max({std::abs(x), std::abs(y), std::abs(result)}) < 0x1p53))
    throw InputError("it computes with an integer past 2^53, the limit");
  return static_cast<int64_t>(result);
}

Value repetition(const Value& value, int64_t times) {
  const int64_t count = value.is_text() ? std::ssize(value.text()) : 32 * std::ssize(value.items());
  require_size(static_cast<double>(count) * static_cast<double>(times));
  std::string text;
  List items;
  for (int64_t i = 0; count > 0 && i < times; ++i) {
    if (value.is_text()) text += value.text();
    if (value.is_list()) items.insert(items.end(), value.items().begin(), value.items().end());
  }
  return value.is_text() ? Value(std::move(text)) : Value(std::move(items), value.kind());
}

Value sum_of(const Value& a, const Value& b) {
  if (a.kind() == Kind::markup || b.kind() == Kind::markup) return {escaped(a) + escaped(b), Kind::markup};
  if (a.is_text()) return a.text() + b.text();
  if (!a.is_list()) return arithmetic("+", a, b);
  List items = a.items();
  items.insert(items.end(), b.items().begin(), b.items().end());
  return {std::move(items), a.kind()};
}

}  // namespace

bool equal(const Value& a, const Value& b) {
  spend_bytes(8);
  if (a.is_number() && b.is_number()) return a.number() == b.number();
  if (a.is_text() && b.is_text()) {
    if (a.size() == b.size()) spend_bytes(a.size() / 8);
    return a.text() == b.text();
  }
  if (a.kind() != b.kind()) return false;
  if (a.is_list()) return std::ranges::equal(a.items(), b.items(), equal);
  if (!a.is_dict()) return a.is_nothing();
  return a.pairs().size() == b.pairs().size() && std::ranges::all_of(a.pairs(), [&](const auto& pair) {
           const Value* other = b.find(pair.first);
           return other != nullptr && equal(pair.second, *other);
         });
}

bool less(const Value& a, const Value& b) {
  spend_bytes(std::min(a.size(), b.size()));
  if (a.is_text()) return a.text() < b.text();
  if (!a.is_list()) return a.number() < b.number();
  const auto [first, second] = std::ranges::mismatch(a.items(), b.items(), equal);
  return second != b.items().end() && (first == a.items().end() || less(*first, *second));
}

bool contains(const Value& container, const Value& part) {
  if (container.is_dict()) return container.find(part) != nullptr;
  if (container.is_text()) {
    spend_bytes(container.size() / 4);
    return find_text(container.text(), part.text()) != std::string::npos;
  }
  return container.is_defined() &&
         std::ranges::any_of(container.items(), [&](const Value& item) { return equal(item, part); });
}

int64_t length_of(const Value& value) {
  if (value.is_text()) return std::ssize(character_starts(value.text())) - 1;
  if (value.is_dict()) return std::ssize(value.pairs());
  return value.is_defined() ? std::ssize(value.items()) : 0;
}

Value operate(std::string_view sign, const Value& a, const Value& b) {
  if (sign == "==" || sign == "!=") return equal(a, b) == (sign == "==");
  if (sign == "+") return sum_of(a, b);
  if (sign == "~") return printed(a) + printed(b);
  if (sign == "in" || sign == "not in") return contains(b, a) == (sign == "in");
  if (sign == "<" || sign == ">=") return less(a, b) == (sign == "<");
  if (sign == ">" || sign == "<=") return less(b, a) == (sign == ">");
  if (sign == "*" && !(a.is_number() && b.is_number()))
    return a.is_number() ? repetition(b, a.integer()) : repetition(a, b.integer());
  if (sign == "%" && a.is_text())
    return percent_formatted(a.text(), b.kind() == Kind::tuple ? b.items() : List(1, b));
  return arithmetic(sign, a, b);
}

Value attribute_of(const Value& value, const Value& name) {
  const Value method = method_of(value, name.text());
  return method.is_defined() ? method : item_of(value, name);
}

Value item_of(const Value& value, const Value& key) {
  if (!value.is_defined()) value.refuse("a value with parts");
  if (value.is_dict() || value.kind() == Kind::name_space) {
    if (const Value* found = value.find(key)) return *found;
  } else if (key.is_whole() && (value.is_list() || value.is_text())) {
    const int64_t length = length_of(value);
    const int64_t index = key.integer() < 0 ? key.integer() + length : key.integer();
    if (index >= 0 && index < length)
      return value.is_list() ? value.items()[index] : slice_of(value, index, index + 1, nullptr);
  }
  const Value method = key.is_text() ? method_of(value, key.text()) : Value();
  return method.is_defined() ? method : Value::missing(printed(key));
}

Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step) {
  const std::vector<uint32_t> starts =
      value.is_text() ? character_starts(value.text()) : std::vector<uint32_t>();
  const int64_t length = value.is_text() ? std::ssize(starts) - 1 : std::ssize(value.items());
  const int64_t stride = step.is_nothing() ? 1 : std::clamp(step.integer(), -length - 1, length + 1);
  if (stride == 0) throw InputError("a slice's step is zero");
  const int64_t low = stride > 0 ? 0 : -1;
  const auto bound = [&](const Value& given, bool is_low) {
    if (given.is_nothing()) return is_low ? low : low + length;
    return std::clamp(given.integer() < 0 ? given.integer() + length : given.integer(), low, low + length);
  };
  std::string text;
  List items;
  const int64_t end = bound(stop, stride < 0);
  for (int64_t i = bound(start, stride > 0); stride > 0 ? i < end : i > end; i += stride) {
    if (value.is_text()) text.append(value.text(), starts[i], starts[i + 1] - starts[i]);
    if (value.is_list()) items.push_back(value.items()[i]);
  }
  return value.is_text() ? Value(std::move(text)) : Value(std::move(items), value.kind());
}

}  // namespace stridewise::jinja
