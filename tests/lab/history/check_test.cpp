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
  EXPECT_GT(found, 0.98 * kTrials);  // the rest pass for noise that lingers
  // Each run beside the step lies 2.3 deviations from the middle, and so beyond it once in a hundred times.
  EXPECT_GT(exact, 0.95 * kTrials);
  EXPECT_GT(both_exact, 0.95 * kTrials);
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
  for (const std::string key : {"date", "created_at", "run_id", "git_sha"}) {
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

// Daily runs at a point of their own, which the filter `case=NAME` selects.
void add_case(std::vector<Json>& rows, const std::string& name, const std::vector<double>& times) {
  for (size_t day = 0; day < times.size(); ++day) {
    rows.push_back({{"metrics", {{kStep, times[day]}}},
                    {"dimensions", {{"case", name}, {"run_id", fmt::format("{}-{}", name, day)}}}});
  }
}

class SeededChecks : public WithHistory {
 protected:
  // Of 100 series with noise of this spread, a share of which carries over to the next run.
  int alerts_in_100(const Levels& levels, double spread, double carried, int most_outliers) {
    std::vector<Json> rows;
    for (int trial = 0; trial < 100; ++trial) {
      std::vector<double> times;
      double error = noise_(spread) - 1;
      for (const auto& [runs, time] : levels) {
        for (int i = 0; i < runs; ++i) {
          error = carried * error + std::sqrt(1 - carried * carried) * (noise_(spread) - 1);
          times.push_back(time * (1 + error));
        }
      }
      for (int i = 0; i < trial % (most_outliers + 1); ++i) {
        const double factor = 1.5 + static_cast<double>(mix_bits(draws_++) % 251) / 100;
        times[mix_bits(draws_++) % times.size()] *= factor;
      }
      add_case(rows, std::to_string(cases_ + trial), times);
    }
    import_text(json_lines(rows));
    int alerts = 0;
    for (int trial = 0; trial < 100; ++trial)
      alerts += run({"history", "check", fmt::format("case={}", cases_++)}).status;
    return alerts;
  }

 private:
  Noise noise_{7};
  uint64_t draws_ = 0;
  int cases_ = 0;
};

TEST_F(SeededChecks, FindAStepOf15PercentAmongOutliersAndLingeringNoise) {
  EXPECT_GE(alerts_in_100({{20, 100}, {10, 115}}, 0.03, 0, 3), 95);
  EXPECT_GE(alerts_in_100({{20, 100}, {10, 115}}, 0.03, 0.5, 3), 95);
}

TEST_F(SeededChecks, SeldomAlertOnAFlatSeries) {
  EXPECT_LE(alerts_in_100({{30, 100}}, 0.03, 0.5, 3), 3);
  EXPECT_LE(alerts_in_100({{40, 100}}, 0.05, 0.7, 0), 3);
}

TEST_F(Check, AlertsOnEachOfTheSharedSeries) {
  SKIP_WITHOUT_SHARED();
  for (const std::string name : {"step-outlier", "creep", "slash-newest-first"}) {
    const std::string own_history = "history_file=" + name;
    answer({"history", "import", shared_path("faults/" + name + ".jsonl"), own_history});
    EXPECT_EQ(checked(1, {own_history})["alerts"].size(), 1) << name;
  }
}

TEST_F(Check, AddsUpStepsThatEachStayUnderTheThreshold) {
  Noise noise(8);
  std::vector<double> times(36);
  for (int day = 0; day < 36; ++day) {
    const int steps = day / 6;
    times[day] = 100 * std::pow(1.04, steps) * noise(0.005);
  }
  std::vector<Json> rows;
  add_case(rows, "creep", times);
  import_text(json_lines(rows));
  const Json series = checked(1)["alerts"].at(0)["series"].at(0);
  EXPECT_NEAR(series["slowdown"], 0.217, 0.02);
  EXPECT_EQ(series["gradual"], true);
}

TEST_F(Check, NamesLostFusionAsWhatChanged) {
  Noise noise(9);
  std::vector<Json> rows;
  for (const double time : noisy_times(noise, {{10, 100}, {4, 200}})) {
    rows.push_back(step_row(time, {{"run_id", std::to_string(rows.size())},
                                   {"fusion_verdict", time < 150 ? "fused" : "unfused"}}));
  }
  import_text(json_lines(rows));
  checked(1);
  EXPECT_THAT(run({"history", "check"}).out, HasSubstr("fusion_verdict: fused -> unfused"));
}

TEST_F(Check, KeepsRequestRatesApart) {
  std::vector<Json> rows;
  rows.reserve(16);
  for (int run = 0; run < 16; ++run) {
    rows.push_back({{"metrics", {{"request_rate", run < 8 ? 1 : 5}, {"mean_ttft_ms", run < 8 ? 100 : 300}}},
                    {"dimensions", {{"run_id", std::to_string(run)}}}});
  }
  import_text(json_lines(rows));
  EXPECT_EQ(checked(0)["series_checked"], 2);
}

}  // namespace
}  // namespace stridewise::testing
