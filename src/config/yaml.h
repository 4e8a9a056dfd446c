// YAML as text. Scalars stay as they were typed, since only a key knows whether `0213` is a number.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"

namespace stridewise {

struct YamlEntry {
  std::string name;   ///< the entries of a `sweep:` map are named `sweep.KEY`
  std::string value;  ///< empty for null; JSON text for a list or map
  bool nested = false;
  int line = 0;
};

/// The top-level entries of a file, in order.
std::vector<YamlEntry> read_yaml_entries(const fs::path& path);

/// Any YAML value as JSON text. `source` names it in errors.
std::string yaml_value_as_json(std::string_view text, std::string_view source);

/// The items of `[a, [b, c]]`, each in the form of `YamlEntry::value`.
std::vector<std::string> yaml_list_items(std::string_view text, std::string_view source);

}  // namespace stridewise
