#include "lab/measure/points.h"

#include <algorithm>
#include <cctype>
#include <map>

#include "base/error.h"
#include "base/log.h"
#include "base/shell.h"
#include "base/text.h"
#include "config/keys.h"

namespace stridewise {
namespace {

constexpr size_t kMostPoints = 100'000;

bool is_order_key(std::string_view key) { return key == kPrefillOrderKey || key == kArOrderKey; }

bool is_plain_character(char character, std::string_view punctuation) {
  return std::isalnum(static_cast<unsigned char>(character)) != 0 ||
         punctuation.find(character) != std::string_view::npos;
}

SweepPoint point_of_pair(const LayoutPair& pair) {
  if (pair.orders.size() == 2) return {.settings = pair.orders, .pair_id = pair.id};
  const auto order = [&](size_t i) { return parse_axis_order(pair.orders[i].second, pair.orders[i].first); };
  return {.settings = pair.orders,
          .key_value_id = pair.id.empty() ? std::to_string(order_pair_id(order(2), order(3))) : pair.id};
}

std::vector<SweepPoint> cross(const std::vector<SweepPoint>& points, const std::vector<Overrides>& steps) {
  if (points.size() * steps.size() > kMostPoints) {
    throw InputError("the sweep has more than {} points; sweep fewer axes at a time", kMostPoints);
  }
  std::vector<SweepPoint> crossed;
  for (const SweepPoint& point : points) {
    for (const Overrides& step : steps) {
      Overrides& settings = crossed.emplace_back(point).settings;
      settings.insert(settings.end(), step.begin(), step.end());
    }
  }
  return crossed;
}

CacheOrders orders_at(const SweepPoint& point, const Config& config, const OrderKeys& names) {
  const bool has_parts =
      config.origin(names.values) != Origin::builtin || config.demanded(names.cache) ||
      std::ranges::any_of(point.settings, is_part_order_key, &Overrides::value_type::first);
  if (!has_parts) {  // which spares most sweeps a config for each point
    const auto swept = std::ranges::find(point.settings, names.cache, &Overrides::value_type::first);
    const AxisOrder order = parse_axis_order(
        swept != point.settings.end() ? swept->second : config.text(names.cache), names.cache);
    return {order, order};
  }
  Overrides orders = point.settings;
  std::erase_if(orders, [](const auto& setting) { return !is_cache_order_key(setting.first); });
  const Config at = config.with(orders);
  const char* values = at.text(names.values).empty() ? names.cache : names.values;
  return {parse_axis_order(at.text(names.cache), names.cache), parse_axis_order(at.text(values), values)};
}

// "0213", or "0231.0213" for keys and values.
std::string orders_tag(const CacheOrders& orders) {
  return order_digits(orders.keys) + (orders.are_apart() ? "." + order_digits(orders.values) : "");
}

// MaxText's id of the two orders, and the orders.
std::string layout_tag(SweepPoint& point, const Config& config) {
  const CacheOrders prefill = orders_at(point, config, kPrefillOrderKeys);
  const CacheOrders autoregressive = orders_at(point, config, kArOrderKeys);
  if (point.pair_id.empty()) point.pair_id = std::to_string(order_pair_id(prefill.keys, autoregressive.keys));
  return fmt::format("{}-{}-{}", point.key_value_id.empty() ? point.pair_id : point.key_value_id,
                     orders_tag(prefill), orders_tag(autoregressive));
}

void name_points(std::vector<SweepPoint>& points, const Config& config) {
  constexpr size_t kLongestFolderName = 200;
  for (const OrderKeys& names : {kPrefillOrderKeys, kArOrderKeys}) {
    const std::vector<std::string> given = config.demanded_keys();
    if (std::ranges::count(given, names.keys) > 0 && std::ranges::count(given, names.values) > 0 &&
        std::ranges::count(points.front().settings, names.cache, &Overrides::value_type::first) > 0)
      warn("{} and {} have no effect: each point's {} replaces them", names.keys, names.values, names.cache);
  }
  std::map<std::string, int> uses;
  for (SweepPoint& point : points) {
    const bool is_load = config.names_a_server();
    point.run_tag = is_load ? "load" : layout_tag(point, config);
    for (const auto& [key, value] : point.settings) {
      if (is_load || (!is_order_key(key) && !is_part_order_key(key)))
        point.run_tag += fmt::format("-{}={}", key, value);
    }
    point.folder = point.run_tag.substr(0, kLongestFolderName);
    std::ranges::replace_if(
        point.folder, [](char character) { return !is_plain_character(character, "-_=.,"); }, '_');
    if (const int use = ++uses[point.folder]; use > 1) point.folder += fmt::format("+{}", use);
  }
}

}  // namespace

std::vector<AxisGroup> axis_groups(const Config& config) {
  std::vector<AxisGroup> groups;
  for (const SweepAxis& axis : config.sweep_axes()) {
    auto group = std::ranges::find(groups, axis.group, &AxisGroup::name);
    if (group == groups.end())
      group = groups.insert(group, {axis.group, std::vector<Overrides>(axis.values.size())});
    if (group->steps.size() != axis.values.size()) {
      throw InputError("the keys of sweep.{} have different numbers of values; sweep them apart", axis.group);
    }
    for (size_t i = 0; i < axis.values.size(); ++i) group->steps[i].emplace_back(axis.key, axis.values[i]);
  }
  return groups;
}

std::vector<SweepPoint> sweep_points(const Config& config, const std::vector<LayoutPair>& pairs) {
  const std::vector<SweepAxis>& axes = config.sweep_axes();
  std::vector<SweepPoint> points;
  std::ranges::transform(pairs, std::back_inserter(points), point_of_pair);
  if (config.names_a_server() && (axes.empty() || !pairs.empty()))
    throw InputError(
        "a sweep of a server takes its points from axes, such as sweep.concurrency=1:8 or "
        "sweep.server.NAME=a:b");
  if (pairs.empty() && axes.empty()) {
    note(
        "no sweep.KEY= axis or inference_metadata_file is given: sweeping the 24 orders, for both caches at "
        "once");
    for (const AxisOrder& order : all_axis_orders())
      points.push_back({{{kPrefillOrderKey, order_text(order)}, {kArOrderKey, order_text(order)}}});
  }
  if (points.empty()) points.emplace_back();

  for (const SweepAxis& axis : axes) {
    if (!pairs.empty() &&
        (is_order_key(axis.key) || (is_part_order_key(axis.key) && pairs.front().orders.size() > 2))) {
      throw InputError("sweep.{} and inference_metadata_file both give that order; leave one out", axis.key);
    }
    if (axis.key == "run_name" || axis.key == "base_output_directory" ||
        axis.key == "inference_metadata_file") {
      throw InputError("{} belongs to the whole sweep and cannot be swept; give it one value", axis.key);
    }
  }
  for (const AxisGroup& group : axis_groups(config)) points = cross(points, group.steps);
  name_points(points, config);
  return points;
}

SweepPoint lone_point(const Config& config) {
  std::vector<SweepPoint> points(1);
  name_points(points, config);
  return points.front();
}

Overrides without_orders(Overrides settings) {
  std::erase_if(settings, [](const auto& setting) { return is_order_key(setting.first); });
  return settings;
}

std::string arguments_text(const Overrides& settings) {
  std::vector<std::string> words;
  for (const auto& [key, value] : settings)
    words.push_back(quote_for_shell(fmt::format("{}={}", key, value)));
  return join(words, " ");
}

}  // namespace stridewise
