#include "lab/measure/metadata.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"

namespace stridewise {
namespace {

std::vector<std::string> items_of_value(const Json& value, bool commas_separate) {
  std::vector<std::string> items;
  if (value.is_array()) {
    for (const Json& item : value) items.emplace_back(trim(plain_text(item)));
  } else {
    std::string text = plain_text(value);
    if (commas_separate) std::ranges::replace(text, ',', ':');
    items = split(text, ':');
  }
  std::erase(items, "");
  return items;
}

std::vector<AxisOrder> orders_under(const Json& file, const std::string& key, const fs::path& path) {
  if (!file.contains(key)) {
    throw InputError("{} has no {}; add it, with orders such as \"0,2,1,3:0,2,3,1\"", path.string(), key);
  }
  const Json& value = file[key];
  const std::string source = fmt::format("{} in {}", key, path.string());
  // [0, 2, 1, 3] is one order, and the commas of "0213,0231" can only lie between orders.
  if (value.is_array() && !value.empty() && value.front().is_number())
    return {parse_axis_order(dump_json(value), source)};
  const std::vector<std::string> pieces = items_of_value(value, true);
  const bool short_form =
      std::ranges::all_of(pieces, [](const std::string& piece) { return piece.size() == 4; });
  std::vector<AxisOrder> orders;
  for (const std::string& item : items_of_value(value, short_form))
    orders.push_back(parse_axis_order(item, source));
  if (orders.empty()) throw InputError("{} is empty; give at least one order", source);
  return orders;
}

std::vector<std::string> order_keys_of(const Json& file) {
  std::vector<std::string> parts = {kPrefillOrderKeys.keys, kPrefillOrderKeys.values, kArOrderKeys.keys,
                                    kArOrderKeys.values};
  if (file.contains(kPrefillOrdersKey) || file.contains(kArOrdersKey) ||
      std::ranges::none_of(parts, [&](const std::string& key) { return file.contains(key + "_list"); }))
    return {kPrefillOrderKeys.cache, kArOrderKeys.cache};
  return parts;
}

}  // namespace

Metadata read_metadata(const fs::path& path) {
  Json file = read_json(path, kLargestJsonSettings);
  if (!file.is_object()) {
    throw InputError("{} must hold a JSON object with {} and {}", path.string(), kPrefillOrdersKey,
                     kArOrdersKey);
  }
  const std::vector<std::string> keys = order_keys_of(file);
  for (const auto& item : file.items()) {
    if (keys.size() == 2 && is_part_order_key(item.key().substr(0, item.key().rfind("_list"))))
      warn("{}: {} is only a label beside the lists for whole caches", path.string(), item.key());
  }
  const char* ids_key = keys.size() == 2 ? kIdsKey : kKeyValueIdsKey;
  std::vector<std::string> ids = items_of_value(file.value(ids_key, Json("")), true);
  std::vector<size_t> lengths;
  if (!ids.empty()) {
    file[ids_key] = join(ids, ":");
    lengths.push_back(ids.size());
  }
  std::map<std::string, std::vector<AxisOrder>> lists;
  for (const std::string& key : keys) {
    lists[key] = orders_under(file, key + "_list", path);
    file[key + "_list"] = join(lists[key], ":", order_text);
    lengths.push_back(lists[key].size());
  }
  const auto [fewest, most] = std::ranges::minmax(lengths);
  if (fewest != most) {
    warn("the lists in {} are walked in step, and the shortest has {} of the longest's {} entries",
         path.string(), fewest, most);
  }
  Metadata metadata;
  for (size_t i = 0; i < fewest; ++i) {
    LayoutPair& pair = metadata.pairs.emplace_back(LayoutPair{ids.empty() ? "" : ids[i]});
    for (const std::string& key : keys) pair.orders.emplace_back(key, order_text(lists[key][i]));
  }
  for (const auto& item : file.items()) metadata.labels.emplace_back(item.key(), plain_text(item.value()));
  return metadata;
}

}  // namespace stridewise
