// Small string helpers.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

/// The trimmed pieces between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

/// The candidate with the smallest edit distance from `name`; empty if there are none.
std::string nearest(std::string_view name, std::span<const std::string> candidates);

/// "143.0 MB", "16.06 GB": powers of 1000, as MaxText counts.
std::string bytes_text(double bytes);

}  // namespace stridewise
