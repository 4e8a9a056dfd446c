#include "lab/search/target_ranking.h"

#include <algorithm>
#include <map>
#include <tuple>

namespace stridewise {
namespace {

struct RankingRule {
  std::vector<std::string> stages;
  bool per_token = false;
  std::string measure;
};

RankingRule ranking_rule(const Config& config) {
  const std::vector<std::string> stages = config.list("inference_microbenchmark_stages");
  if (std::ranges::find(stages, "generate") == stages.end())
    return {{"prefill", "insert"}, false, "cycles of a prefill and its insert"};
  if (config.text("goal") == "latency") return {{"generate"}, false, "cycles of a decode step"};
  return {{"generate"}, true, "cycles of a decode step for each token"};
}

RankedProgram program_of_row(const Json& row, const RankingRule& rule) {
  const Json& metrics = row["metrics"];
  const auto figure = [&](const std::string& key) { return metrics.value(key, int64_t{0}); };
  RankedProgram program{.target = row["dimensions"].value("target", ""),
                        .rank = row["dimensions"].value("status", "") == "ok" ? 1 : 0,
                        .bytes = figure("estimated_bytes_per_device"),
                        .copied_bytes = figure("estimated_cache_copy_bytes_per_step")};
  int64_t cycles = 0;
  for (const std::string& stage : rule.stages) cycles += figure("estimated_" + stage + "_cycles");
  if (cycles > 0) program.cycles = cycles;
  const int64_t tokens = rule.per_token ? std::max<int64_t>(figure("global_batch_size"), 1) : 1;
  program.cost = static_cast<double>(cycles > 0 ? cycles : program.bytes) / static_cast<double>(tokens);
  return program;
}

/// Equal for points that differ only in layout and whose ranked stages have the same fingerprints.
std::string program_identity(const SweepPoint& point, const Json& row, const RankingRule& rule) {
  Overrides others = without_orders(point.settings);
  std::erase_if(others, [](const auto& setting) {
    return setting.first == "compute_axis_order" || setting.first == "reshape_q";
  });
  std::string identity = arguments_text(others);
  for (const std::string& stage : rule.stages)
    identity += ' ' + row["dimensions"].value(stage + "_program", "");
  return identity;
}

}  // namespace

Overrides without_orders(Overrides settings) {
  std::erase_if(settings, [](const auto& setting) {
    return setting.first == kPrefillOrderKey || setting.first == kArOrderKey;
  });
  return settings;
}

TargetRanking rank_estimates(const Config& config, const SweepResult& result) {
  const RankingRule rule = ranking_rule(config);
  std::vector<RankedProgram> programs;
  std::map<std::string, size_t> program_with_identity;
  std::map<std::string, size_t> place_of_target;
  for (size_t point = 0; point < result.rows.size(); ++point) {
    const RankedProgram program = program_of_row(result.rows[point], rule);
    place_of_target.emplace(program.target, place_of_target.size());
    size_t index = programs.size();
    if (program.rank > 0) {
      const std::string identity = program_identity(result.points[point], result.rows[point], rule);
      index = program_with_identity.emplace(identity, index).first->second;
    }
    if (index == programs.size()) programs.push_back(program);
    programs[index].points.push_back(point);
  }

  std::ranges::stable_sort(programs, {}, [&](const RankedProgram& program) {
    return std::tuple(program.rank == 0, place_of_target[program.target], program.cost, program.bytes);
  });
  std::map<std::string, int> ranked;
  for (RankedProgram& program : programs) {
    if (program.rank > 0) program.rank = ++ranked[program.target];
  }
  return {rule.measure, std::move(programs)};
}

}  // namespace stridewise
