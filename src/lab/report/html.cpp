#include "lab/report/html.h"
#include "base/text.h"

#include <fmt/core.h>

#include <cmath>

namespace stridewise::report {

std::string escaped(std::string_view text) {
  std::string html;
  for (const char character : text) {
    switch (character) {
      case '&': html += "&amp;"; break;
      case '<': html += "&lt;"; break;
      case '>': html += "&gt;"; break;
      case '"': html += "&quot;"; break;
      case '\'': html += "&#39;"; break;
      default: html += static_cast<unsigned char>(character) < ' ' ? ' ' : character;
    }
  }
  return html;
}

std::string code(std::string_view text) { return "<code>" + escaped(text) + "</code>"; }

std::string caption(std::string_view html) { return fmt::format("<p class=caption>{}</p>\n", html); }

std::string section(std::string_view id, std::string_view title_text, std::string_view html) {
  return fmt::format("<section id={}>\n<h2>{}</h2>\n{}</section>\n", id, escaped(title_text), html);
}

std::string figure_text(double value) {
  if (!(value >= 100 && value < 1e15)) return fmt::format("{:.3g}", value);
  return with_thousands(std::llround(value));
}

}  // namespace stridewise::report
