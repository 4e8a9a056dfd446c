#include "base/error.h"
#include "base/text.h"
#include "base/text_table.h"
#include "cli/arguments.h"
#include "cli/commands.h"
#include "config/values.h"
#include "lab/history/comparison_text.h"
#include "lab/history/history.h"

namespace stridewise {
namespace {

[[noreturn]] void refuse_empty_comparison(const Comparison& comparison) {
  if (!comparison.points.empty())
    throw InputError("the matched points have no time or rate in common; give runs of the same stages");
  if (!comparison.unmatched.empty() && !comparison.unmatched.front().differing.empty()) {
    throw InputError(
        "no point is measured on both sides; to compare across the settings that differ, add ignore={}",
        printable(join(comparison.unmatched.front().differing, ",")));
  }
  throw InputError(
      "no point is measured on both sides: {} of estimates and {} are left out; give measured runs",
      count_text(comparison.estimates, "row"), count_text(comparison.failed_rows, "failed row"));
}

}  // namespace

std::string compare_usage() {
  return R"(Usage: stridewise compare A B [key=value ...] [--json]

A and B are each a JSONL file, a run's folder, or from the history a run name, an id, a commit,
`latest` or `previous`. Points are matched by their settings. Each run of a point is a sample,
and a verdict needs three a side. The exit status is 1 if B is significantly slower.

Keys:
  threshold=5%    The smallest slowdown that counts
  ignore=KEY,KEY  Settings that may differ between matched points
  history_file=   The history, if it is not in the default place
)";
}

void run_compare(std::vector<std::string> words, Output& output) {
  Arguments arguments(std::move(words));
  const std::string history_file = arguments.take("history_file");
  const CompareOptions options{arguments.take_threshold(), list_items(arguments.take("ignore"))};
  arguments.refuse_other_keys("compare", {"history_file", "threshold", "ignore"});
  if (arguments.words.size() != 2)
    throw InputError("compare takes two runs or files, as in: stridewise compare before.jsonl after.jsonl");

  const std::vector<Run> a = find_runs(history_file, arguments.words[0]);
  const std::vector<Run> b = find_runs(history_file, arguments.words[1]);
  const Comparison comparison = compare_runs(a, b, options);
  output.set_document(comparison_json(comparison, options.threshold));
  output.write(comparison_text(comparison, options.threshold));
  if (comparison.ratios.empty() && comparison.new_failures.empty()) refuse_empty_comparison(comparison);
  if (const int64_t slower = comparison.count(Change::slower); slower > 0) {
    throw RunError("{} is slower than {} in {} of {}", arguments.words[1], arguments.words[0], slower,
                   count_text(comparison.ratios.size(), "ratio"));
  }
}

}  // namespace stridewise
