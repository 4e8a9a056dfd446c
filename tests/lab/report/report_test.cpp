#include <fmt/core.h>
#include <gmock/gmock.h>

#include "base/files.h"
#include "lab/history/history.h"
#include "lab/report/layout_grid.h"
#include "lab/report/sample_rows.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;

struct ReportTest : ::testing::Test {
  std::string part(const std::vector<Json>& rows, const std::string& id) const {
    const std::string page = page_of_rows(rows, folder.path());
    const size_t start = page.find("<section id=" + id);
    return page.substr(start, page.find("</section>", start) - start);
  }

  ScratchFolder folder;
};

TEST_F(ReportTest, RecommendsTheBestPointFirst) {
  const std::vector<Json> rows = full_sweep(own_row);
  const std::string page = page_of_rows(rows, folder.path());
  EXPECT_EQ(page.find("<section"), page.find("<section id=recommendation"));
  EXPECT_THAT(part(rows, "recommendation"),
              AllOf(HasSubstr("100% faster"), HasSubstr("1.98× to 2.02×"),
                    HasSubstr("prefill_cache_axis_order=0,2,1,3 ar_cache_axis_order=0,2,3,1")));
  EXPECT_THAT(part(rows, "layouts"),
              AllOf(HasSubstr("576 of 576"), HasSubstr("batch,head,seq,dim 0213"),
                    HasSubstr("prefill 0231, autoregressive 0231: 1.90×"), HasSubstr("within 0.0%")));
  EXPECT_THAT(part(rows, "roofline"), HasSubstr("50% of what memory allows"));
}

TEST_F(ReportTest, AWrongPointIsNamedAndNotRecommended) {
  std::vector<Json> rows = {own_row({0, 1, 2, 3}, {0, 1, 2, 3}, 10), own_row({0, 2, 1, 3}, {0, 1, 2, 3}, 32)};
  rows[0]["dimensions"].update({{"status", "wrong"}, {"reason", "the logits differ"}});
  EXPECT_THAT(part(rows, "recommendation"), AllOf(HasSubstr("1.25×"), HasSubstr("order=0,2,1,3")));
  EXPECT_THAT(part(rows, "ranking"), HasSubstr("<b>wrong</b>: the logits differ"));
  rows.pop_back();
  EXPECT_THAT(part(rows, "recommendation"), HasSubstr("No point can be recommended"));
}

TEST_F(ReportTest, PredictsThePairsThatACrossOfProbesLeavesOut) {
  std::vector<Json> rows = full_sweep(own_row);
  std::erase_if(rows, [](const Json& row) {
    return row["dimensions"]["prefill_cache_axis_order"] != "0,2,1,3" &&
           row["dimensions"]["ar_cache_axis_order"] != "0,1,2,3";
  });
  const Json no_tuning = Json::object();
  const report::Points points = report::points_of(typed_rows(rows), no_tuning);
  const report::LayoutGrid grid = report::layout_grid(points);
  const auto last = std::ranges::find(grid.orders, AxisOrder{3, 2, 1, 0}) - grid.orders.begin();
  EXPECT_EQ(grid.tried, 47);
  EXPECT_NEAR(grid.cells[last][last].predicted.value_or(0), 40.0 / (20 + 21 + 20), 1e-3);
}

TEST_F(ReportTest, MaxTextsRowsRankBySpeedWithNoEmptyCard) {
  std::vector<Json> rows = full_sweep(maxtext_row);
  rows[0]["metrics"] = Json::object();
  rows[0]["dimensions"]["oom"] = "True";
  EXPECT_THAT(part(rows, "recommendation"), AllOf(HasSubstr("fastest of 575"), HasSubstr("<dd>400<")));
  EXPECT_THAT(part(rows, "ranking"), AllOf(HasSubstr("no intervals"), HasSubstr("<b>oom</b>")));
  const std::string page = page_of_rows(rows, folder.path());
  for (const std::string id : {"quality", "roofline", "operations", "history"})
    EXPECT_THAT(page, ::testing::Not(HasSubstr("<section id=" + id)));
}

TEST_F(ReportTest, RowsWithOnlyATimeAndALabelRankByTheMedianOfTheirRepeats) {
  std::vector<Json> rows;
  for (const double time : {21, 22, 23, 24, 25, 26, 27}) {
    rows.push_back({{"metrics", {{"step_ms", time + 10}}}, {"dimensions", {{"<kind>", "slow"}}}});
    rows.push_back({{"metrics", {{"step_ms", time}}}, {"dimensions", {{"<kind>", "quick"}}}});
  }
  EXPECT_THAT(part(rows, "recommendation"), AllOf(HasSubstr("fastest of 2"), HasSubstr("<dd>24")));
  EXPECT_THAT(part(rows, "ranking"),
              AllOf(HasSubstr("&lt;kind&gt;"), ::testing::ContainsRegex("quick</td><td[^>]*>21[.0]* – 27")));
}

TEST_F(ReportTest, EstimatesAreLabelledAndFewerCyclesWin) {
  std::vector<Json> rows = {maxtext_row({0, 1, 2, 3}, {0, 1, 2, 3}, 1),
                            maxtext_row({0, 2, 1, 3}, {0, 1, 2, 3}, 1)};
  for (Json& row : rows) {
    row["metrics"] = {{"estimated_generate_cycles", &row == rows.data() ? 9000 : 6000},
                      {"global_batch_size", 4}};
    row["dimensions"]["inference_microbenchmark_stages"] = "generate";
  }
  EXPECT_THAT(page_of_rows(rows, folder.path()),
              AllOf(HasSubstr("Estimates, not measurements"), Not(HasSubstr("Tokens a second"))));
  EXPECT_THAT(part(rows, "recommendation"), AllOf(HasSubstr("<dd>1,500<"), HasSubstr("order=0,2,1,3")));
}

TEST_F(ReportTest, ShowsTheOperationsAndEarlierRunsOfTheBestPoint) {
  folder.write("point/tensorboard/autoregress/operations.txt",
               "autoregress   ms a call   share\n  gate and up   15.000  75.0%\n  attention  5.000  25.0%\n  "
               "total  20.000 100.0%\n");
  std::vector<Json> rows;
  for (const double step : {31, 30, 20}) {
    rows = {own_row({0, 1, 2, 3}, {0, 1, 2, 3}, step)};
    rows[0]["dimensions"]["sweep_id"] = fmt::format("{}", step);
    record_run((folder.path() / "history.sqlite").string(), "sweep", typed_rows(rows));
  }
  EXPECT_THAT(part(rows, "operations"),
              AllOf(HasSubstr("gate and up</td><td class=number>15.000"), HasSubstr("20 ms over all")));
  EXPECT_THAT(part(rows, "history"), AllOf(HasSubstr("3 runs"), HasSubstr("31 ms")));
}

TEST_F(ReportTest, OddFiguresDrawNothingOdd) {
  for (const Json& odd : {Json(0), Json(-1), Json(1e300), Json(1e-300), Json("7"), Json()}) {
    std::vector<Json> rows = {own_row({0, 1, 2, 3}, {0, 1, 2, 3}, 10),
                              own_row({0, 2, 1, 3}, {0, 1, 2, 3}, 32)};
    for (Json& value : rows[0]["metrics"]) value = odd;
    EXPECT_THAT(page_of_rows(rows, folder.path()), Not(::testing::ContainsRegex("[^a-z](nan|inf)[^a-z]")))
        << odd;
  }
}

TEST_F(ReportTest, AReportThatCannotBeWrittenIsOnlyAWarning) {
  EXPECT_FALSE(write_run_report(folder.write("a file", ""), typed_rows(full_sweep(own_row)),
                                (folder.path() / "history").string()));
}

TEST_F(ReportTest, TheCommandJoinsTheRunsOfAMaxTextFile) {
  std::string lines;
  int index = 0;
  for (Json row : full_sweep(maxtext_row)) {
    row["dimensions"]["run_name"] = fmt::format("vm{}", index++ / 72);
    lines += dump_json(row) + "\r\n";
  }
  folder.write("metric_report.jsonl", lines);
  const Json result =
      run_json({"report", "metric_report.jsonl", "history_file=history"}, {.folder = folder.path()});
  EXPECT_EQ(result["rows"], 576);
  EXPECT_THAT(read_text(folder.path() / "report.html"), HasSubstr("576 of 576"));
  EXPECT_EQ(run_program({"report", "no_such_run", "history_file=history"}).status, 2);
  EXPECT_EQ(run_program({"report", "one", "two"}).status, 2);
}

}  // namespace
}  // namespace stridewise::testing
