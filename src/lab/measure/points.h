// The points of a sweep: the config's axes crossed with each other and with a metadata file's layout pairs.
#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "lab/measure/metadata.h"
#include "lab/rows/row.h"

namespace stridewise {

struct SweepPoint {
  Overrides settings;   ///< every point of a sweep has the same keys, in the same order
  std::string pair_id;  ///< `two_axis_order_product_id`
  std::string run_tag;  ///< MaxText's `74-0231-0213`, then any other swept settings
  std::string folder;   ///< the tag, and a number if an earlier point has the same
  std::string
      key_value_id;  ///< `key_value_axis_order_product_id`, if a metadata file lists keys and values apart
};

/// Axes that move in step.
struct AxisGroup {
  std::string name;
  std::vector<Overrides> steps;  ///< the settings at each
};

std::vector<AxisGroup> axis_groups(const Config& config);

/// With neither axes nor pairs, the 24 points that give both caches the same order.
std::vector<SweepPoint> sweep_points(const Config& config, const std::vector<LayoutPair>& pairs);

/// The one point of a config without axes.
SweepPoint lone_point(const Config& config);

/// The settings other than the two cache orders.
Overrides without_orders(Overrides settings);

/// `key=value key=value`, ready for a shell.
std::string arguments_text(const Overrides& settings);

}  // namespace stridewise
