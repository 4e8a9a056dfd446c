#include "base/text_table.h"

#include <fmt/core.h>

#include <algorithm>
#include <cctype>

namespace stridewise {

std::string aligned_rows(const TextRows& rows, std::string_view alignments, std::string_view indent) {
  std::vector<size_t> widths(alignments.size());
  for (const auto& row : rows) {
    for (size_t i = 0; i < row.size(); ++i) widths.at(i) = std::max(widths.at(i), row[i].size());
  }
  std::string text;
  for (const auto& row : rows) {
    std::string line(indent);
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      line += alignments[i] == '>' ? fmt::format("{:>{}}  ", printable(row[i]), widths[i])
                                   : fmt::format("{:<{}}  ", printable(row[i]), widths[i]);
    }
    text += line.substr(0, line.find_last_not_of(' ') + 1) + '\n';
  }
  return text;
}

std::string aligned_table(TextRows rows) {
  std::vector<std::string>& titles = rows.front();
  for (size_t i = 0; i < titles.size(); ++i) {
    if (std::all_of(rows.begin() + 1, rows.end(), [&](const auto& row) { return row[i].empty(); }))
      titles[i].clear();
  }
  return aligned_rows(rows, std::string(titles.size(), '<'), "");
}

std::string printable(std::string_view text) {
  std::string shown(text);
  std::ranges::replace_if(
      shown, [](unsigned char letter) { return std::iscntrl(letter) != 0; }, '?');
  return shown;
}

}  // namespace stridewise
