#include "text/jinja/value.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::jinja {

Value::Value(std::string text, Kind kind) : kind_(kind), size_(32 + std::ssize(text)) {
  require_size(size_);
  spend_bytes(size_);
  data_ = std::make_shared<std::string>(std::move(text));
}

Value::Value(List items, Kind kind) : kind_(kind) {
  for (const Value& item : items) hold(item);
  data_ = std::make_shared<List>(std::move(items));
}

Value::Value(Pairs pairs, Kind kind) : kind_(kind) {
  for (const auto& [key, value] : pairs) {
    hold(key);
    if (kind == Kind::name_space) size_ = 0;  // it is never written out
    hold(value);
  }
  data_ = std::make_shared<Pairs>(std::move(pairs));
}

void Value::hold(const Value& part) {
  if (part.kind_ == Kind::name_space) throw InputError("a namespace cannot be put inside another value");
  depth_ = std::max(depth_, part.depth_ + 1);
  if (depth_ > kDeepestValue) throw InputError("it nests a value deeper than {}, the limit", kDeepestValue);
  require_size(size_ += part.size_);
  spend_bytes(32);
}

Value Value::function_of(Function function, const Value& bound) {
  Value value;
  value.kind_ = Kind::function;
  value.hold(bound);
  value.data_ = std::make_shared<Function>(std::move(function));
  return value;
}

Value Value::missing(std::string_view name) { return {std::string(name.substr(0, 80)), Kind::undefined}; }

Value Value::from_json(const Json& json) {
  if (json.is_null()) return nullptr;
  if (json.is_boolean()) return json.get<bool>();
  if (json.is_number_integer()) return json.get<int64_t>();
  if (json.is_number()) return json.get<double>();
  if (json.is_string()) return json.get<std::string>();
  if (json.is_array()) {
    List items(json.size());
    std::ranges::transform(json, items.begin(), from_json);
    return items;
  }
  Pairs pairs;
  for (const auto& item : json.items()) pairs.emplace_back(item.key(), from_json(item.value()));
  return pairs;
}

bool Value::is_true() const {
  if (is_number()) return number() != 0;
  if (is_text()) return !text().empty();
  if (kind_ == Kind::list || kind_ == Kind::tuple) return !items().empty();
  return is_dict() ? !pairs().empty() : !is_nothing();
}

void Value::refuse(std::string_view wanted) const {
  constexpr std::array kNames = {"undefined", "None",        "a boolean", "an integer", "a float",
                                 "a string",  "a string",    "a list",    "a tuple",    "a generator",
                                 "a dict",    "a namespace", "a function"};
  if (!is_defined() && data_)
    throw InputError("'{}' is undefined", *static_cast<const std::string*>(data_.get()));
  throw InputError("a value is {} where {} is needed", kNames.at(static_cast<size_t>(kind_)), wanted);
}

int64_t Value::integer() const {
  if (!is_whole()) refuse("an integer");
  return integer_;
}

double Value::number() const {
  if (!is_number()) refuse("a number");
  return is_whole() ? static_cast<double>(integer_) : real_;
}

const std::string& Value::text() const {
  if (!is_text()) refuse("a string");
  return *static_cast<const std::string*>(data_.get());
}

const List& Value::items() const {
  if (!is_list()) refuse("a list");
  return *static_cast<const List*>(data_.get());
}

const Pairs& Value::pairs() const {
  if (!is_dict() && kind_ != Kind::name_space) refuse("a dict");
  return *static_cast<const Pairs*>(data_.get());
}

Value Value::call(const Call& call) const {
  if (kind_ != Kind::function) refuse("a function");
  return (*static_cast<const Function*>(data_.get()))(call);
}

void Value::set_attribute(const std::string& name, Value value) const {
  if (kind_ != Kind::name_space) refuse("a namespace");
  if (value.kind_ == Kind::name_space) throw InputError("a namespace cannot be put inside another value");
  put(*static_cast<Pairs*>(data_.get()), name, std::move(value));
}

const Value* Value::find(const Value& key) const {
  const auto found = std::ranges::find_if(pairs(), [&](const auto& pair) { return equal(pair.first, key); });
  return found == pairs().end() ? nullptr : &found->second;
}

Value Call::get(size_t place, std::string_view name, const Value& otherwise) const {
  if (place < positional.size()) return positional[place];
  const auto found = std::ranges::find_if(named, [&](const auto& pair) { return pair.first == name; });
  return found == named.end() ? otherwise : found->second;
}

void put(Pairs& pairs, const Value& key, Value value) {
  const auto found = std::ranges::find_if(pairs, [&](const auto& pair) { return equal(pair.first, key); });
  (found == pairs.end() ? pairs.emplace_back(key, nullptr) : *found).second = std::move(value);
}

List characters(std::string_view text) {
  require_size(64.0 * static_cast<double>(text.size()));
  List all;
  for (; !text.empty(); text.remove_prefix(all.back().text().size()))
    all.emplace_back(text.substr(0, first_character(text).size));
  return all;
}

List iterated(const Value& value) {
  if (value.is_text()) return characters(value.text());
  List items;
  if (value.is_dict()) {
    std::ranges::transform(value.pairs(), std::back_inserter(items), &Pairs::value_type::first);
  } else if (value.is_defined()) {
    items = value.items();
  }
  spend_bytes(32 * std::ssize(items));
  return items;
}

}  // namespace stridewise::jinja
