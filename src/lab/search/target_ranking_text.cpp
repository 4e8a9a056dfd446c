#include "lab/search/target_ranking_text.h"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <span>

#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

constexpr size_t kMostProgramsShown = 40;
constexpr size_t kMostTwinsShown = 5;

/// "0231-0213 reshape_q=True": the orders of the prefill and the AR cache, then what else was swept.
std::string point_label(const SweepResult& result, size_t point) {
  const auto digits = [&](const char* key) {
    std::string order = result.rows[point].dimension(key);
    std::erase(order, ',');
    return order;
  };
  const std::string others = arguments_text(without_orders(result.points[point].settings));
  return digits(kPrefillOrderKey) + '-' + digits(kArOrderKey) + (others.empty() ? "" : ' ' + others);
}

std::string twins_text(const SweepResult& result, const RankedProgram& program) {
  std::vector<std::string> labels;
  for (const size_t point : std::span(program.points).subspan(1))
    labels.push_back(point_label(result, point));
  if (labels.size() > kMostTwinsShown) {
    labels[kMostTwinsShown - 1] = fmt::format("{} more", labels.size() - kMostTwinsShown + 1);
    labels.resize(kMostTwinsShown);
  }
  return join(labels, ", ");
}

std::string programs_table(const SweepResult& result, std::span<const RankedProgram> programs) {
  std::vector<std::vector<std::string>> rows = {
      {"#", "prefill-ar", "est. cycles", "to best", "est. memory", "cache copied", "same program"}};
  const auto size = [](int64_t bytes) { return bytes == 0 ? "-" : bytes_text(bytes); };
  double best = 1;
  for (const RankedProgram& program : programs) {
    const std::string label = point_label(result, program.points.front());
    if (program.rank == 0) {
      const Status status = result.rows[program.points.front()].status();
      rows.push_back({"-", label, "-", "-", status == Status::oom ? "does not fit" : status_name(status)});
      continue;
    }
    if (program.rank == 1) best = program.cost;
    rows.push_back({std::to_string(program.rank), label,
                    program.cycles ? with_thousands(*program.cycles) : "-",
                    fmt::format("{:.2f}x", program.cost / best), size(program.bytes),
                    size(program.copied_bytes), twins_text(result, program)});
  }
  return aligned_rows(rows, "><>>>><");
}

std::string shortlist_text(const std::vector<ShortlistFile>& shortlist) {
  if (shortlist.empty()) return "No point compiled and fits, so there is no shortlist.\n";
  std::string text = "To measure the shortlist, give the sweep on the hardware (this one or MaxText's):\n";
  for (const ShortlistFile& file : shortlist) {
    Overrides arguments = file.settings;
    arguments.emplace_back("inference_metadata_file", file.path.string());
    text += fmt::format("  {}  # {} for {}\n", arguments_text(arguments), count_text(file.pairs, "pair"),
                        file.target);
  }
  return text;
}

}  // namespace

std::string target_ranking_text(const SweepResult& result, const TargetRanking& ranking,
                                const std::vector<ShortlistFile>& shortlist) {
  const std::span programs(ranking.programs);
  const size_t shown = std::min(programs.size(), kMostProgramsShown);
  std::string text =
      "Estimates from the compiler. Nothing was run.\n\n" + programs_table(result, programs.first(shown));
  if (shown < programs.size()) text += fmt::format("and {} more in ranking.json\n", programs.size() - shown);
  text += '\n';
  if (std::ranges::any_of(programs, [](const RankedProgram& program) { return program.cycles.has_value(); }))
    text +=
        fmt::format("Ranked by the estimated {}. Memory and copies are on each device.\n", ranking.measure);
  if (std::ranges::any_of(programs,
                          [](const RankedProgram& program) { return program.rank > 0 && !program.cycles; }))
    text +=
        "A GPU's compiler gives no cycles: its points are ranked by memory, which says little of speed.\n";
  return fmt::format("{}{}\nRows and each point's estimate are in {}\n", text, shortlist_text(shortlist),
                     result.folder.string());
}

Json target_ranking_json(const SweepResult& result, const TargetRanking& ranking) {
  Json entries = Json::array();
  for (const RankedProgram& program : ranking.programs) {
    for (const size_t point : program.points) {
      Json entry = {{"estimated_rank", program.rank > 0 ? Json(program.rank) : Json()},
                    {"target", program.target},
                    {"shortlisted", program.is_shortlisted() && point == program.points.front()},
                    {"status", result.rows[point].dimension("status")},
                    {"sweep_point", point},
                    {"run_tag", result.points[point].run_tag}};
      for (const auto& [key, value] : result.points[point].settings) entry["settings"][key] = value;
      if (program.cycles) entry["estimated_cycles"] = *program.cycles;
      if (point != program.points.front())
        entry["same_program_as"] = result.points[program.points.front()].run_tag;
      entries.push_back(std::move(entry));
    }
  }
  return entries;
}

}  // namespace stridewise
