#include "lab/report/report.h"

#include "base/error.h"
#include "base/files.h"
#include "cli/commands.h"

namespace stridewise {
namespace {

struct ReportRequest {
  std::string run;
  std::string output;
  std::string history_file;
};

ReportRequest report_request(std::span<const std::string> words) {
  ReportRequest request;
  for (const std::string& word : words) {
    const std::string value = word.substr(word.find('=') + 1);
    if (word.starts_with("output=")) {
      request.output = value;
    } else if (word.starts_with("history_file=")) {
      request.history_file = expand_home(value);
    } else if (request.run.empty() && !word.starts_with('-')) {
      request.run = word;
    } else {
      throw InputError("report does not take {}; give one run, and perhaps output=FILE or history_file=FILE",
                       word);
    }
  }
  return request;
}

}  // namespace

std::string report_usage() {
  return R"(Usage: stridewise report [RUN] [output=FILE] [history_file=FILE] [--json]

  RUN            A run's folder, a file of rows (ours or MaxText's), or a recorded run's name or id.
                 By default, the latest run in the history
  output         The page to write. By default report.html, in the run's folder if it has one
  history_file   The database of runs; by default the one in the default place
)";
}

void run_report(std::span<const std::string> words, Output& output) {
  const ReportRequest request = report_request(words);
  const ReportSource source = find_report_source(request.run, request.history_file);
  std::filesystem::path file =
      request.output.empty() ? source.folder / kReportFile : expand_home(request.output);
  std::error_code unreadable;
  if (std::filesystem::is_directory(file, unreadable)) file /= kReportFile;
  file = std::filesystem::absolute(file);
  write_file(file, report_page(source));
  output.print("The report is {}\n", file.string());
  output.set_document(
      {{"report_file", file.string()}, {"run_name", source.run.info.name}, {"rows", source.run.rows.size()}});
}

}  // namespace stridewise
