#include "base/progress.h"

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>
#include <utility>

#include "base/clock.h"
#include "base/log.h"

namespace stridewise {
namespace {

std::string time_left_text(double seconds) {
  const long whole = std::lround(seconds);
  if (whole >= 3600) return fmt::format("{}h{:02}m left", whole / 3600, whole / 60 % 60);
  if (whole >= 60) return fmt::format("{}m{:02}s left", whole / 60, whole % 60);
  return fmt::format("{}s left", whole);
}

}  // namespace

Progress::Progress(std::string label, double total, double already_done)
    : label_(std::move(label)),
      total_(total),
      already_done_(already_done),
      started_(now_seconds()),
      last_shown_(started_),
      on_terminal_(isatty(STDERR_FILENO) != 0) {}

Progress::~Progress() {
  if (on_terminal_) std::fputs("\r\033[K", stderr);
}

void Progress::update(double done, std::string_view detail) {
  const double now = now_seconds();
  if (now - last_shown_ < (on_terminal_ ? 0.1 : 5.0) || total_ <= 0 || done <= already_done_) return;
  last_shown_ = now;
  const double share = std::min(done / total_, 1.0);
  const double left = (now - started_) / (done - already_done_) * std::max(total_ - done, 0.0);
  const std::string status =
      fmt::format("{:3.0f}%, {}{}{}", 100 * share, time_left_text(left), detail.empty() ? "" : "  ", detail);
  if (on_terminal_) {
    constexpr size_t kBarWidth = 20;
    const std::string bar(static_cast<size_t>(share * kBarWidth), '#');
    // Wrapping is off while the line is drawn: a wrapped line could not be redrawn in place.
    write_to_standard_error(
        fmt::format("\r\033[K\033[?7l{} [{:.<{}}] {}\033[?7h", label_, bar, kBarWidth, status));
  } else {
    write_to_standard_error(fmt::format("{}: {}\n", label_, status));
  }
}

}  // namespace stridewise
