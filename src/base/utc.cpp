#include "base/utc.h"

#include <fmt/chrono.h>

#include <ctime>

#include "base/text.h"

namespace stridewise {
namespace {

std::string time_text(std::time_t seconds) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::gmtime(seconds));
}

}  // namespace

std::string utc_time_of(const std::string& text) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), "%Y-%m-%d", &parts);
  if (rest == nullptr) return "";
  const auto read_if_there = [&](const char* format) {
    std::tm longer = parts;
    const char* after = strptime(rest, format, &longer);
    if (after == nullptr) return;
    rest = after;
    parts = longer;
  };
  for (const char* format : {"T%H:%M", " %H:%M", ":%S"}) read_if_there(format);
  if (*rest == '.') rest += std::strspn(rest, ".0123456789");
  read_if_there("%z");
  if (*rest != '\0' && trim(rest) != "UTC") return "";
  const long zone = parts.tm_gmtoff;
  return time_text(timegm(&parts) - zone);
}

std::string utc_time_now() { return time_text(std::time(nullptr)); }

int64_t utc_seconds(const std::string& time) {
  std::tm parts{};
  strptime(time.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  return timegm(&parts);
}

}  // namespace stridewise
