#include "lab/rows/clean_row.h"

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>
#include <string>
#include <utility>

#include "base/log.h"
#include "base/text.h"
#include "lab/rows/old_names.h"

namespace stridewise {
namespace {

bool names_a_secret(const std::string& key) {
  const std::string name = to_lower(key);
  return name == "token" ||
         std::ranges::any_of(std::array{"access_token", "auth_token", "hf_token", "api_key", "password",
                                        "secret", "credential"},
                             [&](const char* word) { return name.find(word) != std::string::npos; });
}

// MaxText saves its whole config in each row, `hf_access_token` included.
std::string config_without_secrets(const std::string& text) {
  if (!names_a_secret(text)) return text;
  const Json config = parse_python_json(text, "a row's config");
  if (!config.is_object()) {
    warn("a {} that is not JSON is left out, because it may hold a secret", kConfigDimension);
    return "{}";
  }
  Json kept = config;
  for (const auto& item : config.items()) {
    if (names_a_secret(item.key())) kept.erase(item.key());
  }
  return dump_json(kept);
}

}  // namespace

Row without_secrets(Row row) {
  std::erase_if(row.dimensions, [](const auto& dimension) { return names_a_secret(dimension.first); });
  if (row.has_dimension(kConfigDimension))
    row.set_dimension(kConfigDimension, config_without_secrets(row.dimension(kConfigDimension)));
  return row;
}

Row clean_row(Row row) {
  row.metrics = with_current_names(row.metrics);
  return without_secrets(std::move(row));
}

}  // namespace stridewise
