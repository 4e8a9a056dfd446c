#include "lab/search/shortlist.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <system_error>

#include "base/text.h"
#include "lab/measure/metadata.h"

namespace stridewise {
namespace {

fs::path shortlist_path(const fs::path& folder, size_t index) {
  return folder / (index == 0 ? "shortlist.json" : fmt::format("shortlist-{}.json", index + 1));
}

// MaxText takes only strings, and copies every key to its rows.
Json metadata_json(const ShortlistFile& file, const std::vector<const Row*>& rows) {
  const auto list_of = [&](const char* key) {
    return join(rows, ":", [&](const Row* row) { return row->dimension(key); });
  };
  return {{"accelerator", file.target},
          {"flatten_microbenchmark_results", "true"},
          {kIdsKey, list_of("two_axis_order_product_id")},
          {kPrefillOrdersKey, list_of(kPrefillOrderKey)},
          {kArOrdersKey, list_of(kArOrderKey)},
          {"shortlist_from", "compiler estimates, not measurements"},
          {"shortlist_arguments", arguments_text(file.settings)}};
}

}  // namespace

std::vector<ShortlistFile> write_shortlist(const SweepResult& result, const TargetRanking& ranking) {
  std::vector<ShortlistFile> files;
  std::vector<std::vector<const Row*>> rows_of_file;
  for (const RankedProgram& program : ranking.programs) {
    if (!program.is_shortlisted()) continue;
    const size_t point = program.points.front();
    Overrides settings = without_orders(result.points[point].settings);
    std::erase_if(settings, [](const auto& setting) { return setting.first == "target"; });
    const auto takes_it = [&](const ShortlistFile& file) {
      return file.settings == settings && file.target == program.target;
    };
    const size_t index = std::ranges::find_if(files, takes_it) - files.begin();
    if (index == files.size()) {
      files.push_back({shortlist_path(result.folder, index), settings, program.target});
      rows_of_file.emplace_back();
    }
    ++files[index].pairs;
    rows_of_file[index].push_back(&result.rows[point]);
  }
  for (size_t i = 0; i < files.size(); ++i)
    write_file(files[i].path, dump_json(metadata_json(files[i], rows_of_file[i]), 2) + '\n');

  // An earlier sweep under this run's name may have left more.
  std::error_code ignored;
  size_t stale = files.size();
  while (fs::remove(shortlist_path(result.folder, stale), ignored)) ++stale;
  return files;
}

}  // namespace stridewise
