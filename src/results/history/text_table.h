#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

using TextRows = std::vector<std::vector<std::string>>;

/// Rows as aligned columns, the first being the titles. A column that is empty below its title is left out.
std::string aligned_table(const TextRows& rows);

/// With a `?` for each control character, so that text from a file cannot steer the terminal.
std::string printable(std::string_view text);

}  // namespace stridewise
