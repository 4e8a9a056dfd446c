// The order in which a cache's four axes lie in memory.
#pragma once

#include <array>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

/// Logical axes, numbered as in MaxText.
enum Axis : int { kBatchAxis = 0, kSequenceAxis = 1, kHeadAxis = 2, kDimAxis = 3 };

/// Logical axes from outermost to innermost.
using AxisOrder = std::array<int, 4>;

inline constexpr AxisOrder kDefaultCacheOrder = {1, 2, 0, 3};

/// One cache's keys and values may each lie in an order of their own.
struct CacheOrders {
  AxisOrder keys{};
  AxisOrder values{};

  bool are_apart() const { return keys != values; }
  bool operator==(const CacheOrders&) const = default;
};

/// Reads `0,2,1,3`, `0, 2, 1, 3`, `[0,2,1,3]` or `0213`. `key` names the setting in errors.
AxisOrder parse_axis_order(std::string_view text, std::string_view key);

std::string order_text(const AxisOrder& order);    ///< 0,2,1,3
std::string order_digits(const AxisOrder& order);  ///< 0213
std::string order_names(const AxisOrder& order);   ///< batch,head,seq,dim

/// All 24, in lexicographic order.
std::vector<AxisOrder> all_axis_orders();

/// The same for all orders that give the same bytes, since an axis of size 1 can lie anywhere.
std::vector<int> axes_that_matter(const AxisOrder& order, int slots, int kv_heads);

/// MaxText's id of a pair of orders, 0 to 575.
int order_pair_id(const AxisOrder& prefill, const AxisOrder& autoregressive);

/// Element strides of a dense array, indexed like `shape` by logical axis.
std::array<int64_t, 4> strides_of(const AxisOrder& order, const std::array<int64_t, 4>& shape);

}  // namespace stridewise
