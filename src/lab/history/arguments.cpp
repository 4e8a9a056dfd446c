#include "lab/history/arguments.h"

#include <charconv>
#include <cmath>
#include <filesystem>

#include "base/error.h"
#include "base/text.h"
#include "lab/history/significance.h"

namespace stridewise {

HistoryArguments::HistoryArguments(std::span<const std::string> given) {
  for (const std::string& word : given) {
    const size_t equals = word.find('=');
    if (word.starts_with('-'))
      throw InputError("unknown option {}: the options are --json and --help, and settings are key=value",
                       word.substr(0, equals));
    if (std::error_code error; equals == std::string::npos || std::filesystem::exists(word, error)) {
      words.push_back(word);
    } else {
      keys.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    }
  }
}

std::string HistoryArguments::take(std::string_view key) {
  std::string last;
  for (const auto& [name, value] : keys) {
    if (name == key) last = value;
  }
  std::erase_if(keys, [&](const auto& entry) { return entry.first == key; });
  return last;
}

double HistoryArguments::take_threshold() {
  const std::string text = take("threshold");
  if (text.empty()) return kDefaultThreshold;
  double number = -1;
  const char* end = text.data() + text.size();
  const std::string_view unit = trim({std::from_chars(text.data(), end, number).ptr, end});
  if (unit == "%" && number >= 0 && std::isfinite(number)) return number / 100;
  if (unit.empty() && number >= 0 && number < 1) return number;
  throw InputError(
      "threshold={} is not clear; write a percentage such as 10%, or a share below 1 such as 0.1", text);
}

void HistoryArguments::refuse_other_keys(std::string_view command,
                                         const std::vector<std::string>& allowed) const {
  if (keys.empty()) return;
  const std::string& key = keys.front().first;
  throw InputError("{} has no key {}; did you mean {}?", command, key, nearest(key, allowed));
}

}  // namespace stridewise
