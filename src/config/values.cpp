#include "config/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <optional>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "config/axis_order.h"
#include "config/yaml.h"

namespace stridewise {
namespace {

bool is_choice(std::string_view word, std::string_view choices) {
  return std::ranges::count(split(choices, '|'), word) > 0;
}

bool is_null_word(std::string_view text) { return is_among(to_lower(text), {"", "none", "null"}); }

[[noreturn]] void refuse_value(const Key& key, std::string_view typed) {
  throw InputError("{}={} is not supported; expected {}", key.name, typed, allowed_values_text(key));
}

template <typename T>
std::optional<T> whole_text_as(std::string_view typed) {
  std::string digits(typed.substr(typed.starts_with('+') ? 1 : 0));
  std::erase(digits, '_');
  return parse_number<T>(digits);
}

double checked_number(const Key& key, std::string_view typed) {
  const auto value = whole_text_as<double>(typed);
  if (!value || !std::isfinite(*value) || *value < key.least) refuse_value(key, typed);
  if (*value > key.most)
    throw InputError("{}={} is too large; the most is {:.0f}", key.name, typed, key.most);
  return *value;
}

std::string canonical_integer(const Key& key, std::string_view typed) {
  const double value = checked_number(key, typed);
  if (const auto exact = whole_text_as<int64_t>(typed)) return std::to_string(*exact);
  if (value != std::trunc(value) || std::abs(value) > 0x1p53) refuse_value(key, typed);
  return std::to_string(static_cast<int64_t>(value));  // 1e6, 1000000.0
}

std::string canonical_number(const Key& key, std::string_view typed) {
  const std::string shortest = fmt::format("{}", checked_number(key, typed));
  return shortest.find_first_of(".e") == std::string::npos ? shortest + ".0" : shortest;
}

std::string canonical_flag(const Key& key, std::string_view typed) {
  if (is_among(to_lower(typed), {"true", "t", "yes", "y", "on", "1"})) return "True";
  if (is_among(to_lower(typed), {"false", "f", "no", "n", "off", "0"})) return "False";
  refuse_value(key, typed);
}

std::string canonical_word(const Key& key, std::string_view typed) {
  const std::string_view empty = is_choice("none", key.choices) ? "none" : "";
  const std::string_view word = is_null_word(typed) ? empty : typed;
  if (key.choices.empty()) return std::string(word);
  if (!is_choice(to_lower(word), key.choices)) refuse_value(key, typed);
  return to_lower(word);
}

std::string canonical_list(const Key& key, std::string_view typed) {
  std::vector<std::string> items = list_items(typed);
  if (items.empty() && !key.default_value.empty()) refuse_value(key, typed);
  for (std::string& item : items) {
    item = key.type == KeyType::integers ? canonical_integer(key, item) : canonical_word(key, item);
  }
  return join(items, ",");
}

/// What null means for a number or flag: off, where the default is off. It is an error elsewhere.
std::optional<std::string_view> null_value(const Key& key) {
  if (key.use == KeyUse::ignored && key.default_value.empty()) return kNone;
  if (is_among(key.default_value, {"0", "0.0", "-1", "-1.0", "None"})) return key.default_value;
  return std::nullopt;
}

std::string range_text(const Key& key) {
  constexpr double kLargestWorthShowing = 4096;
  return (std::isfinite(key.least) ? fmt::format(" from {}", key.least) : "") +
         (key.most <= kLargestWorthShowing ? fmt::format(" to {}", key.most) : "");
}

std::string choices_text(const Key& key) {
  std::vector<std::string> choices = split(key.choices, '|');
  if (choices.front().empty()) choices.front() = "empty";
  return join(choices, key.type == KeyType::order ? " or " : ", ");
}

}  // namespace

std::string canonical_value(const Key& key, std::string_view typed) {
  const std::string_view text = trim(typed);
  const bool scalar =
      key.type == KeyType::flag || key.type == KeyType::integer || key.type == KeyType::number;
  if (scalar && is_null_word(text)) {
    if (const auto value = null_value(key)) return std::string(*value);
  }
  switch (key.type) {
    case KeyType::flag: return canonical_flag(key, text);
    case KeyType::integer: return canonical_integer(key, text);
    case KeyType::number: return canonical_number(key, text);
    case KeyType::text: return std::string(key.use == KeyUse::refused && is_null_word(text) ? "" : typed);
    case KeyType::word: return canonical_word(key, text);
    case KeyType::path: return expand_home(canonical_word(key, text)).string();
    case KeyType::order:
      if (key.default_value.empty() && is_null_word(text)) return "";
      return canonical_word(key, order_text(parse_axis_order(text, key.name)));
    case KeyType::nested: return yaml_value_as_json(text, key.name);
    default: return canonical_list(key, text);
  }
}

std::vector<std::string> list_items(std::string_view text) {
  std::string bare(text);
  std::erase_if(bare,
                [](char letter) { return std::string_view("[]'\"").find(letter) != std::string_view::npos; });
  std::vector<std::string> items = split(bare, ',');
  std::erase(items, "");
  return items;
}

std::string allowed_values_text(const Key& key) {
  switch (key.type) {
    case KeyType::flag: return "true or false";
    case KeyType::integer: return "an integer" + range_text(key);
    case KeyType::number: return "a number" + range_text(key);
    case KeyType::integers: return "a list of integers" + range_text(key);
    case KeyType::path: return "a path";
    case KeyType::order: return key.choices.empty() ? "any of the 24 orders" : choices_text(key);
    case KeyType::words:
    case KeyType::list: return key.choices.empty() ? "a list" : "a list of " + choices_text(key);
    default: return key.choices.empty() ? "text" : "one of " + choices_text(key);
  }
}

}  // namespace stridewise
