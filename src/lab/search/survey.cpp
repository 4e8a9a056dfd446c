#include "lab/search/survey.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "base/error.h"

namespace stridewise {
namespace {

BenchSetup prepare_point(const Config& config, const SweepPoint& point, Lab& lab) {
  try {
    return lab.prepare(config.with(point.settings));
  } catch (const InputError& error) {
    throw InputError("at {}: {}", arguments_text(point.settings), error.what());
  }
}

bool can_be_anchor(const Config& config, const BenchSetup& like, int64_t most_bytes, Lab& lab) {
  try {
    const BenchSetup setup = lab.prepare(config);
    return setup.plan.generate == like.plan.generate && setup.total_bytes() <= most_bytes &&
           setup.architecture() == like.architecture();
  } catch (const InputError&) {
    return false;  // the config may make sense only with the swept values
  }
}

}  // namespace

Survey survey_points(const Config& config, const std::vector<SweepPoint>& points, Lab& lab) {
  Survey survey{.order = std::vector<size_t>(points.size())};
  std::vector<BenchSetup> kinds;  // the first setup with each reference output
  std::vector<std::pair<size_t, size_t>>
      sort_keys;  // the first kind with a point's weights, then its own kind
  std::vector<size_t> fitting;
  int64_t largest_fitting = 0;
  for (size_t index = 0; index < points.size(); ++index) {
    const BenchSetup setup = prepare_point(config, points[index], lab);
    const auto kind =
        std::ranges::find_if(kinds, [&](const auto& other) { return probes_agree(other, setup); }) -
        kinds.begin();
    if (kind == std::ssize(kinds)) kinds.push_back(setup);
    sort_keys.emplace_back(std::ranges::find(kinds, setup.session, &BenchSetup::session) - kinds.begin(),
                           kind);
    if (setup.plan.generate != kinds.front().plan.generate) {
      throw InputError(
          "some points time the generate stage and some do not, so they cannot be ranked; sweep them apart");
    }
    survey.with_quality |= setup.plan.with_quality || !round_alike(setup, kinds.front());
    if (!lab.fits(setup)) continue;
    fitting.push_back(index);
    largest_fitting = std::max(largest_fitting, setup.total_bytes());
    lab.limits(setup);
  }
  std::iota(survey.order.begin(), survey.order.end(), 0);
  std::ranges::stable_sort(survey.order, {}, [&](size_t index) { return sort_keys[index]; });
  if (fitting.empty()) return survey;
  if (can_be_anchor(config, kinds.front(), largest_fitting, lab)) survey.anchors.emplace_back();
  for (const size_t place : std::set<size_t>{0, fitting.size() / 2, fitting.size() - 1}) {
    survey.anchors.push_back(points[fitting[place]].settings);
  }
  return survey;
}

}  // namespace stridewise
