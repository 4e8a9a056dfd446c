// Writes docs/keys.md from the table of keys, and holds the page to it.
#include <fmt/format.h>
#include <gtest/gtest.h>

#include <cstdlib>

#include "base/files.h"
#include "base/text.h"
#include "config/keys.h"
#include "config/presets.h"
#include "config/values.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

std::string code_or_empty(std::string_view value) { return value.empty() ? "" : fmt::format("`{}`", value); }

std::string markdown_table(const KeyGroup& group) {
  const bool derived = group.keys.front().use == KeyUse::derived;
  std::string table =
      derived ? "| Key | From |\n|---|---|\n" : "| Key | Default | Values | Meaning |\n|---|---|---|---|\n";
  for (const Key& key : group.keys) {
    table += derived ? fmt::format("| `{}` | {} |\n", key.name, key.help)
                     : fmt::format("| `{}` | {} | {} | {} |\n", key.name, code_or_empty(key.default_value),
                                   allowed_values_text(key), key.help);
  }
  return table;
}

std::string keys_markdown() {
  std::string page;
  for (const KeyGroup& group : key_groups())
    page += fmt::format("## {}\n\n{}\n", group.title, markdown_table(group));
  std::vector<std::string> refused;
  for (const Key& key : other_maxtext_keys()) {
    if (key.use == KeyUse::refused) refused.push_back(fmt::format("`{}={}`", key.name, key.default_value));
  }
  return page + fmt::format(
                    "## Presets\n\n`{}`.\n\n## Keys that must keep their default\n\n"
                    "Another value would change the mathematics in a way that is not built, and is "
                    "refused.\n\n{}.\n",
                    join(preset_names(), "`, `"), join(refused, ", "));
}

TEST(KeyTable, TheReferencePageIsCurrent) {
  const auto path = data_path("../../docs/keys.md");
  const std::string page = read_text(path);
  const std::string current = page.substr(0, page.find("-->\n") + 4) + "\n" + keys_markdown();
  if (std::getenv("STRIDEWISE_UPDATE_DOCS") != nullptr) write_file(path, current);
  EXPECT_TRUE(read_text(path) == current) << "run this test with STRIDEWISE_UPDATE_DOCS=1";
}

}  // namespace
}  // namespace stridewise::testing
