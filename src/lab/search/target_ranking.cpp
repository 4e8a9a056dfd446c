#include "lab/search/target_ranking.h"

#include <algorithm>
#include <map>

#include "lab/search/ranking.h"

namespace stridewise {
namespace {

RankedProgram program_of_row(const Row& row) {
  const auto figure = [&](const char* name) { return static_cast<int64_t>(row.metric(name).value_or(0)); };
  const auto cycles = static_cast<int64_t>(estimated_cycles(row, cycles_rule(row)));
  return {.target = row.dimension("target"),
          .cycles = cycles > 0 ? std::optional(cycles) : std::nullopt,
          .bytes = figure(kEstimatedBytes),
          .copied_bytes = figure("estimated_cache_copy_bytes_per_step")};
}

/// Equal for points that differ only in layout and whose ranked stages have the same fingerprints.
std::string program_identity(const SweepPoint& point, const Row& row) {
  Overrides others = without_orders(point.settings);
  std::erase_if(others, [](const auto& setting) {
    return setting.first == "compute_axis_order" || setting.first == "reshape_q";
  });
  std::string identity = arguments_text(others);
  for (const std::string& stage : cycles_rule(row).stages)
    identity += ' ' + row.dimension(stage + "_program");
  return identity;
}

std::vector<RankedProgram> distinct_programs(const SweepResult& result) {
  std::vector<RankedProgram> programs;
  std::map<std::string, size_t> program_with_identity;
  for (size_t point = 0; point < result.rows.size(); ++point) {
    const Row& row = result.rows[point];
    size_t index = programs.size();
    if (row.status() == Status::estimate)
      index = program_with_identity.emplace(program_identity(result.points[point], row), index).first->second;
    if (index == programs.size()) programs.push_back(program_of_row(row));
    programs[index].points.push_back(point);
  }
  return programs;
}

}  // namespace

TargetRanking rank_estimates(const SweepResult& result) {
  TargetRanking ranking;
  for (std::vector<RankedProgram> left = distinct_programs(result); !left.empty();) {
    // NOLINTNEXTLINE(modernize-use-ranges): clang 14, of the sanitizers, cannot compile a subrange
    const auto others = std::stable_partition(
        left.begin(), left.end(),
        [target = left.front().target](const RankedProgram& program) { return program.target == target; });
    std::vector<Row> rows;
    for (const RankedProgram& program : std::span(left.begin(), others))
      rows.push_back(result.rows[program.points.front()]);
    for (const Standing& standing : rank_rows(rows, basis_of(rows))) {
      RankedProgram& program = ranking.programs.emplace_back(left[standing.point]);
      program.rank = standing.rank;
      if (standing.score) program.cost = 1 / standing.score->value;
    }
    ranking.measure = cycles_rule(rows.front()).name;
    left.erase(left.begin(), others);
  }
  std::ranges::stable_sort(ranking.programs, {}, [](const RankedProgram& program) { return !program.rank; });
  return ranking;
}

}  // namespace stridewise
