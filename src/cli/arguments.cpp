#include "cli/arguments.h"

#include <charconv>
#include <cmath>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/options.h"
#include "lab/history/significance.h"

namespace stridewise {

Arguments::Arguments(std::vector<std::string> given, size_t most_files) {
  refuse_options(given, "the options are --json and --help, and settings are key=value");
  for (std::string& word : given) {
    const size_t equals = word.find('=');
    if (equals == std::string::npos || (words.size() < most_files && is_present(word))) {
      words.push_back(std::move(word));
    } else {
      keys.emplace_back(word.substr(0, equals), word.substr(equals + 1));
    }
  }
}

std::string Arguments::take(std::string_view key) {
  std::string last;
  for (const auto& [name, value] : keys) {
    if (name == key) last = value;
  }
  std::erase_if(keys, [&](const auto& entry) { return entry.first == key; });
  return last;
}

double Arguments::take_threshold() {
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

void Arguments::refuse_other_keys(std::string_view command, const std::vector<std::string>& allowed) const {
  if (keys.empty()) return;
  const std::string& key = keys.front().first;
  throw InputError("{} has no key {}; did you mean {}?", command, key, nearest(key, allowed));
}

}  // namespace stridewise
