#include "results/history/text_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace stridewise {

std::string aligned_table(const TextRows& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (size_t column = 0; column < widths.size(); ++column) {
    for (size_t row = 1; row < rows.size(); ++row)
      widths[column] = std::max(widths[column], rows[row][column].size());
    if (widths[column] > 0) widths[column] = std::max(widths[column], rows.front()[column].size());
  }
  std::string table;
  for (const std::vector<std::string>& row : rows) {
    std::string line;
    for (size_t column = 0; column < widths.size(); ++column) {
      if (widths[column] > 0) line += fmt::format("{:<{}}  ", printable(row[column]), widths[column]);
    }
    table += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return table;
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return shown;
}

}  // namespace stridewise
