#include "lab/rows/row.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <utility>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

template <typename Dimensions>
auto find_dimension(Dimensions& dimensions, std::string_view name) {
  return std::ranges::find(dimensions, name, &Overrides::value_type::first);
}

}  // namespace

std::optional<double> Row::metric(std::string_view name) const {
  const auto found = std::ranges::find(metrics, name, &Metric::name);
  return found != metrics.end() ? std::optional(found->value) : std::nullopt;
}

void Row::set_metric(Metric metric) {
  const auto found = std::ranges::find(metrics, metric.name, &Metric::name);
  (found != metrics.end() ? *found : metrics.emplace_back()) = std::move(metric);
}

bool Row::has_dimension(std::string_view name) const {
  return find_dimension(dimensions, name) != dimensions.end();
}

const std::string& Row::dimension(std::string_view name) const {
  static const std::string absent;
  const auto found = find_dimension(dimensions, name);
  return found != dimensions.end() ? found->second : absent;
}

void Row::set_dimension(std::string_view name, std::string value) {
  const auto found = find_dimension(dimensions, name);
  (found != dimensions.end() ? *found : dimensions.emplace_back(name, "")).second = std::move(value);
}

void Row::add_dimensions(const Overrides& more) {
  for (const auto& [name, value] : more) {
    if (!has_dimension(name)) dimensions.emplace_back(name, value);
  }
}

Status Row::status() const {
  const Status stated = status_named(dimension("status")).value_or(Status::ok);
  if (stated != Status::ok && stated != Status::estimate) return stated;
  if (to_lower(dimension("oom")) == "true") return Status::oom;
  if (metrics.empty()) return Status::failed;
  if (metric("check_passed") == 0) return Status::wrong;
  const bool is_estimate =
      dimension("status").starts_with("estimate") ||
      std::ranges::any_of(metrics, [](const Metric& one) { return one.name.starts_with("estimated_"); });
  return is_estimate ? Status::estimate : Status::ok;
}

void Row::set_outcome(const std::optional<Fault>& fault) {
  set_dimension("status", status_name(fault ? fault->status : Status::ok));
  set_dimension("reason", fault ? fault->reason : "");
}

std::optional<SweepPlace> Row::place() const {
  const auto pass = parse_number<int>(dimension("sweep_pass"));
  const auto point = parse_number<size_t>(dimension("sweep_point"));
  return pass && point ? std::optional(SweepPlace{dimension("sweep_id"), *pass, *point}) : std::nullopt;
}

void Row::set_place(const SweepPlace& place) {
  set_dimension("sweep_id", place.sweep);
  set_dimension("sweep_pass", std::to_string(place.pass));
  set_dimension("sweep_point", std::to_string(place.point));
}

std::optional<AxisOrder> Row::order(std::string_view name) const {
  try {
    return parse_axis_order(dimension(name), name);
  } catch (const InputError&) {
    return std::nullopt;
  }
}

std::optional<Overrides> Row::anchor() const {
  try {
    return try_parse_json(dimension("anchor"), "a row's anchor").get<Overrides>();
  } catch (const Json::exception&) {
    return std::nullopt;
  }
}

Json Row::config() const {
  Json config = parse_python_json(dimension(kConfigDimension), "a row's config");
  return config.is_object() ? config : Json::object();
}

}  // namespace stridewise
