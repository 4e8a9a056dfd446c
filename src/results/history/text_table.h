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

/// "1 run", "2 runs".
std::string count_text(size_t count, std::string_view noun);

}  // namespace stridewise
