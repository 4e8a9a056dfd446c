// MaxText's `inference_metadata_file`: the pairs of layouts to sweep, and labels for the rows.
#pragma once

#include <string>
#include <vector>

#include "base/files.h"
#include "config/axis_order.h"
#include "config/config.h"

namespace stridewise {

inline constexpr const char* kIdsKey = "two_axis_order_product_id_list";
inline constexpr const char* kPrefillOrdersKey = "prefill_cache_axis_order_list";
inline constexpr const char* kArOrdersKey = "ar_cache_axis_order_list";

/// Of MaxText's first form of the file, which has a list for each cache's keys and for its values.
inline constexpr const char* kKeyValueIdsKey = "key_value_axis_order_product_id_list";

struct LayoutPair {
  std::string id;    ///< only a label; empty if the file has none
  Overrides orders;  ///< of the two caches, or of their four parts
};

struct Metadata {
  std::vector<LayoutPair> pairs;
  Overrides labels;  ///< every key of the file, with the lists in MaxText's spelling
};

/// Besides MaxText's strings it takes real lists and booleans, and commas between ids.
Metadata read_metadata(const fs::path& path);

}  // namespace stridewise
