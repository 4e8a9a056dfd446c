#include "lab/rows/result_files.h"

#include <algorithm>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "base/text.h"
#include "lab/rows/clean_row.h"
#include "lab/rows/row_json.h"
#include "lab/rows/row_log.h"

namespace stridewise {
namespace {

// Returns how many rows the document held.
size_t visit_document(const Json& document, const std::function<void(Row)>& visit) {
  size_t rows = 0;
  if (document.is_array()) {
    for (const Json& item : document) rows += visit_document(item, visit);
  } else if (std::optional<Row> row = row_from_json(document)) {
    visit(clean_row(std::move(*row)));
    ++rows;
  }
  return rows;
}

}  // namespace

std::vector<fs::path> result_files(const fs::path& path) {
  std::error_code error;
  if (!is_folder(path)) return {path};
  if (is_present(path / kRowsFile)) return {path / kRowsFile};
  if (is_present(path / "result.json")) return {path / "result.json"};
  std::vector<fs::path> files;
  for (const auto& entry :
       fs::recursive_directory_iterator(path, fs::directory_options::skip_permission_denied, error)) {
    if (entry.path().extension() == ".jsonl") files.push_back(entry.path());
  }
  if (files.empty()) throw InputError("{} holds no .jsonl file; name a result file or a run", path.string());
  std::ranges::sort(files, [](const auto& a, const auto& b) { return strverscmp(a.c_str(), b.c_str()) < 0; });
  return files;
}

void read_result_rows(const fs::path& file, const std::function<void(Row)>& visit) {
  size_t rows = 0;
  int64_t number = 0;
  OtherLines others;
  const auto take_line = [&](std::string_view line) {
    ++number;
    line = trim(line);
    if (line.ends_with(',')) line.remove_suffix(1);  // as in an array with a row on each line
    if (line.empty() || line == "[" || line == "]") return;
    const bool may_be_rows = line.starts_with('{') || line.starts_with('[');
    const size_t found =
        may_be_rows ? visit_document(parse_python_json(line, line_name(file, number)), visit) : 0;
    if (found == 0) others.add(number, file);
    rows += found;
  };

  if (std::error_code no_size; fs::file_size(file, no_size) > kLargestJsonFile && !no_size) {
    read_lines(file, take_line);
  } else {
    const std::string text = read_text(file, kLargestJsonFile);
    const Json whole = parse_python_json(text, file.string());
    rows = visit_document(whole, visit);
    if (whole.is_discarded()) each_line(text, take_line);
  }
  if (rows == 0) {
    throw InputError(
        R"({} holds no results: give lines of {{"metrics": {{...}}, "dimensions": {{...}}}}, or bench's JSON)",
        file.string());
  }
  others.warn_of(file);
}

}  // namespace stridewise
