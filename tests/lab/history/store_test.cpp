#include <list>

#include "base/digest.h"
#include "base/files.h"
#include "lab/history/history.h"
#include "lab/history/xlml_tables.h"
#include "rows.h"

namespace stridewise::testing {
namespace {

using Store = WithHistory;

Json sweep_point_row(int point, int pass, double step_in_ms) {
  return step_row(step_in_ms, {{"run_name", fmt::format("scan/tag{}", point)},
                               {"run_tag", fmt::format("tag{}", point)},
                               {"threads", std::to_string(point + 1)},
                               {"sweep_id", "abc"},
                               {"sweep_pass", std::to_string(pass)},
                               {"sweep_point", std::to_string(point)}});
}

TEST(XlmlTables, GiveALineXlmlsId) {
  const XlmlJob line =
      job_of_line({.uuid = "00000000-0000-4000-8000-000000000000", .status = JobStatus::failed}, 0);
  EXPECT_EQ(line.uuid, "26b045167620e38da1d38cacd331787497d0e377b2758d2ff685b25fa388258c");
  EXPECT_EQ(line.status, JobStatus::failed);
}

TEST_F(Store, HasXlmlsTables) {
  import_text(json_lines({step_row(60, {{"attention", "flash"}}), step_row(70)}));
  const auto columns = [&](const char* table) {
    return sql(
        fmt::format("SELECT group_concat(name) FROM pragma_table_info('{}') WHERE \"notnull\"", table));
  };
  EXPECT_EQ(columns("job_history"), "uuid,timestamp,owner,job_name,job_status");
  EXPECT_EQ(columns("metric_history"), "job_uuid,metric_key,metric_value");
  EXPECT_EQ(columns("metadata_history"), "job_uuid,metadata_key,metadata_value");
  EXPECT_EQ(sql("SELECT uuid || ' ' || metric_value FROM job_history j JOIN metric_history m ON m.job_uuid = "
                "j.uuid "
                "WHERE metric_key = 'autoregressive_step_in_ms' AND metric_value > 65"),
            sha256_text(answer({"history"})["runs"][0]["id"].get<std::string>() + "1") + " 70.0");
}

TEST_F(Store, LiesBelowTheDataFolderAndIsNotMadeByReading) {
  const ProgramOptions defaults{{{"STRIDEWISE_HISTORY", ""}, {"XDG_DATA_HOME", folder.path()}}};
  const std::filesystem::path expected = folder.path() / "stridewise/history.sqlite";
  EXPECT_EQ(run_json({"history"}, defaults)["total_runs"], 0);
  EXPECT_FALSE(std::filesystem::exists(expected));
  run_json({"history", "import", folder.write("a.jsonl", json_lines({step_row(1)}))}, defaults);
  EXPECT_EQ(answer({"history", "history_file=" + expected.string()})["total_runs"], 1);
}

TEST_F(Store, RefusesANewerSchemaAndOtherFiles) {
  import_text(json_lines({step_row(60)}));
  sql("PRAGMA user_version = 2");
  const auto refusal = [&] {
    const std::string before = read_bytes(file);
    const ProgramResult result = run({"history", "import", "imported.jsonl"});
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(read_bytes(file), before);
    return result.err;
  };
  EXPECT_THAT(refusal(), HasSubstr("schema version 2"));
  sql("PRAGMA user_version = 0");
  EXPECT_THAT(refusal(), HasSubstr("another program's"));
  write_file(file, "notes that happen to lie here\n");
  EXPECT_THAT(refusal(), HasSubstr("not a database"));
}

TEST_F(Store, LosesNothingToWritersThatAllMakeIt) {
  constexpr int kWriters = 8;
  constexpr int kRows = 30;
  std::vector<std::string> files;
  for (int writer = 0; writer < kWriters; ++writer) {
    std::vector<Json> rows(kRows, step_row(writer + 1));
    files.push_back(folder.write(fmt::format("{}.jsonl", writer), json_lines(rows)));
  }
  const std::string common = folder.write("common.jsonl", json_lines({step_row(99)}));
  std::list<RunningProgram> writers;
  for (const std::string& own : files)
    writers.emplace_back(Arguments{"history", "import", common, own}, options());
  for (RunningProgram& writer : writers) {
    const ProgramResult result = writer.wait();
    EXPECT_EQ(result.status, 0) << result.err;
  }
  EXPECT_EQ(sql("SELECT count(*) FROM job_history"), std::to_string(kWriters * kRows + 1));
  EXPECT_EQ(sql("SELECT count(*) FROM metric_history"), std::to_string(2 * (kWriters * kRows + 1)));
  EXPECT_EQ(sql("PRAGMA integrity_check"), "ok");
}

TEST_F(Store, RecordsAResumedSweepOnceAndARepeatedOneAgain) {
  const std::vector rows = {sweep_point_row(1, 0, 10), sweep_point_row(0, 0, 11), sweep_point_row(2, 0, 12)};
  record_run(file, "sweep", typed_rows({rows[0]}));
  record_run(file, "sweep", typed_rows({rows[1], rows[0], rows[2]}));
  EXPECT_EQ(import_text(json_lines(rows))["added"], 0);
  record_run(file, "sweep", typed_rows({sweep_point_row(1, 1, 13)}));

  const std::vector<stridewise::Run> runs = find_runs(file, "scan");
  ASSERT_EQ(runs.size(), 2);
  EXPECT_EQ(runs[0].rows.size(), 3);
  EXPECT_EQ(find_runs(file, "").at(0).info.id, runs[1].info.id);
  EXPECT_EQ(find_runs(file, "previous").at(0).info.id, runs[0].info.id);
  EXPECT_EQ(find_runs(file, runs[1].info.id.substr(0, 8)).at(0).rows.at(0).metric(kStep), 13);
}

TEST_F(Store, WarnsWhereItCannotRecord) {
  ::testing::internal::CaptureStderr();
  record_run((folder.write("plain", "") / "history.sqlite").string(), "bench", typed_rows({step_row(1)}));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("warning: this run is not in the history"));
}

TEST_F(Store, GivesAPointsPastOnItsMachine) {
  const auto row = [](double step, const char* device, const char* batch) {
    return typed_row(step_row(step, {{"device", device}, {"per_device_batch_size", batch}}));
  };
  for (const Row& one : {row(1, "zen", "8"), row(2, "arm", "8"), row(3, "zen", "4"), row(4, "zen", "8.0")})
    record_run(file, "bench", {&one, 1});
  std::vector<double> values;
  for (const PastFigure& figure : past_figures(file, row(5, "zen", "8"), kStep))
    values.push_back(figure.value);
  EXPECT_THAT(values, ::testing::ElementsAre(1, 4));
}

TEST_F(Store, KeepsNoSecret) {
  const std::string config = R"({"hf_access_token": "hf_hidden", "loss": NaN, "steps": 3})";
  import_text(json_lines({step_row(1, {{"config_json_string", config}, {"WANDB_API_KEY", "hf_hidden"}})}));
  EXPECT_THAT(read_bytes(file), Not(HasSubstr("hf_hidden")));
  EXPECT_THAT(read_bytes(file), HasSubstr(R"("steps":3)"));
}

}  // namespace
}  // namespace stridewise::testing
