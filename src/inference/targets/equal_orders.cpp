#include "inference/targets/equal_orders.h"

#include <algorithm>
#include <array>
#include <set>

#include "base/text.h"
#include "xla/stablehlo/builder.h"

namespace stridewise {
namespace {

constexpr int kCacheAxes = 4;

bool is_prefill_cache(std::string_view name) { return name.starts_with("prefill"); }

AxisOrder order_of_array(std::string_view name, const EngineSettings& settings) {
  const CacheOrders orders = is_prefill_cache(name) ? settings.prefill_orders() : settings.ar_orders();
  return name.find("_value") != std::string_view::npos ? orders.values : orders.keys;
}

/// One device's piece of the first layer's caches and scales.
std::vector<xla::ProgramArgument> cache_pieces(const xla::ProgramSpec& spec) {
  std::vector<xla::ProgramArgument> pieces;
  std::set<std::string> seen;
  for (const xla::ProgramArgument& argument : xla::generate_program(spec).arguments) {
    if (!is_cache_argument(argument) || !seen.insert(name_without_layer(argument)).second) continue;
    pieces.push_back(
        {argument.name, argument.kind, {xla::shard_shape(argument.array.shape, argument.array.sharding)}});
  }
  return pieces;
}

void reorder_axes(xla::Dims& dims, const AxisOrder& from, const AxisOrder& to) {
  const auto stored = dims.end() - kCacheAxes;
  std::array<int64_t, kCacheAxes> logical{};
  for (int i = 0; i < kCacheAxes; ++i) logical[from[i]] = stored[i];
  for (int i = 0; i < kCacheAxes; ++i) stored[i] = logical[to[i]];
}

/// A program that only takes the caches, both in this order.
xla::Program layout_probe(std::vector<xla::ProgramArgument> pieces, const xla::ProgramSpec& spec,
                          const AxisOrder& order) {
  xla::Builder builder;
  for (xla::ProgramArgument& piece : pieces) {
    xla::Shape& shape = piece.array.shape;
    reorder_axes(shape.dims, order_of_array(piece.name, spec.engine), order);
    builder.argument(shape);
  }
  builder.result(builder.argument({xla::Type::s32}));
  pieces.push_back({.name = "result", .array = {{xla::Type::s32}}});
  return {.name = "layouts", .text = builder.finish("layouts", spec.devices), .arguments = std::move(pieces)};
}

std::string layout_signature(const ProgramReport& report, bool of_prefill, const AxisOrder& order) {
  const EngineSettings settings{.prefill_order = order, .ar_order = order};
  std::string signature;
  for (const CacheLayout& cache : report.caches) {
    if (is_prefill_cache(cache.name) == of_prefill)
      signature += cache.physical + physical_order_names(cache, settings);
  }
  return signature;
}

}  // namespace

std::string physical_order_names(const CacheLayout& cache, const EngineSettings& settings) {
  const AxisOrder order = order_of_array(cache.name, settings);
  std::vector<std::string> stored = split(order_names(order), ',');
  if (cache.axes.size() > stored.size()) stored.insert(stored.begin(), "layer");
  return join(cache.axes, ",", [&](int64_t axis) { return stored.at(axis); });
}

EqualOrders find_equal_orders(const TargetSetup& setup, TargetCompiler& compiler) {
  if (setup.spec.engine.prefill_orders().are_apart() || setup.spec.engine.ar_orders().are_apart()) return {};
  const std::vector<AxisOrder> orders = all_axis_orders();
  const std::vector<xla::ProgramArgument> pieces = cache_pieces(setup.spec);
  std::vector<xla::Program> probes;
  probes.reserve(orders.size());
  for (const AxisOrder& order : orders) probes.push_back(layout_probe(pieces, setup.spec, order));
  TargetSetup undumped = setup;
  undumped.spec.engine.dump_folder.clear();
  undumped.spec.engine.compile_options.erase("xla_dump_to");
  std::vector<ProgramReport> reports;
  while (reports.size() < probes.size()) {  // padding may take some orders past the device's memory
    std::ranges::move(compiler.report(undumped, std::span(probes).subspan(reports.size())),
                      std::back_inserter(reports));
  }

  const auto equal_to = [&](const AxisOrder& own, bool of_prefill) {
    std::vector<AxisOrder> equal;
    const auto signature = [&](size_t i) { return layout_signature(reports.at(i), of_prefill, orders[i]); };
    const std::string wanted = signature(std::ranges::find(orders, own) - orders.begin());
    for (size_t i = 0; i < orders.size(); ++i) {
      if (signature(i) == wanted) equal.push_back(orders[i]);
    }
    return equal;
  };
  return {equal_to(setup.spec.engine.prefill_order, true), equal_to(setup.spec.engine.ar_order, false)};
}

}  // namespace stridewise
