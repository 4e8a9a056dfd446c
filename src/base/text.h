// Small string helpers.
#pragma once

#include <charconv>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

std::string_view trim(std::string_view text);
std::string to_lower(std::string_view text);

bool is_among(std::string_view word, std::initializer_list<std::string_view> words);

/// The trimmed pieces between separators, empty ones included.
std::vector<std::string> split(std::string_view text, char separator);
std::string join(std::span<const std::string> pieces, std::string_view separator);

template <typename Items, typename ToText>
std::string join(const Items& items, std::string_view separator, const ToText& to_text) {
  std::vector<std::string> pieces;
  pieces.reserve(items.size());
  for (const auto& item : items) pieces.emplace_back(std::invoke(to_text, item));
  return join(pieces, separator);
}

/// Visits each line, trimmed and empty ones included, without holding them all. A line ends at LF, CR or
/// both.
void each_line(std::string_view text, const std::function<void(std::string_view)>& visit);

/// The number that the whole text spells, if it is one of that type.
template <typename Number>
std::optional<Number> parse_number(std::string_view text) {
  Number number{};
  const auto [stop, error] = std::from_chars(text.begin(), text.end(), number);
  return error == std::errc() && stop == text.end() ? std::optional(number) : std::nullopt;
}

/// The candidate with the smallest edit distance from `name`; empty if there are none.
std::string nearest(std::string_view name, std::span<const std::string> candidates);

/// "143.0 MB", "16.06 GB": powers of 1000, as MaxText counts.
std::string bytes_text(double bytes);
std::string bytes_text(std::integral auto bytes) { return bytes_text(static_cast<double>(bytes)); }

/// "6,738,415,616".
std::string with_thousands(int64_t count);

/// "1 run", "2 runs".
std::string count_text(size_t count, std::string_view noun);

}  // namespace stridewise
