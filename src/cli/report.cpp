#include "lab/report/report.h"

#include "base/error.h"
#include "base/files.h"
#include "cli/arguments.h"
#include "cli/commands.h"

namespace stridewise {

std::string report_usage() {
  return R"(Usage: stridewise report [RUN] [output=FILE] [history_file=FILE] [--json]

  RUN            A run's folder, a file of rows (ours or MaxText's), or a recorded run's name or id.
                 By default, the latest run in the history
  output         The page to write. By default report.html, in the run's folder if it has one
  history_file   The database of runs; by default the one in the default place
)";
}

void run_report(std::vector<std::string> words, Output& output) {
  Arguments arguments(std::move(words));
  const std::string page = arguments.take("output");
  const std::string history_file = expand_home(arguments.take("history_file"));
  std::vector<std::string>& runs = arguments.words;
  for (const auto& [key, value] : arguments.keys)
    runs.push_back(fmt::format("{}={}", key, value));  // a run's name may hold `=`
  if (runs.size() > 1)
    throw InputError("report does not take {}; give one run, and perhaps output=FILE or history_file=FILE",
                     runs[1]);
  const ReportSource source = find_report_source(runs.empty() ? "" : runs.front(), history_file);
  fs::path file = page.empty() ? source.folder / kReportFile : expand_home(page);
  if (is_folder(file)) file /= kReportFile;
  file = fs::absolute(file);
  write_file(file, report_page(source));
  output.print("The report is {}\n", file.string());
  output.set_document(
      {{"report_file", file.string()}, {"run_name", source.run.info.name}, {"rows", source.run.rows.size()}});
}

}  // namespace stridewise
