#include "base/shell.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/text.h"

namespace stridewise {
namespace {

bool is_plain_in_shell(char character) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
         std::string_view("-_=.,/:+@%").find(character) != std::string_view::npos;
}

}  // namespace

std::string in_single_quotes(std::string_view text) {
  std::string quoted = "'";
  for (const char character : text) quoted += character == '\'' ? "'\\''" : std::string(1, character);
  return quoted + '\'';
}

std::string quote_for_shell(std::string_view text) {
  const size_t special = std::ranges::find_if_not(text, is_plain_in_shell) - text.begin();
  if (special == text.size() && !text.empty()) return std::string(text);
  const size_t equals = text.find('=');
  const size_t bare = equals < special ? equals + 1 : 0;
  return std::string(text.substr(0, bare)) + in_single_quotes(text.substr(bare));
}

std::string shell_line(std::span<const std::string> words) {
  std::vector<std::string> quoted;
  std::ranges::transform(words, std::back_inserter(quoted), quote_for_shell);
  return join(quoted, " ");
}

std::string failure_text(const ChildResult& result) {
  constexpr size_t kLongest = 500;
  std::vector<std::string> lines = split(result.out + '\n' + result.err, '\n');
  std::erase(lines, "");
  if (lines.empty()) return ending_text(result);
  const auto first = std::find_if(lines.begin(), lines.end() - 1, [](const std::string& line) {
    return to_lower(line).find("error") != std::string::npos;
  });
  return join(std::span(first, lines.end()), " ").substr(0, kLongest);
}

}  // namespace stridewise
