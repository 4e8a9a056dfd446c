#include <fmt/core.h>

#include <algorithm>

#include "base/files.h"
#include "base/text.h"
#include "lab/report/html.h"
#include "lab/report/sections.h"

namespace stridewise::report {
namespace {

constexpr size_t kMostOperations = 10;

struct OperationTime {
  std::string name;
  double milliseconds = 0;
};

// The lines of `operation_table`, slowest first: a name, milliseconds and a share.
std::vector<OperationTime> read_operations(const fs::path& file) {
  std::vector<OperationTime> operations;
  for (const std::string& line : split(read_text(file), '\n')) {
    if (!line.ends_with('%')) continue;
    const std::string_view before_share = trim(std::string_view(line).substr(0, line.rfind(' ')));
    const size_t gap = before_share.rfind(' ');
    if (gap == std::string_view::npos) continue;
    const OperationTime operation{std::string(trim(before_share.substr(0, gap))),
                                  std::strtod(std::string(before_share.substr(gap)).c_str(), nullptr)};
    if (operation.name != "total" && operation.milliseconds > 0) operations.push_back(operation);
  }
  return operations;
}

// The profile of the call that points are ranked by: in the point's own folder or, for `bench`, in the run's.
std::vector<OperationTime> operations_of(const Point& point, const fs::path& folder) {
  if (folder.empty()) return {};
  const std::vector<std::string> words = split(point.speed.time_metric, '_');
  const std::string call =
      words.size() > 1 && words[0] == "prefill" ? "prefill_insert_" + words[1] : "autoregress";
  for (const auto& place : {folder / fs::path(point.dimension("run_name")).filename(), folder}) {
    const fs::path file = place / "tensorboard" / call / "operations.txt";
    std::error_code unreadable;
    if (fs::is_regular_file(file, unreadable)) return read_operations(file);
  }
  return {};
}

}  // namespace

std::string operations_section(const Points& points, const fs::path& folder) {
  constexpr const char* kTitle = "Time per operation";
  std::vector<OperationTime> operations = operations_of(points.ranked.front(), folder);
  if (operations.empty()) return "";
  double total = 0;
  for (const OperationTime& operation : operations) total += operation.milliseconds;
  for (; operations.size() > kMostOperations; operations.pop_back()) {
    operations[kMostOperations - 1].name = "all others";
    operations[kMostOperations - 1].milliseconds += operations.back().milliseconds;
  }
  const double longest = std::ranges::max(operations, {}, &OperationTime::milliseconds).milliseconds;
  std::string html =
      "<table><tr><th>Operation</th><th class=number>ms</th><th class=number>Share</th><th></th></tr>\n";
  for (const auto& [name, milliseconds] : operations) {
    html += fmt::format(
        R"(<tr><td>{}</td><td class=number>{:.3f}</td><td class=number>{:.1f}%</td><td class=plot><div class=bar style="width:{:.1f}%"></div></td></tr>)",
        escaped(name), milliseconds, 100 * milliseconds / total, 100 * milliseconds / longest);
  }
  return section("operations", kTitle,
                 html + "</table>\n" +
                     caption(fmt::format("One traced call of the first point, {} ms over all layers.",
                                         figure_text(total))));
}

}  // namespace stridewise::report
