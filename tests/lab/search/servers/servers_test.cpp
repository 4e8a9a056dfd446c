// Sweeps and tuning of servers.
#include <gmock/gmock.h>

#include <csignal>
#include <random>
#include <thread>

#include "lab/search/servers/contest.h"
#include "support/program.h"
#include "support/stand_in_server.h"
#include "support/tiny_chat_model.h"

namespace stridewise::testing {
namespace {

using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

class Servers : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_PYTHON(); }

  static Arguments over(const std::string& command, const std::string& options, const Arguments& more) {
    return Arguments{command,
                     "server=" + stand_in_server(options),
                     "prompt_tokens=20",
                     "output_tokens=30",
                     "concurrency=2",
                     "run_name=r",
                     "--json"} +
           more;
  }
  ProgramOptions here() const {
    return {.environment = {{"STRIDEWISE_HISTORY", folder.path() / "history"}}, .folder = folder.path()};
  }
  std::string text_of(const std::string& file) const {
    return is_present(folder.path() / file) ? read_text(folder.path() / file) : "";
  }
  static std::vector<std::string> column(const Json& rows, const char* name) {
    std::vector<std::string> values;
    for (const Json& row : rows) values.push_back(row["dimensions"][name]);
    return values;
  }
  static void await(const std::function<bool()>& is_true) {
    for (int polls = 0; !is_true(); ++polls) {
      ASSERT_LT(polls, 3000);
      std::this_thread::sleep_for(std::chrono::milliseconds(20));
    }
  }
  int processes_left() const {
    int left = 0;
    std::istringstream ids(text_of("pids"));
    for (pid_t id = 0; ids >> id;) left += kill(id, 0) == 0 ? 1 : 0;
    return left;
  }

  ScratchFolder folder;
};

TEST_F(Servers, OnlyASoundOneCanWin) {
  const ProgramResult result = run_program(
      over("sweep", "--mode {mode} --token-ms {ms}",
           {"server.mode=right", "server.ms=1",
            "sweep.server.mode=no_scores:wrong:wrong,no_scores:blurred:short:dies:crash:no_usage,short",
            "sweep.server.ms=0"}),
      here());
  EXPECT_EQ(result.status, 1);
  const Json rows = result.json();
  EXPECT_THAT(column(rows, "status"),
              ElementsAre("ok", "wrong", "wrong", "wrong", "wrong", "failed", "failed", "failed"));
  EXPECT_THAT(result.err, HasSubstr("only its texts are compared"));
  EXPECT_THAT(column(rows, "check_reference")[0], HasSubstr("as text"));
  // From (0.905, 4 x 0.0202, 0.0142) to (0.407, 4 x 0.150, nearly nothing), the first five terms give 0.562.
  EXPECT_GT(rows[3]["metrics"]["quality_mean_kl"], 0.56);
  EXPECT_THAT(column(rows, "reason")[5], HasSubstr("loading the model | no such quantization"));
  EXPECT_THAT(column(rows, "reason")[6], HasSubstr("out of memory, as planted"));
  EXPECT_EQ(Json::parse(text_of("maxtext_output/r/ranking.json"))[0]["settings"]["server.mode"], "no_scores");
  EXPECT_THAT(text_of("maxtext_output/r/report.html"), HasSubstr("id=trade-offs"));
}

TEST_F(Servers, TheAnchorRunsBetweenPointsAndAValueStaysOneWord) {
  const Json rows = run_json(over("sweep", "--record record --label {x}",
                                  {"server.x=anchor", "sweep.server.x=a b; touch ran:$(touch ran)"}),
                             here());
  std::vector<std::string> starts;
  for (const Json& start : recorded(folder.path() / "record", "arguments"))
    starts.push_back(start["arguments"].back());
  EXPECT_THAT(starts, ElementsAre("anchor", "a b; touch ran", "anchor", "$(touch ran)", "anchor"));
  EXPECT_GT(rows[1]["metrics"]["anchor_speedup_high"], rows[1]["metrics"]["anchor_speedup_low"]);
  EXPECT_FALSE(is_present(folder.path() / "ran"));
}

TEST_F(Servers, OneIsKeptWhileOnlyTheLoadChanges) {
  Arguments arguments = over("sweep", "--record record", {"sweep.concurrency=1:4"});
  std::erase(arguments, "concurrency=2");
  EXPECT_THAT(column(run_json(arguments, here()), "concurrency"), ElementsAre("1", "4"));
  EXPECT_EQ(recorded(folder.path() / "record", "arguments").size(), 1);
  EXPECT_THAT(run_program(over("sweep", "", {"sweep.threads=1:2"})).err,
              HasSubstr("sweep.threads cannot reach this server"));
}

TEST_F(Servers, NoneOutlivesAnInterruptedSweepWhichThenResumes) {
  for (const int signal : {SIGINT, SIGKILL}) {
    fs::remove_all(folder.path() / "maxtext_output");
    folder.write("pids", "");
    folder.write("mode", "never");
    // The second point waits for ever, until the file `mode` says otherwise.
    folder.write("start", "[ $2 = b ] && mode=$(cat mode)\nexec " +
                              stand_in_server("$1 --pids pids --mode ${mode:-right}")
                                  .replace(stand_in_server().find("{port}"), 6, ""));
    const Arguments sweep = {"sweep",
                             "server=sh start {port} {x}",
                             "sweep.server.x=a:b",
                             "requests=8",
                             "output_tokens=4",
                             "run_name=r",
                             "--json"};
    RunningProgram running(sweep, here());
    await([&] { return split(text_of("pids"), '\n').size() == 3; });
    EXPECT_EQ(processes_left(), 3);
    running.kill(signal);
    running.wait();
    await([&] { return processes_left() == 0; });

    folder.write("mode", "right");
    const ProgramResult resumed = run_program(sweep, here());
    EXPECT_THAT(resumed.err, HasSubstr("1 of 2 points are done"));
    EXPECT_THAT(column(resumed.json(), "status"), Each("ok"));
    EXPECT_EQ(processes_left(), 0);
  }
}

// 30 requests come within 0.3 s at one slot that takes 40 ms for each, so the last 16 wait for 0.3 s or more.
TEST_F(Servers, AQueueBuildsUpOverAWholePoint) {
  Arguments arguments = over(
      "sweep", "--slots 1 --first-ms 40 --label {x}",
      {"sweep.server.x=a", "request_rate=100", "requests=30", "warmup_requests=0", "check_output=false"});
  std::erase(arguments, "concurrency=2");
  EXPECT_GT(run_json(arguments, here())[0]["metrics"]["median_ttft_ms"], 299);
}

TEST_F(Servers, TwoThatKeepUpWithARateHaveTheSameGoodput) {
  const Json rows = run_json(over("sweep", "--token-ms {ms}",
                                  {"sweep.server.ms=4:0", "request_rate=50", "requests=6",
                                   "max_ttft_ms=60000", "check_output=false"}),
                             here());
  EXPECT_NEAR(rows[1]["metrics"]["anchor_speedup"], 1, 1e-9);
}

// The start can never meet the target, so the result does not rest on how fast anything runs.
TEST_F(Servers, TuningPassesOverAFastButWrongOne) {
  const Json result =
      run_json(over("tune", "--first-ms {ms} --mode {mode}",
                    {"budget=600", "max_ttft_ms=200", "requests=2", "warmup_requests=0", "server.ms=210",
                     "server.mode=right", "sweep.server.mode=wrong", "sweep.server.ms=0"}),
               here());
  EXPECT_EQ(result["verdict"], "meets_limits");
  EXPECT_EQ(result["best"], Json({{"server.mode", "right"}, {"server.ms", "0"}}));
  EXPECT_THAT(result["notes"].dump(), HasSubstr("wrong at server.mode=wrong"));
  EXPECT_THAT(result.value("command", ""), HasSubstr("--first-ms 0 --mode right"));
  EXPECT_EQ(run_json({"load", result["config_file"]}, here())["completed"], 2);
}

TEST_F(Servers, OurOwnIsTunedIntoAFileThatServes) {
  folder.write("bench.yml", "max_prefill_predict_length: 64\nmax_target_length: 190\n");
  const ScratchFolder model;
  write_tiny_chat_model(model);
  const Json result =
      run_json({"tune", "bench.yml", "server=stridewise", "model=" + model.path().string(), "budget=600",
                "prompt_tokens=20", "output_tokens=4", "concurrency=2", "run_name=r"},
               here());
  for (const char* key : {"per_device_batch_size", "prefill_chunk", "ar_cache_axis_order", "quantize_kvcache",
                          "threads", "speculation"})
    EXPECT_TRUE(result["best"].contains(key)) << key;
  EXPECT_GE(result["trial_count"], 6);
  const std::string yaml = text_of("maxtext_output/r/tuned.yml");
  EXPECT_THAT(yaml, ::testing::AllOf(Not(HasSubstr("_length")), Not(HasSubstr("server")),
                                     HasSubstr("quantization: \"int8\"")));
  EXPECT_EQ(run_json({"load", result["config_file"], "server=stridewise", "prompt_tokens=220",
                      "output_tokens=4", "requests=2"},
                     here())["completed"],
            2);
}

TEST(RatioOfVisits, CoversTheTruthUnderNoiseAndDrift) {
  std::mt19937 random(3);  // NOLINT(cert-msc51-cpp): the test must repeat
  std::normal_distribution<double> noise(1, 0.05);
  const auto visit = [&](double speed) {
    return Samples{speed * noise(random), speed * noise(random), speed * noise(random)};
  };
  int covered = 0;
  int told_apart = 0;
  for (int run = 0; run < 1000; ++run) {
    const double drift = noise(random);
    const Interval ratio = load::ratio_of_visits({visit(1.5 * drift)}, {visit(1), visit(drift * drift)});
    covered += ratio.low <= 1.5 && 1.5 <= ratio.high ? 1 : 0;
    told_apart += ratio.low > 1 ? 1 : 0;
  }
  EXPECT_GE(covered, 940);
  EXPECT_GE(told_apart, 900);
}

TEST(RatioOfVisits, TakesNoDifferenceBetweenRoundsForNoiseIfAllVisitsShareIt) {
  const Interval ratio = load::ratio_of_visits({{4, 8, 12}}, {{3, 6, 9}, {3, 6, 9}});
  EXPECT_NEAR(ratio.low, 4.0 / 3, 1e-6);
  EXPECT_NEAR(ratio.high, 4.0 / 3, 1e-6);
}

}  // namespace
}  // namespace stridewise::testing
