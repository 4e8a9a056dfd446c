#include "text/jinja/methods.h"

#include <utf8proc.h>

#include <algorithm>
#include <cstring>
#include <map>

#include "base/error.h"
#include "text/jinja/limits.h"
#include "text/jinja/operators.h"
#include "text/jinja/printing.h"
#include "text/tokenizer/utf8.h"

namespace stridewise::jinja {
namespace {

using Method = Value (*)(const Value& self, const Call& call);
using Methods = std::map<std::string, Method, std::less<>>;

// Stops at the first character that `is_taken` refuses.
template <typename Test>
size_t run_size(std::string_view text, bool at_end, const Test& is_taken) {
  const size_t whole = text.size();
  while (!text.empty()) {
    size_t start = at_end ? text.size() - 1 : 0;
    while (start > 0 && (text[start] & 0xC0) == 0x80) --start;
    const std::string_view character = text.substr(start, first_character(text.substr(start)).size);
    if (!is_taken(character)) break;
    text = at_end ? text.substr(0, start) : text.substr(character.size());
  }
  return whole - text.size();
}

bool is_python_space(std::string_view character) {
  return (character[0] >= 0x1C && character[0] <= 0x1F) ||
         (valid_utf8_prefix(character) > 0 && leading_space_size(character) > 0);
}

template <bool kLeft, bool kRight>
Value strip(const Value& self, const Call& call) {
  const Value set = call.get(0, "chars");
  const auto is_taken = [&](std::string_view character) {
    return set.is_nothing() ? is_python_space(character) : contains(set, character);
  };
  std::string_view text = self.text();
  if (kLeft) text.remove_prefix(run_size(text, false, is_taken));
  if (kRight) text.remove_suffix(run_size(text, true, is_taken));
  return text;
}

List pieces_between(std::string_view text, const Value& separator, int64_t most_cuts) {
  List pieces;
  if (separator.is_nothing()) {
    for (text.remove_prefix(python_space_size(text, false)); !text.empty();
         text.remove_prefix(python_space_size(text, false))) {
      const size_t size =
          std::ssize(pieces) == most_cuts ? text.size() : run_size(text, false, std::not_fn(is_python_space));
      pieces.emplace_back(text.substr(0, size));
      text.remove_prefix(size);
      require_size(64.0 * static_cast<double>(pieces.size()));
    }
    return pieces;
  }
  if (separator.text().empty()) throw InputError("a string is split at an empty separator");
  for (size_t at = 0;
       std::ssize(pieces) != most_cuts && (at = find_text(text, separator.text())) != std::string::npos;) {
    pieces.emplace_back(text.substr(0, at));
    text.remove_prefix(at + separator.text().size());
    require_size(64.0 * static_cast<double>(pieces.size()));
  }
  pieces.emplace_back(text);
  return pieces;
}

Value joined_by(const Value& separator, const List& pieces) {
  std::string text;
  for (size_t i = 0; i < pieces.size(); ++i) {
    if (i > 0) text += separator.text();
    text += pieces[i].text();
    require_size(text.size());
  }
  return text;
}

Value split_from_end(const Value& self, const Call& call) {
  const auto backwards = [](const Value& text) {
    return text.is_nothing() ? text : slice_of(text, nullptr, nullptr, -1);
  };
  List pieces = pieces_between(backwards(self).text(), backwards(call.get(0, "sep")),
                               call.get(1, "maxsplit", -1).integer());
  std::ranges::transform(pieces, pieces.begin(), backwards);
  std::ranges::reverse(pieces);
  return pieces;
}

Value split_lines(const Value& self, const Call& /*call*/) {
  const Value plain = joined_by("\n", pieces_between(self.text(), "\r\n", -1));
  List lines = pieces_between(joined_by("\n", pieces_between(plain.text(), "\r", -1)).text(), "\n", -1);
  if (lines.back().text().empty()) lines.pop_back();
  return lines;
}

enum class Case { lower, upper, capital, title };

template <Case kCase>
Value with_case(const Value& self, const Call& /*call*/) {
  std::string text;
  bool starts = true;
  for (std::string_view rest = self.text(); !rest.empty();) {
    const Character next = first_character(rest);
    if (next.form == Character::Form::valid) {
      const bool is_large = kCase == Case::upper || (kCase != Case::lower && starts);
      if (is_large && next.code == 0xDF)
        text += kCase == Case::upper ? "SS" : "Ss";  // ß has no single capital
      if (!is_large || next.code != 0xDF)
        append_utf8(is_large ? utf8proc_toupper(next.code) : utf8proc_tolower(next.code), text);
      starts = kCase == Case::title && utf8proc_toupper(next.code) == utf8proc_tolower(next.code);
    } else {
      text += rest.substr(0, next.size);
    }
    rest.remove_prefix(next.size);
  }
  return text;
}

template <bool kAtEnd>
Value has_affix(const Value& self, const Call& call) {
  const Value wanted = call.get(0);
  return std::ranges::any_of(wanted.is_list() ? wanted.items() : List(1, wanted), [&](const Value& affix) {
    spend_bytes(affix.size());
    return kAtEnd ? self.text().ends_with(affix.text()) : self.text().starts_with(affix.text());
  });
}

Value place_of_text(const Value& self, const Call& call) {
  const size_t from = slice_of(self, 0, call.get(1, "", 0), nullptr).text().size();
  const size_t at = find_text(self.text(), call.get(0).text(), from);
  return at == std::string::npos ? -1 : length_of(self.text().substr(0, at));
}

Value last_place_of_text(const Value& self, const Call& call) {
  const Value pieces = split_from_end(self, {{call.get(0), 1}});
  return pieces.items().size() == 1 ? -1 : length_of(pieces.items().front());
}

const Methods kTextMethods = {
    {"strip", strip<true, true>},
    {"lstrip", strip<true, false>},
    {"rstrip", strip<false, true>},
    {"lower", with_case<Case::lower>},
    {"upper", with_case<Case::upper>},
    {"capitalize", with_case<Case::capital>},
    {"title", with_case<Case::title>},
    {"startswith", has_affix<false>},
    {"endswith", has_affix<true>},
    {"find", place_of_text},
    {"rfind", last_place_of_text},
    {"rsplit", split_from_end},
    {"splitlines", split_lines},
    {"split",
     [](const Value& self, const Call& call) -> Value {
       return pieces_between(self.text(), call.get(0, "sep"), call.get(1, "maxsplit", -1).integer());
     }},
    {"replace",
     [](const Value& self, const Call& call) {
       return joined_by(call.get(1),
                        pieces_between(self.text(), call.get(0), call.get(2, "count", -1).integer()));
     }},
    {"count",
     [](const Value& self, const Call& call) -> Value {
       return pieces_between(self.text(), call.get(0), -1).size() - 1;
     }},
    {"join", [](const Value& self, const Call& call) { return joined_by(self, iterated(call.get(0))); }},
    {"format",
     [](const Value& self, const Call& call) -> Value { return brace_formatted(self.text(), call); }},
    {"isdigit",
     [](const Value& self, const Call&) -> Value {
       return self.is_true() && self.text().find_first_not_of("0123456789") == std::string::npos;
     }},
    {"removeprefix",
     [](const Value& self, const Call& call) {
       return has_affix<false>(self, call).is_true() ? self.text().substr(call.get(0).text().size()) : self;
     }},
    {"removesuffix",
     [](const Value& self, const Call& call) {
       return has_affix<true>(self, call).is_true() ? self.text().substr(0, self.size() - call.get(0).size())
                                                    : self;
     }},
};

template <typename Pick>
Value of_each_pair(const Value& dict, const Pick& pick) {
  List items;
  for (const auto& [key, value] : dict.pairs()) items.push_back(pick(key, value));
  return items;
}

const Methods kDictMethods = {
    {"keys", [](const Value& self, const Call&) -> Value { return iterated(self); }},
    {"values",
     [](const Value& self, const Call&) {
       return of_each_pair(self, [](const Value&, const Value& value) { return value; });
     }},
    {"items",
     [](const Value& self, const Call&) {
       return of_each_pair(self, [](const Value& key, const Value& value) {
         return Value(List{key, value}, Kind::tuple);
       });
     }},
    {"copy", [](const Value& self, const Call&) { return self; }},
    {"get",
     [](const Value& self, const Call& call) {
       const Value* found = self.find(call.get(0));
       return found != nullptr ? *found : call.get(1, "default", nullptr);
     }},
};

const Methods kListMethods = {
    {"copy", [](const Value& self, const Call&) { return self; }},
    {"count",
     [](const Value& self, const Call& call) -> Value {
       return std::ranges::count_if(self.items(),
                                    [&](const Value& item) { return equal(item, call.get(0)); });
     }},
    {"index",
     [](const Value& self, const Call& call) -> Value {
       const auto found =
           std::ranges::find_if(self.items(), [&](const Value& item) { return equal(item, call.get(0)); });
       if (found == self.items().end()) throw InputError("a list lacks the item whose index is asked for");
       return found - self.items().begin();
     }},
};

}  // namespace

Value method_of(const Value& self, const std::string& name) {
  if (!self.is_text() && !self.is_dict() && !self.is_list()) return {};
  const Methods& methods = self.is_text() ? kTextMethods : self.is_dict() ? kDictMethods : kListMethods;
  const auto found = methods.find(name);
  if (found == methods.end()) return {};
  return Value::function_of(
      [self, method = found->second](const Call& call) {
        if (self.is_text()) spend_bytes(self.size());
        return method(self, call);
      },
      self);
}

size_t find_text(std::string_view text, std::string_view part, size_t from) {
  const void* found = memmem(text.data() + from, text.size() - from, part.data(), part.size());
  return found == nullptr ? std::string::npos : static_cast<const char*>(found) - text.data();
}

size_t python_space_size(std::string_view text, bool at_end) {
  return run_size(text, at_end, is_python_space);
}

}  // namespace stridewise::jinja
