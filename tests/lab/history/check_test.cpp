#include "lab/history/significance.h"
#include "lab/history/steps.h"
#include "rows.h"

namespace stridewise::testing {
namespace {

// Each level is a number of runs and their step time.
using Levels = std::vector<std::pair<int, double>>;

std::vector<double> noisy_times(Noise& noise, const Levels& levels) {
  std::vector<double> times;
  for (const auto& [runs, time] : levels) {
    for (int i = 0; i < runs; ++i) times.push_back(time * noise(0.03));
  }
  return times;
}

std::vector<size_t> step_places(Noise& noise, const Levels& levels) {
  std::vector<double> logs = noisy_times(noise, levels);
  for (double& value : logs) value = std::log(value);
  std::vector<size_t> places;
  for (const LevelStep& step : find_level_steps(logs, kFalseAlarmRate)) places.push_back(step.at);
  return places;
}

TEST(SeededSeries, StepWhereTheyShouldAndSeldomElsewhere) {
  constexpr int kTrials = 1000;
  Noise noise(4);
  int found = 0;
  int exact = 0;
  int both_exact = 0;
  int false_steps = 0;
  for (int trial = 0; trial < kTrials; ++trial) {
    const std::vector<size_t> places = step_places(noise, {{20, 100}, {5, 115}});
    found += !places.empty();
    exact += places == std::vector<size_t>{20};
    both_exact += step_places(noise, {{20, 200}, {20, 100}, {10, 115}}) == std::vector<size_t>{20, 40};
    false_steps += !step_places(noise, {{6 + trial % 100, 100}}).empty();
  }
  EXPECT_EQ(found, kTrials);
  // Each run beside the step lies 2.3 deviations from the middle, and so beyond it once in a hundred times.
  EXPECT_GT(exact, 0.96 * kTrials);
  EXPECT_GT(both_exact, 0.96 * kTrials);
  EXPECT_LT(false_steps, kTrials / 100);
}

class Check : public WithHistory {
 protected:
  // The commits count up over all calls.
  void store(const Levels& levels, int points = 1, const char* machine = "v5litepod-8") {
    std::vector<Json> rows;
    const int first = commits_;
    for (int point = 0; point < points; ++point) {
      commits_ = first;
      for (const double time : noisy_times(noise_, levels)) {
        rows.push_back(step_row(time, {{"maxtext_commit_hash", fmt::format("c{}", commits_++)},
                                       {"accelerator", machine},
                                       {"layout", std::to_string(point)}}));
      }
    }
    import_text(json_lines(rows));
  }

  Json checked(int expected_status, const Arguments& more = {}) const {
    const ProgramResult result = run(Arguments{"history", "check", "--json"} + more);
    EXPECT_EQ(result.status, expected_status) << result.out;
    return result.json();
  }

 private:
  Noise noise_{5};
  int commits_ = 0;
};

TEST_F(Check, AlertsOnceAtTheFirstSlowCommitAndKeepsMachinesApart) {
  store({{20, 100}});
  EXPECT_EQ(checked(0)["series_checked"], 1);
  store({{5, 115}});
  store({{1, 300}}, 1, "v6e-8");
  const Json result = checked(1);
  ASSERT_EQ(result["alerts"].size(), 1);
  EXPECT_EQ(result["alerts"][0]["run"]["build"], "c20");
  EXPECT_EQ(result["alerts"][0]["run_before"]["build"], "c19");
  EXPECT_NEAR(result["alerts"][0]["series"][0]["slowdown"], 0.15, 0.05);
  EXPECT_EQ(result["series_too_short"], 1);
  EXPECT_THAT(result["unconfirmed"], ::testing::IsEmpty());
  EXPECT_THAT(run({"history", "check"}).out, HasSubstr("build c20"));
  checked(0, {"threshold=30%"});
  checked(0, {"machine=v6e"});
}

TEST_F(Check, TellsRunsOfOneNameApartByDateIdOrCommit) {
  Noise noise(6);
  const std::vector<double> times = noisy_times(noise, {{20, 100}, {5, 130}});
  for (const std::string key : {"date", "run_id", "git_sha"}) {
    std::vector<Json> rows;
    for (const double time : times) {
      const std::string day = fmt::format("2025-01-{:02}", rows.size() + 1);
      rows.push_back(step_row(time, {{"run_name", key}, {"machine", key}, {key, day}}));
    }
    EXPECT_EQ(import_text(json_lines(rows))["new_runs"], 25) << key;
    EXPECT_EQ(checked(1, {"run=" + key})["alerts"].size(), 1) << key;
  }
}

TEST_F(Check, KeepsRowsDatedMinutesApartInOneRun) {
  std::vector<Json> rows;
  for (const char* time : {"2025-01-01T23:20", "2025-01-01T23:55", "2025-01-02T00:30"})
    rows.push_back(step_row(100, {{"timestamp", time}}));
  EXPECT_EQ(import_text(json_lines(rows))["new_runs"], 1);
}

TEST_F(Check, GivesOneAlertForAWholeSweepAndNoneForItsNoise) {
  store({{20, 100}}, 200);
  checked(0, {"threshold=0"});
  store({{5, 115}}, 200);
  const Json alerts = checked(1)["alerts"];
  ASSERT_EQ(alerts.size(), 1);
  EXPECT_EQ(alerts[0]["run"]["build"], "c20");
}

TEST_F(Check, PassesAGainAStrayRunAndAMendedSlowdown) {
  store({{10, 200}, {20, 100}, {1, 150}});
  EXPECT_EQ(checked(0)["unconfirmed"].at(0)["run"]["build"], "c30");
  store({{9, 150}, {10, 100}});
  EXPECT_EQ(checked(0)["recovered"].at(0)["run"]["build"], "c30");
}

}  // namespace
}  // namespace stridewise::testing
