#include "base/log.h"

#include <unistd.h>

#include <cstdio>
#include <mutex>
#include <set>
#include <string>

namespace stridewise {

void write_to_standard_error(std::string_view text) { std::fwrite(text.data(), 1, text.size(), stderr); }

void log_line(std::string_view label, std::string_view text) {
  static std::mutex mutex;
  static std::set<std::string> printed;  // a sweep would otherwise repeat each note at every point
  const std::scoped_lock lock(mutex);
  constexpr size_t kMostRemembered = 10'000;
  if (printed.size() == kMostRemembered) printed.clear();
  const auto [line, is_new] = printed.insert(fmt::format("{}: {}", label, text));
  if (!is_new) return;
  const char* erase_progress_bar = isatty(STDERR_FILENO) != 0 ? "\r\033[K" : "";
  write_to_standard_error(fmt::format("{}{}\n", erase_progress_bar, *line));
}

}  // namespace stridewise
