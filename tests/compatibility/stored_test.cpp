// What users stored with a release opens, whole, in this build.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "compatibility/releases.h"
#include "config/keys.h"
#include "config/values.h"
#include "config/yaml.h"
#include "jobs/launchers/launch_record.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;

void expect_all_of(const Json& earlier, const Json& now) {
  const Json values = now.flatten();
  const Json earlier_values = earlier.flatten();
  for (const auto& item : earlier_values.items())
    EXPECT_EQ(values.value(item.key(), Json("absent")), item.value()) << item.key();
}

Json by_point(const Json& rows) {
  Json points = Json::object();
  for (const Json& row : rows) points[row["dimensions"]["sweep_point"].get<std::string>()] = row;
  return points;
}

class Stored : public OfRelease {
 protected:
  Json stored_rows() const {
    Json rows = Json::array();
    each_line(read_text(stored("results.jsonl")),
              [&](std::string_view line) { rows.push_back(Json::parse(line)); });
    return rows;
  }

  Json with_history(const Arguments& arguments, const std::string& file) const {
    return run_json(arguments + Arguments{"history_file=" + stored(file)}, {.folder = folder.path()});
  }
};

TEST_P(Stored, ResultsAreImportedComparedAndDrawn) {
  with_history({"history", "import", "results.jsonl"}, "new.sqlite");
  expect_all_of(by_point(stored_rows()), by_point(with_history({"history", "export"}, "new.sqlite")));
  EXPECT_THAT(with_history({"compare", "results.jsonl", "results.jsonl"}, "new.sqlite").dump(),
              HasSubstr("autoregressive_step_in_ms"));
  EXPECT_EQ(with_history({"report", "results.jsonl"}, "new.sqlite")["rows"], stored_rows().size());
}

TEST_P(Stored, TheHistoryHoldsItsRowsAndTakesNewOnes) {
  expect_all_of(by_point(stored_rows()),
                by_point(with_history({"history", "export", "run=layouts"}, "history.sqlite")));
  EXPECT_EQ(with_history({"history", "import", "results.jsonl"}, "history.sqlite")["added"], 0);
  const size_t before = with_history({"history", "export"}, "history.sqlite").size();
  with_history({"bench", "tuned.yml"}, "history.sqlite");
  EXPECT_EQ(with_history({"history", "export"}, "history.sqlite").size(), before + 1);
  with_history({"history", "check"}, "history.sqlite");
}

TEST_P(Stored, ItsSweepIsKnownAgainThoughKeysWereAdded) {
  const Json rows = run_json(
      split("sweep run_name=layouts threads=1 base_emb_dim=32 base_mlp_dim=64 base_num_decoder_layers=2 "
            "base_num_query_heads=4 base_num_kv_heads=2 head_dim=16 vocab_size=96 "
            "max_prefill_predict_length=16 max_target_length=32 inference_microbenchmark_prefill_lengths=16 "
            "sweep.ar_cache_axis_order=0213:1203 sweep.per_device_batch_size=2:100000000",
            ' '),
      {.folder = folder.path()});
  EXPECT_EQ(rows[0]["dimensions"]["sweep_id"], stored_rows()[0]["dimensions"]["sweep_id"]);
}

TEST_P(Stored, ATunedConfigKeepsEveryValue) {
  const Config config = load_config(std::vector{stored("tuned.yml")});
  const std::vector<YamlEntry> entries = read_yaml_entries(stored("tuned.yml"));
  ASSERT_GT(entries.size(), 10);
  for (const YamlEntry& entry : entries) {
    ASSERT_NE(find_key(entry.name), nullptr) << entry.name;
    EXPECT_EQ(config.text(entry.name), canonical_value(*find_key(entry.name), entry.value)) << entry.name;
  }
}

TEST_P(Stored, AJobRecordIsListedAndLosesNothingWhenItIsWrittenAgain) {
  change_environment({{"STRIDEWISE_JOBS", stored("jobs")}});
  const std::vector<jobs::JobState> states = jobs::read_records();
  ASSERT_EQ(states.size(), 1);
  const std::string file = stored("jobs/" + states[0].job.id + ".json");
  Json before = read_json(file);
  before.erase("record_format");
  jobs::LaunchRecord::take(states[0].job)->change([](jobs::JobState& /*state*/) {});
  expect_all_of(before, read_json(file));
  EXPECT_EQ(run_json({"job", "status"})["jobs"][0]["id"], before["job"]["id"]);

  before["record_format"] = 1000;
  write_file(file, before.dump());
  EXPECT_THAT(run_program({"job", "status"}).err, HasSubstr("newer Stridewise"));
}

INSTANTIATE_TEST_SUITE_P(Releases, Stored, ::testing::ValuesIn(releases()));

}  // namespace
}  // namespace stridewise::testing
