#include "config/axis_order.h"

#include <fmt/format.h>

#include <algorithm>

#include "base/error.h"

namespace stridewise {
namespace {

constexpr AxisOrder kLogicalOrder = {0, 1, 2, 3};

}  // namespace

AxisOrder parse_axis_order(std::string_view text, std::string_view key) {
  constexpr std::string_view kPunctuation = ", \t\r\n[]()'\"";
  std::vector<int> axes;
  for (const char letter : text) {
    if (kPunctuation.find(letter) == std::string_view::npos) axes.push_back(letter - '0');
  }
  if (!std::ranges::is_permutation(axes, kLogicalOrder)) {
    throw InputError(
        "{}={} is not an axis order; give each of 0 (batch), 1 (sequence), 2 (head) and 3 (dim) once, "
        "as in 0,2,1,3",
        key, text);
  }
  return {axes[0], axes[1], axes[2], axes[3]};
}

std::string order_text(const AxisOrder& order) { return fmt::format("{}", fmt::join(order, ",")); }

std::string order_digits(const AxisOrder& order) { return fmt::format("{}", fmt::join(order, "")); }

std::string order_names(const AxisOrder& order) {
  constexpr std::array kNames = {"batch", "seq", "head", "dim"};
  return fmt::format("{},{},{},{}", kNames[order[0]], kNames[order[1]], kNames[order[2]], kNames[order[3]]);
}

std::vector<AxisOrder> all_axis_orders() {
  std::vector<AxisOrder> orders = {kLogicalOrder};
  for (AxisOrder order = kLogicalOrder; std::ranges::next_permutation(order).found;) orders.push_back(order);
  return orders;
}

std::vector<int> axes_that_matter(const AxisOrder& order, int slots, int kv_heads) {
  std::vector<int> axes(order.begin(), order.end());
  if (slots == 1) std::erase(axes, kBatchAxis);
  if (kv_heads == 1) std::erase(axes, kHeadAxis);
  return axes;
}

int order_pair_id(const AxisOrder& prefill, const AxisOrder& autoregressive) {
  const std::vector<AxisOrder> orders = all_axis_orders();
  const auto rank = [&](const AxisOrder& order) { return std::ranges::find(orders, order) - orders.begin(); };
  return static_cast<int>(rank(prefill) * std::ssize(orders) + rank(autoregressive));
}

std::array<int64_t, 4> strides_of(const AxisOrder& order, const std::array<int64_t, 4>& shape) {
  std::array<int64_t, 4> strides{};
  strides[order[3]] = 1;
  for (int i = 2; i >= 0; --i) strides[order[i]] = strides[order[i + 1]] * shape[order[i + 1]];
  return strides;
}

}  // namespace stridewise
