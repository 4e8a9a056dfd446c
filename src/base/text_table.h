#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

using TextRows = std::vector<std::vector<std::string>>;

/// Lines up the cells. `alignments` has `<` or `>` for each column; a column that is empty is left out.
std::string aligned_rows(const TextRows& rows, std::string_view alignments, std::string_view indent = "  ");

/// Rows as aligned columns, the first being the titles. A column that is empty below its title is left out.
std::string aligned_table(TextRows rows);

/// With a `?` for each control character, so that text from a file cannot steer the terminal.
std::string printable(std::string_view text);

}  // namespace stridewise
