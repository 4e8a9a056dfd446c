#include "lab/history/comparison.h"
#include "lab/history/history.h"
#include "rows.h"

namespace stridewise::testing {
namespace {

using Runs = std::vector<Run>;

Row timed_row(double step_in_ms, int layout = 0) {
  return {{{kStep, step_in_ms}, {kThroughput, 24'000 / step_in_ms}}, {{"layout", std::to_string(layout)}}};
}

Runs noisy_file(Noise& noise, double step_in_ms, double spread = 0.03, int points = 1) {
  Run run;
  for (int i = 0; i < 10 * points; ++i) run.rows.push_back(timed_row(step_in_ms * noise(spread), i % points));
  return {run};
}

// Student's sleep data, for which R's t.test gives these figures.
TEST(Significance, AgreesWithR) {
  const std::vector first = {0.7, -1.6, -0.2, -1.2, -0.1, 3.4, 3.7, 0.8, 0.0, 2.0};
  const std::vector second = {1.9, 0.8, 1.1, 0.1, -0.1, 4.4, 5.5, 1.6, 4.6, 3.4};
  const Difference difference = mean_difference(second, first);
  EXPECT_NEAR(difference.p, 0.07939, 1e-5);
  EXPECT_NEAR(difference.value - difference.margin, -3.3654832, 1e-6);
  EXPECT_NEAR(difference.value + difference.margin, 0.2054832, 1e-6);
  EXPECT_THAT(adjusted_for_count(std::vector{0.04, 0.01, 0.03, 0.005}),
              ::testing::Pointwise(::testing::DoubleNear(1e-12), {0.06, 0.03, 0.06, 0.02}));
}

TEST(SeededComparisons, AlwaysCatchFifteenPercentAndSeldomAlarm) {
  constexpr int kTrials = 1000;
  Noise noise(1);
  int caught = 0;
  int alarms = 0;
  int covered = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const Runs before = noisy_file(noise, 100);
    const Comparison slow = compare_runs(before, noisy_file(noise, 115));
    caught += slow.count(Change::slower);
    covered += slow.ratios.at(0).interval->low < 1.15 && 1.15 < slow.ratios.at(0).interval->high;
    alarms += compare_runs(before, noisy_file(noise, 100)).count(Change::slower);
  }
  EXPECT_EQ(caught, kTrials);
  EXPECT_LT(alarms, kTrials / 100);
  EXPECT_NEAR(covered, 0.95 * kTrials, 0.025 * kTrials);
}

TEST(SeededComparisons, AllowForTheirNumber) {
  Noise noise(2);
  int alarms = 0;  // tested one by one, these 5,000 ratios would alarm about 25 times
  for (int trial = 0; trial < 50; ++trial)
    alarms += compare_runs(noisy_file(noise, 100, 0.15, 100), noisy_file(noise, 100, 0.15, 100))
                  .count(Change::slower);
  EXPECT_LE(alarms, 2);
}

TEST(SeededComparisons, CountASweepThatDriftsTogetherAsOneSample) {
  Noise noise(3);
  const auto sweeps = [&](int count) {
    Runs runs(count, {.info = {.one_process = true}});
    for (stridewise::Run& run : runs) {
      const double drift = noise(0.1);
      for (int i = 0; i < 10; ++i) run.rows.push_back(timed_row(100 * drift * noise(0.005)));
    }
    return runs;
  };
  EXPECT_EQ(compare_runs(sweeps(1), sweeps(1)).count(Change::too_few), 1);
  int alarms = 0;
  for (int trial = 0; trial < 200; ++trial)
    alarms += compare_runs(sweeps(5), sweeps(5)).count(Change::slower);
  EXPECT_LE(alarms, 2);
}

class Compare : public WithHistory {
 protected:
  ProgramResult compare(const std::vector<Json>& a, const std::vector<Json>& b,
                        const Arguments& more = {"--json"}) {
    return run(
        Arguments{"compare", folder.write("a.jsonl", json_lines(a)), folder.write("b.jsonl", json_lines(b))} +
        more);
  }

  static std::vector<Json> samples(const char* metric, double value,
                                   const Json& dimensions = Json::object()) {
    std::vector<Json> rows;
    for (const double factor : {0.999, 1.0, 1.001, 1.0})
      rows.push_back({{"metrics", {{metric, value * factor}}}, {"dimensions", dimensions}});
    return rows;
  }
};

TEST_F(Compare, KnowsTheDirectionOfTimesAndRates) {
  for (const char* time : {kStep, "prefill_64_time_in_ms", "AutoRegressive_ar_step_in_ms", "latency"}) {
    EXPECT_EQ(compare(samples(time, 100), samples(time, 120)).status, 1) << time;
    EXPECT_EQ(compare(samples(time, 100), samples(time, 80)).json()["faster"], 1) << time;
  }
  for (const char* rate : {kThroughput, "prefill_64_tflops_per_sec_per_device"}) {
    const ProgramResult slower = compare(samples(rate, 100), samples(rate, 80));
    EXPECT_EQ(slower.status, 1) << rate;
    EXPECT_NEAR(slower.json()["comparisons"][0]["ratio"], 0.8, 1e-9);
    EXPECT_NEAR(slower.json()["comparisons"][0]["slowdown"], 0.25, 1e-9);
    EXPECT_EQ(compare(samples(rate, 100), samples(rate, 120)).status, 0) << rate;
  }
  for (const char* other : {"sizes_model_size_in_gb", "machine_memory_gb_per_second", "estimated_step_in_ms"})
    EXPECT_EQ(compare(samples(other, 100), samples(other, 50)).status, 2) << other;
}

TEST_F(Compare, PassesASureSlowdownBelowTheThreshold) {
  const auto status = [&](const char* threshold) {
    return compare(samples(kStep, 100), samples(kStep, 103), {threshold}).status;
  };
  EXPECT_EQ(status("--json"), 0);
  EXPECT_EQ(status("threshold=2%"), 1);
  EXPECT_EQ(status("threshold=0.02"), 1);
  EXPECT_EQ(status("threshold=2"), 2);
  EXPECT_EQ(status("treshold=2%"), 2);
}

TEST_F(Compare, SaysWhenItCannotJudge) {
  const ProgramResult single = compare({step_row(100)}, {step_row(200)}, {});
  EXPECT_EQ(single.status, 0);
  EXPECT_THAT(single.out, HasSubstr("Too few samples"));
  const char* insert = "insert_64_time_in_ms";
  EXPECT_EQ(compare(samples(insert, -0.1), samples(insert, 1)).json()["comparisons"][0]["verdict"],
            "not positive");
}

TEST_F(Compare, MatchesBySettingsAlone) {
  const Json old_run = {{"run_name", "a"},
                        {"maxtext_commit_hash", "1"},
                        {"base_output_directory", "gs://a"},
                        {"per_device_batch_size", "8.0"},
                        {"model", "/mnt/a/llama/"}};
  Json new_run = {{"run_name", "b"},
                  {"maxtext_commit_hash", "2"},
                  {"base_output_directory", "/b"},
                  {"per_device_batch_size", 8},
                  {"model", "./llama"},
                  {"reshape_q", "False"}};
  EXPECT_EQ(compare(samples(kStep, 100, old_run), samples(kStep, 120, new_run)).status, 1);

  new_run["quantization"] = "int8";
  const ProgramResult apart = compare(samples(kStep, 100, old_run), samples(kStep, 120, new_run), {});
  EXPECT_EQ(apart.status, 2);
  EXPECT_THAT(apart.out, HasSubstr("the nearest in B has quantization=int8"));
  EXPECT_THAT(apart.err, HasSubstr("ignore=quantization"));
  EXPECT_EQ(
      compare(samples(kStep, 100, old_run), samples(kStep, 120, new_run), {"ignore=quantization"}).status, 1);
}

TEST_F(Compare, ReportsAPointThatNewlyFails) {
  const Json ran = step_row(100, {{"device", "zen"}, {"threads", "2"}});
  Json failed = step_row(1, {{"status", "oom"}, {"reason", "needs 9 GB"}});
  failed["metrics"] = Json::object();
  const ProgramResult result = compare({ran}, {failed});
  EXPECT_EQ(result.status, 0);
  EXPECT_EQ(result.json()["new_failures"].at(0)["reason"], "needs 9 GB");
  EXPECT_THAT(result.json()["unmatched"], ::testing::IsEmpty());
  EXPECT_THAT(compare(samples(kStep, 1), samples(kStep, 2, {{"status", "wrong"}})).json()["comparisons"],
              ::testing::IsEmpty());
}

TEST_F(Compare, TakesEveryRecordedRunOfANameAsASample) {
  for (const auto& [name, step] : {std::pair("before", 100), std::pair("after", 120)}) {
    for (const Json& row : samples(kStep, step, {{"run_name", name}}))
      record_run(file, "bench", typed_rows({row}));
  }
  EXPECT_EQ(run({"compare", "before", "after"}).status, 1);
  EXPECT_EQ(answer({"compare", "previous", "latest"})["too_few_samples"], 1);
  EXPECT_THAT(run({"compare", "befor", "after"}).err, HasSubstr("did you mean before?"));
}

TEST_F(Compare, MatchesThePointsOfRealSweeps) {
  const Arguments sweep = {"sweep",
                           tiny_model_argument(),
                           "max_prefill_predict_length=8",
                           "max_target_length=16",
                           "inference_microbenchmark_stages=generate",
                           "threads=1",
                           "per_device_batch_size=1"};
  answer(sweep + Arguments{"run_name=a", "sweep.reshape_q=false", "base_output_directory=x"});
  for (int pass = 0; pass < 2; ++pass)
    answer(sweep + Arguments{"run_name=b", "sweep.ar_cache_axis_order=1203"});
  const Json result = answer({"compare", "x/a", "maxtext_output/b"});
  ASSERT_EQ(result["comparisons"].size(), 1) << result;
  EXPECT_EQ(result["comparisons"][0]["metric"], kStep);
  EXPECT_EQ(result["comparisons"][0]["samples_b"], 2);
}

}  // namespace
}  // namespace stridewise::testing
