#include "base/utc.h"

#include <fmt/chrono.h>

#include <cstring>
#include <ctime>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

std::string time_text(std::time_t seconds) {
  return fmt::format("{:%Y-%m-%d %H:%M:%S}", fmt::gmtime(seconds));
}

// Empty unless the text is a real date in this format, followed by nothing but a time and a zone.
std::string time_in_format(const std::string& text, const char* date_format) {
  std::tm parts{};
  const char* rest = strptime(text.c_str(), date_format, &parts);
  const auto read_first_of = [&](std::initializer_list<const char*> formats) {
    for (const char* format : formats) {
      std::tm longer = parts;
      const char* after = strptime(rest, format, &longer);
      if (after == nullptr) continue;
      rest = after;
      parts = longer;
      return;
    }
  };
  if (rest == nullptr || parts.tm_year < 70 || parts.tm_year > 299) return "";
  if (*rest != '\0' && std::strchr("T_-,", *rest) != nullptr) ++rest;
  read_first_of(
      {" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M", "%H-%M-%S", "%H-%M", " %H%M%S", " %H%M"});
  if (*rest == '.' || *rest == ',') rest += std::strspn(rest, ".,0123456789");
  read_first_of({" UTC", " GMT"});
  read_first_of({"%z"});
  const long zone = parts.tm_gmtoff;
  const int day = parts.tm_mday;
  const std::time_t seconds = timegm(&parts);
  return trim(rest).empty() && parts.tm_mday == day ? time_text(seconds - zone) : "";
}

std::string time_in_any_of(const std::string& text, std::initializer_list<const char*> formats) {
  for (const char* format : formats) {
    if (std::string time = time_in_format(text, format); !time.empty()) return time;
  }
  return "";
}

}  // namespace

std::string utc_time_of(const std::string& text, DateOrder order) {
  const double number = parse_number<double>(trim(text)).value_or(0);
  for (const double unit : {1.0, 1e3}) {  // from 2001 to 2033, which no date in digits alone can be taken for
    if (number >= 1e9 * unit && number < 2e9 * unit)
      return time_text(static_cast<std::time_t>(number / unit));
  }
  std::string time = time_in_any_of(
      text, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y_%m_%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y",
             "%b %d %Y", "%a, %d %b %Y", "%a %b %d %T %Y", "%a %b %d %T UTC %Y"});
  if (time.empty() && std::strspn(text.c_str(), "0123456789") >= 8) time = time_in_format(text, "%Y%m%d");
  if (!time.empty()) return time;
  std::string day_first =
      order == DateOrder::month_first ? "" : time_in_any_of(text, {"%d/%m/%Y", "%d-%m-%Y"});
  std::string month_first =
      order == DateOrder::day_first ? "" : time_in_any_of(text, {"%m/%d/%Y", "%m-%d-%Y"});
  if (day_first.empty() || day_first == month_first) return month_first;
  if (month_first.empty()) return day_first;
  throw InputError("the date {} may be {:.10} or {:.10}; write the year first", text, day_first, month_first);
}

std::string utc_time_now() { return time_text(std::time(nullptr)); }

int64_t utc_seconds(const std::string& time) {
  std::tm parts{};
  strptime(time.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  return timegm(&parts);
}

}  // namespace stridewise
