#include "xla/options/flag_values.h"

#include <algorithm>
#include <charconv>
#include <vector>

#include "base/text.h"

namespace stridewise::xla {
namespace {

/// libtpu's parser is Abseil's, which takes more spellings than XLA's and ignores blanks around them.
std::optional<bool> boolean_in(std::string_view value, Channel channel) {
  const bool abseil = channel == Channel::libtpu;
  if (abseil) value = trim(value);
  if (is_one_of(value, {"true", "1"}) || (abseil && is_one_of(value, {"t", "yes", "y"}))) return true;
  if (is_one_of(value, {"false", "0"}) || (abseil && is_one_of(value, {"f", "no", "n"}))) return false;
  return std::nullopt;
}

template <typename Number, typename... Base>
std::optional<Number> number_in(std::string_view value, Base... base) {
  value = trim(value);
  if (value.starts_with('+')) value.remove_prefix(1);
  Number number{};
  const auto [stop, error] = std::from_chars(value.begin(), value.end(), number, base...);
  return error == std::errc() && stop == value.end() ? std::optional(number) : std::nullopt;
}

template <typename Integer>
bool is_integer(std::string_view value, Channel channel) {
  const bool hexadecimal = channel == Channel::libtpu && value.starts_with("0x");
  return hexadecimal ? number_in<Integer>(value.substr(2), 16).has_value()
                     : number_in<Integer>(value).has_value();
}

/// Numbers with units, as in `1h30m`.
bool is_duration(std::string_view value) {
  constexpr std::string_view kDigits = "0123456789.";
  if (value.starts_with('-') || value.starts_with('+')) value.remove_prefix(1);
  if (value == "0" || value == "inf") return true;
  for (bool first = true; first || !value.empty(); first = false) {
    const size_t unit = std::min(value.find_first_not_of(kDigits), value.size());
    const size_t end = std::min(value.find_first_of(kDigits, unit), value.size());
    const std::string_view name = value.substr(unit, end - unit);
    if (!number_in<double>(value.substr(0, unit)) || name != to_lower(name)) return false;
    if (!is_one_of(name, {"ns", "us", "ms", "s", "m", "h"})) return false;
    value.remove_prefix(end);
  }
  return true;
}

std::vector<std::string> items_of(std::string_view value) {
  std::vector<std::string> items = split(value, ',');
  std::erase(items, "");
  return items;
}

/// The names themselves change between versions, so only a plugin can judge them.
bool is_enum_list(std::string_view value) {
  return std::ranges::all_of(items_of(value), [&](const std::string& item) {
    return edits_list(item) == edits_list(value) && !boolean_in(item, Channel::xla);
  });
}

std::string with_edits(std::string_view list, std::string_view edits) {
  std::vector<std::string> items = items_of(list);
  for (const std::string& edit : items_of(edits)) {
    std::erase_if(items, [&](const std::string& item) { return to_lower(item) == to_lower(edit.substr(1)); });
    if (edit.starts_with('+')) items.push_back(edit.substr(1));
  }
  return join(items, ",");
}

std::string added_up(std::string_view first, std::string_view second) {
  std::vector<std::string> items = items_of(first);
  for (const std::string& item : items_of(second)) {
    std::erase(items, item);
    items.push_back(item);
  }
  return join(items, ",");
}

}  // namespace

bool is_one_of(std::string_view value, std::initializer_list<std::string_view> words) {
  return is_among(to_lower(value), words);
}

std::string_view type_name(FlagType type) {
  switch (type) {
    case FlagType::boolean: return "bool";
    case FlagType::tristate: return "tri-state";
    case FlagType::auto_boolean: return "bool or auto";
    case FlagType::int32:
    case FlagType::int64: return "int";
    case FlagType::auto_integer: return "int or auto";
    case FlagType::real: return "float";
    case FlagType::duration: return "duration";
    case FlagType::text: return "string";
    default: return "list";
  }
}

std::string_view allowed_flag_values(FlagType type) {
  switch (type) {
    case FlagType::boolean: return "true or false";
    case FlagType::tristate: return "true (or enabled), false (or disabled) or auto";
    case FlagType::auto_boolean: return "true, false or auto";
    case FlagType::int32: return "an integer of 32 bits";
    case FlagType::int64: return "an integer";
    case FlagType::auto_integer: return "an integer or auto";
    case FlagType::real: return "a number";
    case FlagType::duration: return "a duration with its unit, such as 10m or 30s";
    case FlagType::text: return "a string";
    case FlagType::list: return "a list with commas";
    default: return "a list of names that XLA knows, either all plain or all with + or -";
  }
}

bool is_valid_value(FlagType type, Channel channel, std::string_view value) {
  switch (type) {
    case FlagType::boolean: return boolean_in(value, channel).has_value();
    case FlagType::tristate: return is_one_of(value, {"true", "enabled", "false", "disabled", "auto"});
    case FlagType::auto_boolean: return value == "auto" || boolean_in(value, channel).has_value();
    case FlagType::int32: return is_integer<int32_t>(value, channel);
    case FlagType::int64: return is_integer<int64_t>(value, channel);
    case FlagType::auto_integer: return value == "auto" || is_integer<int64_t>(value, channel);
    case FlagType::real: return number_in<double>(value).has_value();
    case FlagType::duration: return is_duration(value);
    case FlagType::enum_list: return is_enum_list(value);
    default: return true;
  }
}

Flag in_plain_spelling(Flag flag, Channel channel) {
  const FlagSpec* spec = find_flag(flag.name);
  if (spec == nullptr) return flag;
  if (spec->type == FlagType::boolean && !flag.value) flag.value = "true";
  if (!flag.value) return flag;
  const bool two_valued = spec->type == FlagType::boolean || spec->type == FlagType::auto_boolean;
  if (two_valued || (spec->type == FlagType::tristate && is_one_of(*flag.value, {"true", "false"}))) {
    if (const std::optional<bool> truth = boolean_in(*flag.value, channel))
      flag.value = *truth ? "true" : "false";
  }
  return flag;
}

Flag repeated(const Flag& first, const Flag& second) {
  const FlagSpec* spec = find_flag(first.name);
  if (spec == nullptr || !first.value || !second.value) return second;
  if (spec->type == FlagType::list) return {first.name, added_up(*first.value, *second.value)};
  if (spec->type != FlagType::enum_list || !edits_list(*second.value)) return second;
  return {first.name, edits_list(*first.value) ? added_up(*first.value, *second.value)
                                               : with_edits(*first.value, *second.value)};
}

bool edits_list(std::string_view value) { return value.starts_with('+') || value.starts_with('-'); }

OptionValue option_value(FlagType type, const std::string& value) {
  if (type == FlagType::boolean) {
    if (const std::optional<bool> truth = boolean_in(value, Channel::xla)) return *truth;
  }
  if (type == FlagType::int32 || type == FlagType::int64) {
    if (const std::optional<int64_t> number = number_in<int64_t>(value)) return *number;
  }
  return value;
}

}  // namespace stridewise::xla
