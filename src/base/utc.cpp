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
  if (*rest != '\0' && std::strchr("T_-,.", *rest) != nullptr) ++rest;
  read_first_of({" %I:%M:%S %p", " %I:%M %p", " %H:%M:%S", " %H:%M", "%H-%M-%S", "%H-%M", "%H_%M_%S", "%H_%M",
                 " %H%M%S", " %H%M"});
  if (*rest == '.' || *rest == ',') rest += std::strspn(rest, ".,0123456789");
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

// Takes out a zone's abbreviation, wherever it stands, and puts its offset at the end.
std::string with_numeric_zone(std::string text) {
  for (const std::string& zone :
       split("UTC GMT PST-08 PDT-07 MST-07 MDT-06 CST-06 CDT-05 EST-05 EDT-04 BST+01 CET+01 JST+09 CEST+02",
             ' ')) {
    const std::string name = ' ' + zone.substr(0, zone.find_first_of("+-"));
    if (const size_t at = text.find(name); at != std::string::npos)
      return text.erase(at, name.size()) + ' ' + zone.substr(name.size() - 1);
  }
  return text;
}

}  // namespace

std::string utc_time_of(const std::string& typed, DateOrder order) {
  const std::string text = with_numeric_zone(typed);
  const double number = parse_number<double>(trim(text)).value_or(0);
  for (const double unit :
       {1.0, 1e3, 1e6, 1e9}) {  // from 2001 to 2033, which no date in digits alone can be taken for
    if (number >= 1e9 * unit && number < 2e9 * unit)
      return time_text(static_cast<std::time_t>(number / unit));
  }
  std::string time = time_in_any_of(
      text, {"%Y-%m-%d", "%Y/%m/%d", "%Y.%m.%d", "%Y_%m_%d", "%d.%m.%Y", "%d %b %Y", "%d-%b-%Y", "%b %d, %Y",
             "%b %d %Y", "%a, %d %b %Y", "%a %b %d %T %Y", "%a %b %d %r %Y", "%a %d %b %Y", "%d-%b-%y"});
  if (time.empty() && std::strspn(text.c_str(), "0123456789") >= 8) time = time_in_format(text, "%Y%m%d");
  if (!time.empty()) return time;
  std::string day_first =
      order == DateOrder::month_first ? "" : time_in_any_of(text, {"%d/%m/%Y", "%d-%m-%Y", "%d/%m/%y"});
  std::string month_first =
      order == DateOrder::day_first ? "" : time_in_any_of(text, {"%m/%d/%Y", "%m-%d-%Y", "%m/%d/%y"});
  if (day_first.empty() || day_first == month_first) return month_first;
  if (month_first.empty()) return day_first;
  throw InputError("the date {} may be {:.10} or {:.10}; write the year first", typed, day_first,
                   month_first);
}

std::string utc_time_now() { return time_text(std::time(nullptr)); }

int64_t utc_seconds(const std::string& time) {
  std::tm parts{};
  strptime(time.c_str(), "%Y-%m-%d %H:%M:%S", &parts);
  return timegm(&parts);
}

}  // namespace stridewise
