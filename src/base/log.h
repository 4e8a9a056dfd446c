// Notes and warnings. They go to standard error, so standard output holds only results.
#pragma once

#include <fmt/core.h>

#include <string_view>
#include <utility>

namespace stridewise {

/// Never throws: a run must not end because nobody can read its notes.
void write_to_standard_error(std::string_view text);

/// Prints `label: text` on a line of its own, above any progress bar. A repeated line is printed once.
void log_line(std::string_view label, std::string_view text);

template <typename... Args>
void note(fmt::format_string<Args...> format, Args&&... args) {
  log_line("note", fmt::format(format, std::forward<Args>(args)...));
}

template <typename... Args>
void warn(fmt::format_string<Args...> format, Args&&... args) {
  log_line("warning", fmt::format(format, std::forward<Args>(args)...));
}

}  // namespace stridewise
