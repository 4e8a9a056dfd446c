#include "xla/pjrt/last_words.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>

#include "base/text.h"

namespace stridewise::xla {

std::string last_words(const ChildResult& child, const Remedies& remedies) {
  std::vector<std::string> lines = split(child.err, '\n');
  std::erase(lines, "");
  // A stack trace may follow the cause.
  const auto fatal = std::ranges::find_if(lines, [](const std::string& line) {
    return line.starts_with("F0") || line.starts_with("F1") || line.starts_with("ERROR:") ||
           line.starts_with("LLVM ERROR");
  });
  if (fatal != lines.end()) return *fatal;
  if (child.signal == SIGSEGV || child.signal == SIGBUS) return std::string(remedies.for_crash);
  if (child.signal == SIGKILL)
    return fmt::format("this machine may have run out of memory; {}", remedies.for_memory);
  return lines.empty() ? "it said nothing" : lines.back();
}

}  // namespace stridewise::xla
