#include "xla/options/script.h"

#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "base/error.h"

namespace stridewise::xla {
namespace {

struct ShellWord {
  std::string text;
  std::string unknown;  // the first part whose value cannot be known
};

size_t name_size(std::string_view text) {
  return std::ranges::find_if(text, [](unsigned char c) { return std::isalnum(c) == 0 && c != '_'; }) -
         text.begin();
}

class ScriptReader {
 public:
  ScriptReader(std::string_view script, std::span<const std::string> wanted)
      : rest_(script), wanted_(wanted) {}

  std::map<std::string, ShellWord> assignments() {
    while (!rest_.empty()) {
      const size_t size = name_size(rest_);
      if (rest_.front() == '#') {
        take(rest_.find('\n'));
      } else if (ends_word(rest_.front())) {
        take(1);
      } else if (size > 0 && (rest_.substr(size).starts_with('=') || rest_.substr(size).starts_with("+="))) {
        const std::string name(take(size));
        ShellWord value = take(rest_.find('=') + 1).size() == 2 ? value_of(name) : ShellWord();
        read_word(value);
        variables_[name] = value;
      } else {
        ShellWord passed_over;
        read_word(passed_over);
      }
    }
    return variables_;
  }

 private:
  static bool ends_word(char c) { return std::isspace(static_cast<unsigned char>(c)) != 0 || c == ';'; }

  std::string_view take(size_t size) {
    const std::string_view taken = rest_.substr(0, size);
    rest_.remove_prefix(taken.size());
    return taken;
  }

  ShellWord value_of(const std::string& name) const {
    if (const auto found = variables_.find(name); found != variables_.end()) return found->second;
    if (std::ranges::count(wanted_, name) > 0) return {};
    const char* inherited = std::getenv(name.c_str());
    return inherited != nullptr ? ShellWord{inherited} : ShellWord{"", '$' + name};
  }

  // What follows a `$`: NAME, {NAME} or {NAME:-DEFAULT}. Anything else is unknown.
  ShellWord expansion() {
    if (name_size(rest_) > 0) return value_of(std::string(take(name_size(rest_))));
    if (!rest_.starts_with('{') && !rest_.starts_with('(')) return {"$"};
    const std::string_view whole = take(rest_.find(rest_.front() == '{' ? '}' : ')') + 1);
    if (whole.empty()) throw InputError("a bracket after $ is never closed");
    const std::string_view inside = whole.substr(1, whole.size() - 2);
    const std::string_view modifier = inside.substr(name_size(inside));
    const bool has_default = modifier.starts_with(":-") && modifier.find('$') == std::string_view::npos;
    if (whole.front() == '(' || !(modifier.empty() || has_default)) return {"", '$' + std::string(whole)};
    const ShellWord value = value_of(std::string(inside.substr(0, name_size(inside))));
    return has_default && value.text.empty() ? ShellWord{std::string(modifier.substr(2))} : value;
  }

  void read_word(ShellWord& word) {
    char quote = 0;
    while (!rest_.empty() && (quote != 0 || !ends_word(rest_.front()))) {
      const char c = take(1).front();
      if (c == quote || (quote == 0 && (c == '"' || c == '\''))) {
        quote = quote == 0 ? c : '\0';
      } else if (quote != '\'' && c == '\\' && (quote == 0 || rest_.find_first_of("\n\"\\$`") == 0)) {
        if (const std::string_view next = take(1); next != "\n") word.text += next;
      } else if (quote != '\'' && (c == '$' || c == '`')) {
        const ShellWord part = c == '$' ? expansion() : ShellWord{"", "a command in backquotes"};
        word.text += part.text;
        if (word.unknown.empty()) word.unknown = part.unknown;
      } else {
        word.text += c;
      }
      if (word.text.size() > 1'000'000) throw InputError("a value in the script passes 1 MB, the limit");
    }
    if (quote != 0) throw InputError("a quote is never closed, at {:.60}", word.text);
  }

  std::string_view rest_;
  std::span<const std::string> wanted_;
  std::map<std::string, ShellWord> variables_;
};

}  // namespace

std::map<std::string, std::string> script_assignments(std::string_view script,
                                                      std::span<const std::string> wanted) {
  std::map<std::string, std::string> values;
  for (const auto& [name, value] : ScriptReader(script, wanted).assignments()) {
    if (std::ranges::count(wanted, name) == 0) continue;
    if (!value.unknown.empty())
      throw InputError(
          "{} depends on {:.60}, which is not known here; export that, or run the script and check the "
          "variables",
          name, value.unknown);
    values[name] = value.text;
  }
  return values;
}

}  // namespace stridewise::xla
