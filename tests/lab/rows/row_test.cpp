#include <gmock/gmock.h>

#include <cmath>

#include "support/rows.h"

namespace stridewise::testing {
namespace {

Row row_of_text(const char* metrics, const char* dimensions) {
  return typed_row({{"metrics", Json::parse(metrics)}, {"dimensions", Json::parse(dimensions)}});
}

TEST(Row, IsWrittenAsItWasRead) {
  const std::string line = R"({"metrics":{"Z":2,"a":2.0,"m":0.1},"dimensions":{"z":"","a":"0,2,1,3"}})";
  EXPECT_EQ(rows_text(typed_rows({Json::parse(line)})), line + '\n');
}

TEST(Row, MetricsAreFiniteNumbersUnderLowerCaseKeys) {
  const Json groups = {{"a", {{"rate_GB", 2}, {"lost", std::nan("")}}}};
  EXPECT_EQ(row_json({metrics_of_groups(groups)})["metrics"], Json({{"a_rate_gb", 2}}));
}

TEST(Row, DropsWhatIsNoFiniteNumberAndSaysSo) {
  const Row row = typed_row({{"metrics", {{"a", 1.5}, {"b", NAN}, {"c", true}, {"d", "2"}}},
                             {"dimensions", {{"oom", true}, {"none", nullptr}, {"batch", 4}}}});
  EXPECT_EQ(dump_json(row_json(row)),
            R"({"metrics":{"a":1.5},"dimensions":{"oom":"True","none":"None","batch":"4"}})");
  EXPECT_TRUE(row.lost_metrics);
}

TEST(Row, StatusIsStatedOrFollowsFromWhatItHolds) {
  EXPECT_EQ(row_of_text(R"({"t": 1})", "{}").status(), Status::ok);
  EXPECT_EQ(row_of_text(R"({"t": 1})", R"({"status": "over_max_step_ms"})").status(),
            Status::over_max_step_ms);
  EXPECT_EQ(row_of_text("{}", R"({"oom": "true"})").status(), Status::oom);
  EXPECT_EQ(row_of_text("{}", R"({"status": "ok"})").status(), Status::failed);
  EXPECT_EQ(row_of_text(R"({"check_passed": 0})", "{}").status(), Status::wrong);
  EXPECT_EQ(row_of_text(R"({"estimated_cycles": 9})", R"({"status": "ok"})").status(), Status::estimate);
}

TEST(Row, ADamagedPartIsAbsent) {
  const Row row = row_of_text("{}", R"({"anchor": "[[1]]", "config_json_string": "[", "order": "0113",
                                        "sweep_pass": "1", "sweep_point": "-1"})");
  EXPECT_FALSE(row.anchor());
  EXPECT_FALSE(row.order("order"));
  EXPECT_FALSE(row.place());
  EXPECT_EQ(row.config(), Json::object());
}

}  // namespace
}  // namespace stridewise::testing
