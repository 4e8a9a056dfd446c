#include "lab/search/sweep.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <stdexcept>

#include "base/error.h"
#include "base/files.h"
#include "base/numbers.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/measure/simulated_machine.h"
#include "lab/search/ranking_text.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr AxisOrder kFastOrder = {0, 2, 1, 3};

std::vector<std::string> dimension_of(const SweepResult& result, const char* key) {
  std::vector<std::string> values;
  values.reserve(result.rows.size());
  for (const Row& row : result.rows) values.push_back(row.dimension(key));
  return values;
}

struct SweepTest : ::testing::Test {
  SweepTest() {
    simulation.step_seconds = [](const EngineSettings& settings) {
      return settings.ar_order == kFastOrder ? 0.017 : 0.02;
    };
  }

  SweepResult run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"base_output_directory=" + folder.path().string(), "run_name=run",
                                         "inference_microbenchmark_stages=generate"});
    Lab lab(simulation.machine());
    SweepResult result = sweep(small_bench_config(arguments), lab);
    std::filesystem::remove(result.unsaved_mark);
    return result;
  }

  // Ends a sweep, as a kill would, when it comes to the point with two slots.
  void run_until_two_slots(const std::vector<std::string>& arguments) {
    simulation.on_open = [](const BenchSetup& setup) {
      if (setup.settings.slots == 2) throw std::logic_error("killed");
    };
    EXPECT_THROW(run(arguments), std::logic_error);
    simulation.on_open = [](const BenchSetup&) {};
  }

  int64_t stored_rows() const {
    return std::ranges::count(read_bytes(folder.path() / "run/results.jsonl"), '\n');
  }
  double random_share() { return static_cast<double>(mix_bits(draws++) % 1001) / 1000; }

  Simulation simulation;
  ScratchFolder folder;
  uint64_t draws = 0;
};

TEST_F(SweepTest, DriftDoesNotPickTheWinner) {
  simulation.slowdown = [](double now) { return 1 + 30 / (now + 10); };
  const SweepResult result = run({});
  const std::vector<Standing> standings = rank_rows(result.rows);
  EXPECT_EQ(dimension_of(result, "run_tag")[standings[0].point], "50-0213-0213");
  EXPECT_NEAR(standings[0].score.value_or(Interval{}).value, 0.02 / 0.017, 0.005);
  EXPECT_FALSE(standings[1].best);
  EXPECT_NE(
      std::ranges::max_element(standings, {}, [](const Standing& standing) { return standing.speed.rate; }),
      standings.begin());
  EXPECT_THAT(ranking_text(result, standings), HasSubstr("0213 batch,head,seq,dim"));
  EXPECT_THAT(ranking_text(result, standings),
              HasSubstr("Best:\n  prefill_cache_axis_order=0,2,1,3 ar_cache_axis_order=0,2,1,3\n"));
  EXPECT_EQ(simulation.engines_opened, 24 + 2);  // the anchor, and one reference for all
  EXPECT_EQ(simulation.most_open_engines, 2);
  EXPECT_EQ(simulation.limits_measured, 1);
}

TEST_F(SweepTest, TwoSweepsOnANoisyMachineAgree) {
  // Six layouts are equally good. Each allocation is off by up to 4%, each call by 10%, and spells add 20%.
  std::map<AxisOrder, double> luck;
  simulation.on_open = [&](const BenchSetup& setup) {
    luck[setup.settings.ar_order] = 1 + 0.04 * random_share();
  };
  simulation.step_seconds = [&](const EngineSettings& settings) {
    return (settings.ar_order[3] == kDimAxis ? 0.02 : 0.03) * luck[settings.ar_order];
  };
  simulation.slowdown = [&](double now) { return (std::fmod(now, 3) < 1 ? 1.2 : 1) + 0.1 * random_share(); };
  const std::vector<Standing> first = rank_rows(run({}).rows);
  const std::vector<Standing> second = rank_rows(run({}).rows);
  EXPECT_TRUE(std::ranges::find(first, second[0].point, &Standing::point)->best);
  EXPECT_TRUE(std::ranges::find(second, first[0].point, &Standing::point)->best);
  EXPECT_LE(std::ranges::count_if(first, &Standing::best), 6);
}

TEST_F(SweepTest, RepeatedPointsAgreeWithinTheirIntervals) {
  simulation.slowdown = [&](double now) { return 1 + now / 100 + 0.05 * random_share(); };
  for (const char* axis :
       {"sweep.ar_cache_axis_order=0213:1203:0213", "sweep.ar_cache_axis_order=1203:0213:1203"}) {
    const SweepResult result = run({axis, "inference_microbenchmark_loop_iters=5"});
    ASSERT_EQ(result.rows.size(), 3);
    EXPECT_GT(result.rows[2].metric("anchor_speedup").value(),
              result.rows[0].metric("anchor_speedup_low").value());
    EXPECT_LT(result.rows[2].metric("anchor_speedup").value(),
              result.rows[0].metric("anchor_speedup_high").value());
  }
}

TEST_F(SweepTest, ANoisyPointIsMarked) {
  simulation.step_seconds = [&](const EngineSettings& settings) {
    return 0.05 + (settings.ar_order == kFastOrder ? 0.1 * random_share() : 0);
  };
  const SweepResult result = run({"sweep.ar_cache_axis_order=0213:1203"});
  const std::vector<std::string> lines = split(ranking_text(result, rank_rows(result.rows)), '\n');
  EXPECT_THAT(lines.at(1), ::testing::EndsWith("best"));
  EXPECT_THAT(lines.at(2), ::testing::EndsWith("noisy"));
}

TEST_F(SweepTest, AWrongPointCannotWin) {
  simulation.fault = [](const BenchSetup& setup) {
    return setup.settings.ar_order == kFastOrder ? EngineFault::inserts_into_next_slot : EngineFault::none;
  };
  const SweepResult result = run({"sweep.ar_cache_axis_order=0213:0123"});
  const std::vector<Standing> standings = rank_rows(result.rows);
  EXPECT_THAT(dimension_of(result, "status"), ElementsAre("wrong", "ok"));
  EXPECT_EQ(standings[0].point, 1);
  EXPECT_FALSE(standings[1].best);
  EXPECT_THROW(require_sound_points(result.rows), RunError);
}

TEST_F(SweepTest, AWrongInstructionSetIsNotItsOwnReference) {
  bool faulty = false;
  simulation.on_open = [&](const BenchSetup& setup) { faulty = setup.config.text("isa") == "portable"; };
  simulation.logit_error = [&](const EngineSettings&) { return faulty ? 1.0F : 0; };
  const SweepResult result = run({"sweep.isa=portable:auto"});
  EXPECT_THAT(dimension_of(result, "status"), ElementsAre("wrong", "ok"));
  EXPECT_GT(result.rows[0].metric("quality_mean_kl").value(), 0.1);
  EXPECT_LT(result.rows[1].metric("quality_mean_kl").value(), 1e-6);
}

TEST_F(SweepTest, APointOverTheQualityLimitCannotWin) {
  simulation.step_seconds = [](const EngineSettings& settings) {
    return settings.key_type == CacheType::int4 ? 0.01 : 0.02;
  };
  simulation.logit_error = [](const EngineSettings& settings) {
    return settings.key_type == CacheType::int4 ? 1.0F : 0;
  };
  const SweepResult unlimited = run({"quantize_kvcache=true", "sweep.kv_quant_dtype=int8:int4"});
  EXPECT_EQ(rank_rows(unlimited.rows)[0].point, 1);
  EXPECT_NEAR(unlimited.rows[1].metric("quality_mean_kl").value(), 0.25,
              0.05);  // half the disturbance's variance

  const SweepResult limited = run({"quantize_kvcache=true", "sweep.kv_quant_dtype=int8:int4", "max_kl=0.01"});
  EXPECT_THAT(dimension_of(limited, "status"), ElementsAre("ok", "over_max_kl"));
  EXPECT_EQ(rank_rows(limited.rows)[0].point, 0);
}

TEST_F(SweepTest, PrefillRanksWhenGenerateIsNotTimed) {
  const SweepResult result = run({"inference_microbenchmark_stages=prefill",
                                  "inference_microbenchmark_prefill_lengths=64,8", "sweep.reshape_q=true"});
  EXPECT_NEAR(rank_rows(result.rows)[0].speed.rate.value_or(0), 1 / Simulation::kSecondsPerPromptToken, 1e-3);
  EXPECT_TRUE(simulation.steps_by_fill.empty());
}

TEST_F(SweepTest, ResumesPastAPointThatDoesNotFitAndMeasuresNoneTwice) {
  const std::vector<std::string> arguments = {"per_device_batch_size=12",
                                              "sweep.per_device_batch_size=1:1000000:2"};
  run_until_two_slots(arguments);
  const std::string kept = read_bytes(folder.path() / "run/results.jsonl");
  EXPECT_EQ(stored_rows(), 2);
  folder.write("run/results.jsonl", kept + R"({"metrics":{"autoreg)");

  const SweepResult result = run(arguments);
  EXPECT_THAT(read_bytes(folder.path() / "run/results.jsonl"), ::testing::StartsWith(kept));
  EXPECT_EQ(stored_rows(), 3);
  EXPECT_THAT(dimension_of(result, "oom"), ElementsAre("False", "True", "False"));
  EXPECT_THAT(dimension_of(result, "reason")[1], HasSubstr("GB of cache"));
  EXPECT_TRUE(result.rows[1].metrics.empty());
  EXPECT_NEAR(result.rows[2].metric("anchor_speedup").value(), 2, 1e-6);  // twice the tokens in the same time
  EXPECT_NO_THROW(require_sound_points(result.rows));

  EXPECT_THAT(dimension_of(run(arguments), "sweep_pass"), ::testing::Each("2"));
  EXPECT_EQ(stored_rows(), 6);
}

TEST_F(SweepTest, ARowWithAFigureThatIsNoNumberIsMeasuredAgain) {
  const std::vector<std::string> arguments = {"per_device_batch_size=1", "sweep.per_device_batch_size=1:2"};
  run_until_two_slots(arguments);
  Json row = read_json(folder.path() / "run/results.jsonl");
  row["metrics"]["anchor_speedup"] = "1.0";
  folder.write("run/results.jsonl", dump_json(row) + '\n');
  EXPECT_THAT(rank_rows(run(arguments).rows), ::testing::SizeIs(2));
  EXPECT_EQ(stored_rows(), 3);
}

TEST_F(SweepTest, ResumesARunWhoseNameCameFromAnEarlierMinute) {
  const std::vector<std::string> arguments = {"run_name=", "per_device_batch_size=1",
                                              "sweep.per_device_batch_size=1:2"};
  run_until_two_slots(arguments);
  const std::filesystem::path earlier = folder.path() / "default_2001-01-01-00-00";
  std::filesystem::rename(std::filesystem::directory_iterator(folder.path())->path(), earlier);
  EXPECT_EQ(run(arguments).folder, earlier);
  EXPECT_NE(run(arguments).folder, earlier);
}

TEST_F(SweepTest, AChangedCommandTakesUpNoRows) {
  run_until_two_slots({"per_device_batch_size=1", "sweep.per_device_batch_size=1:2"});
  run({"per_device_batch_size=1", "sweep.per_device_batch_size=1:2", "cache_fill=5"});
  EXPECT_EQ(stored_rows(), 3);
}

TEST_F(SweepTest, AnotherErrorKeepsItsOwnText) {
  simulation.on_open = [](const BenchSetup& setup) {
    if (setup.settings.reshape_q) throw RunError("no such kernel");
  };
  const SweepResult result = run({"sweep.reshape_q=true:false"});
  EXPECT_THAT(dimension_of(result, "oom"), ElementsAre("False", "False"));
  EXPECT_THAT(dimension_of(result, "reason"), ElementsAre("no such kernel", ""));
}

TEST_F(SweepTest, AFaultInAnyPointIsReportedFirst) {
  EXPECT_THAT([&] { run({"sweep.cache_fill=0:500"}); },
              ::testing::ThrowsMessage<InputError>(HasSubstr("at cache_fill=500")));
  EXPECT_EQ(simulation.engines_opened, 0);
  EXPECT_TRUE(std::filesystem::is_empty(folder.path()));
}

TEST_F(SweepTest, AlternatesInBlocksWhenTwoCachesDoNotFit) {
  Lab sizer(simulation.machine());
  simulation.memory = sizer.prepare(small_bench_config({"per_device_batch_size=500"})).total_bytes() * 3 / 2;
  const SweepResult result = run({"per_device_batch_size=500", "sweep.ar_cache_axis_order=0123:0213"});
  EXPECT_EQ(simulation.most_open_engines, 1);
  EXPECT_NEAR(result.rows[1].metric("anchor_speedup").value(), 0.02 / 0.017, 1e-6);
}

TEST_F(SweepTest, PointsThatShareWeightsFollowEachOther) {
  std::string loaded;
  simulation.on_open = [&](const BenchSetup& setup) {
    if (setup.settings.reshape_q) loaded += setup.config.text("quantization") + " ";
  };
  run({"reshape_q=true", "quantization=int8", "sweep.ar_cache_axis_order=0123:0213",
       "sweep.quantization=int8:int8w"});
  EXPECT_EQ(loaded, "int8 int8 int8 int8w int8w ");  // the anchor, then the four points
}

TEST_F(SweepTest, AChangedInputFileStartsANewPass) {
  const std::vector<std::string> arguments = {
      "per_device_batch_size=1", "sweep.per_device_batch_size=1:2", "quantization=intmp",
      "quant_cfg_path=" + folder.write("rules.json", R"({".*": {"w_bits": 8}})").string()};
  run_until_two_slots(arguments);
  folder.write("rules.json", R"({".*": {"w_bits": 4}})");
  ::testing::internal::CaptureStderr();
  EXPECT_THAT(dimension_of(run(arguments), "sweep_pass"), ElementsAre("2", "2"));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(), HasSubstr("because the content of quant_cfg_path"));
  EXPECT_EQ(stored_rows(), 3);
}

TEST_F(SweepTest, ChangedWeightsStartANewPass) {
  const auto model = folder.path() / "model";
  std::filesystem::copy(data_path("tiny-models/llama"), model);
  const std::vector<std::string> arguments = {"per_device_batch_size=1", "sweep.per_device_batch_size=1:2",
                                              "model=" + model.string()};
  run_until_two_slots(arguments);
  std::string weights = read_bytes(model / "model.safetensors");
  ++weights[weights.size() - 4];
  write_file(model / "model.safetensors", weights);
  EXPECT_THAT(dimension_of(run(arguments), "sweep_pass"), ElementsAre("2", "2"));
}

TEST_F(SweepTest, AnotherCommitOnTheHubStartsANewPass) {
  change_environment({{"HF_HUB_CACHE", folder.path()}, {"HF_HUB_OFFLINE", "1"}});
  const auto use_commit = [&](const std::string& commit) {
    folder.write("models--me--m/refs/main", commit);
    std::filesystem::create_directories(folder.path() / "models--me--m/snapshots");
    std::filesystem::copy(data_path("tiny-models/llama"), folder.path() / "models--me--m/snapshots" / commit);
  };
  const std::vector<std::string> arguments = {"per_device_batch_size=1", "sweep.per_device_batch_size=1:2",
                                              "model=me/m"};
  use_commit("c1");
  run_until_two_slots(arguments);
  use_commit("c2");
  EXPECT_THAT(dimension_of(run(arguments), "sweep_pass"), ElementsAre("2", "2"));
}

TEST_F(SweepTest, OtherCoresStartANewPass) {
  const std::vector<std::string> arguments = {"per_device_batch_size=1", "sweep.per_device_batch_size=1:2"};
  run_until_two_slots(arguments);
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder.path() / "run")) {
    if (file.string().ends_with("-unsaved")) write_file(file, R"({"the number of usable cores": 5000})");
  }
  EXPECT_THAT(dimension_of(run(arguments), "sweep_pass"), ElementsAre("2", "2"));
}

}  // namespace
}  // namespace stridewise::testing
