// Buckets and BigQuery, against the stand-ins.
#include "base/digest.h"
#include "jobs/delivery/merge.h"
#include "jobs/job_test.h"
#include "lab/history/database.h"

namespace stridewise::testing {
namespace {

class Delivery : public JobTest {
 protected:
  static Json two_rows_job() {
    return tpu_job(
        {{"task_owner", "me"},
         {"dataset_name", "d"},
         {"model_configs", {{"base_output_directory", "gs://bucket/out/"}}},
         {"run_model_cmds",
          {kLeaveRow,
           R"(echo "{\"metrics\": {}, \"dimensions\": {\"oom\": \"True\", \"to\": \"$GCS_OUTPUT\"}}" >>metric_report.jsonl)"}}});
  }

  fs::path in_bucket(const std::string& address) const { return here("cloud/buckets") / address.substr(5); }

  size_t rows_in_history() const { return run_json({"history", "export", "format=json"}, options()).size(); }

  static Arguments tiny_arguments(const std::string& command) {
    return {command,
            tiny_model_argument(),
            "threads=1",
            "per_device_batch_size=1",
            "max_prefill_predict_length=8",
            "max_target_length=16",
            "inference_microbenchmark_loop_iters=1",
            "base_output_directory=gs://bucket/out"};
  }
};

TEST_F(Delivery, RowsReachTheBucketTheTablesAndTheHistory) {
  const ProgramResult result = run(two_rows_job());
  ASSERT_EQ(result.status, 0) << result.err;
  const Json job = result.json()["jobs"][0];
  const std::string output = job["gcs_output"];
  EXPECT_THAT(output, ::testing::StartsWith("gs://bucket/out/t-v5litepod-8-20"));
  const std::vector<Json> rows = json_lines(in_bucket(output) / "metric_report.jsonl");
  EXPECT_THAT(dimensions_of(rows, "to"), ElementsAre("(absent)", output));
  EXPECT_THAT(dimensions_of(rows, "stridewise_commit_hash"), Each(Not("(absent)")));

  const std::string first = sha256_text(job["uuid"].get<std::string>() + "0");
  const std::vector<Json> jobs = table("job_history");
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[0]["uuid"], first);
  EXPECT_EQ(jobs[1], (Json{{"uuid", sha256_text(job["uuid"].get<std::string>() + "1")},
                           {"timestamp", jobs[0]["timestamp"]},
                           {"owner", "me"},
                           {"job_name", "t-v5litepod-8"},
                           {"job_status", 0}}));
  EXPECT_THAT(table("metric_history"),
              ElementsAre(Json{{"job_uuid", first}, {"metric_key", "step_ms"}, {"metric_value", 2.5}}));
  for (const auto& [key, value] :
       std::map<std::string, std::string>{{"layout", "a"},
                                          {"accelerator", "v5litepod-8"},
                                          {"project", "p"},
                                          {"multislice_topology", "1xv5litepod-8"}}) {
    EXPECT_THAT(table("metadata_history"),
                Contains(Json{{"job_uuid", first}, {"metadata_key", key}, {"metadata_value", value}}));
  }
  EXPECT_EQ(rows_in_history(), 2);
}

TEST_F(Delivery, CollectRepeatsWhatFailedAndDoublesNothing) {
  play({{"failing_uploads", 2}, {"loads", {"unanswered", "failed", "unreachable"}}});
  const ProgramResult result = run(two_rows_job());
  EXPECT_EQ(result.status, 1);
  const Json job = result.json()["jobs"][0];
  EXPECT_THAT(result.err, AllOf(HasSubstr("503"), HasSubstr("job collect " + job["id"].get<std::string>())));
  EXPECT_EQ(report_of(result.json()).size(), 2);
  EXPECT_THAT(resources(), IsEmpty());
  EXPECT_THAT(stridewise({"job", "status"}).out, HasSubstr("not all is delivered"));

  for (const int status : {1, 1, 0, 0}) EXPECT_EQ(stridewise({"job", "collect"}).status, status);
  EXPECT_EQ(json_lines(in_bucket(job["gcs_output"]) / "metric_report.jsonl"), report_of(result.json()));
  EXPECT_EQ(table("job_history").size(), 2);
  EXPECT_EQ(table("metric_history").size(), 1);
  EXPECT_EQ(table("metadata_history"),
            json_lines(fs::path(job["folder"]) / "bigquery/metadata_history.ndjson"));
  EXPECT_EQ(rows_in_history(), 2);
}

TEST_F(Delivery, TheHistorySaysOfAFailedJobWhatBigQueryDoes) {
  EXPECT_EQ(run(tpu_job({{"task_owner", "me"}, {"dataset_name", "d"}, {"run_model_cmds", "false"}})).status,
            1);
  const Database history(here("history.sqlite"));
  Statement local = history.prepare("SELECT uuid, timestamp, owner, job_name, job_status FROM job_history");
  ASSERT_TRUE(local.next());
  EXPECT_EQ(local.integer(4), 1);
  EXPECT_THAT(table("job_history"), ElementsAre(Json{{"uuid", local.text(0)},
                                                     {"timestamp", local.text(1)},
                                                     {"owner", local.text(2)},
                                                     {"job_name", local.text(3)},
                                                     {"job_status", 1}}));
}

TEST_F(Delivery, TheLaunchersGcsOutputIsHonoured) {
  ProgramOptions as_in_xlml = options();
  as_in_xlml.environment["GCS_OUTPUT"] = "gs://other/place";
  ASSERT_EQ(run_program(launch(tpu_job({{"run_model_cmds", kLeaveRow}})), as_in_xlml).status, 0);
  EXPECT_EQ(json_lines(in_bucket("gs://other/place/metric_report.jsonl")).size(), 1);
}

TEST_F(Delivery, BenchUploadsWhereMaxTextDoes) {
  const Json result = run_json(
      tiny_arguments("bench") + Arguments{"run_name=run", "save_config_to_gcs=true", "gcs_metrics=true",
                                          "inference_microbenchmark_log_file_path=gs://logs/a.json"},
      options());
  EXPECT_THAT(read_bytes(in_bucket("gs://bucket/out/run/config.yml")), HasSubstr("max_target_length: 16"));
  EXPECT_EQ(read_json(in_bucket("gs://bucket/out/run_results.txt")), result);
  EXPECT_EQ(read_json(in_bucket("gs://logs/a.json")), result);
}

TEST_F(Delivery, AnyCommandSavesItsConfig) {
  run_json(tiny_arguments("estimate") + Arguments{"run_name=run", "save_config_to_gcs=true"}, options());
  EXPECT_TRUE(fs::exists(in_bucket("gs://bucket/out/run/config.yml")));
}

TEST_F(Delivery, AFailedUploadOfASweepSaysHowToRepeatIt) {
  play({{"failing_uploads", 1}});
  const ProgramResult result = stridewise(tiny_arguments("sweep") +
                                          Arguments{"sweep.reshape_q=true:false", "run_name=it's", "--json"});
  EXPECT_EQ(result.status, 1);
  EXPECT_EQ(json_lines(here("maxtext_output/it's/results.jsonl")), result.json().get<std::vector<Json>>());
  const std::string remedy = result.err.substr(result.err.rfind("run: ") + 5);
  const EnvironmentChanges cloud = {{"STAND_IN_CLOUD", here("cloud")}};
  ASSERT_THAT(remedy, ::testing::StartsWith(here("bin/gcloud")));
  EXPECT_EQ(run_child({"sh", "-c", remedy}, {.environment = cloud}).status, 0);
  EXPECT_EQ(json_lines(in_bucket("gs://bucket/out/it's/results.jsonl")).size(), 2);
}

TEST_F(Delivery, OtherTestsCannotReachAGcloudOnThePath) {
  const ProgramResult result =
      run_program(tiny_arguments("estimate") + Arguments{"save_config_to_gcs=true"},
                  {.environment = {{"PATH", here("bin")}, {"STAND_IN_CLOUD", here("cloud")}}});
  EXPECT_EQ(result.status, 0);
  EXPECT_THAT(result.err, HasSubstr("gcloud is not installed"));
}

TEST(JobRows, ARateIsReadUnderMaxTextsOldName) {
  EXPECT_EQ(jobs::tokens_per_second({{{"AutoRegressive_ar_total_throughput_tokens_per_second", 1469.55}}}),
            1469.55);
}

}  // namespace
}  // namespace stridewise::testing
