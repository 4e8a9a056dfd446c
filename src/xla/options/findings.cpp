#include "xla/options/findings.h"

#include <fmt/core.h>

#include <array>
#include <cctype>

namespace stridewise::xla {

std::vector<Flag> flags_in(const SourcedFlags& flags, Channel channel) {
  std::vector<Flag> found;
  for (const SourcedFlag& given : flags) {
    if (given.channel == channel) found.push_back(given.flag);
  }
  return found;
}

std::string_view problem_name(Problem problem) {
  constexpr auto kNames = std::to_array<std::string_view>(
      {"bad_value", "removed", "misspelt", "unknown", "malformed", "dropped", "unreadable", "wrong_variable",
       "blank", "no_effect", "deprecated", "unverified"});
  static_assert(kNames.size() == static_cast<size_t>(Problem::unverified) + 1);
  return kNames.at(static_cast<size_t>(problem));
}

std::string Finding::text() const {
  return on_one_line(word.empty() ? fmt::format("{}: {}", origin, message)
                                  : fmt::format("{}: {}: {}", origin, word, message));
}

Finding finding_about(const SourcedFlag& given, Problem problem, std::string message) {
  return {problem, given.origin, flag_word(given.flag), std::move(message)};
}

std::string on_one_line(std::string_view text) {
  std::string line;
  for (const char letter : text) {
    if (letter == '\n') {
      line += "\\n";
    } else if (std::iscntrl(static_cast<unsigned char>(letter)) != 0) {
      line += fmt::format("\\x{:02x}", static_cast<int>(letter));
    } else {
      line += letter;
    }
  }
  return line;
}

}  // namespace stridewise::xla
