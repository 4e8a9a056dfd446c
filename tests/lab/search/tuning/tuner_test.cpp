// The search, on a simulated machine whose true speeds the tests know.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>
#include <random>

#include "base/files.h"
#include "lab/measure/lab.h"
#include "lab/measure/simulated_machine.h"
#include "lab/search/tuning/tuning_run.h"
#include "support/configs.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

constexpr AxisOrder kBestPrefill = {0, 2, 3, 1};
constexpr AxisOrder kBestAr = {0, 2, 1, 3};

// Opening costs a chosen time in place of the slow first steps, and some keys can be said to have no effect.
class TunedEngine : public SimulatedEngine {
 public:
  TunedEngine(Simulation& simulation, const BenchSetup& setup, std::vector<std::string> no_effect)
      : SimulatedEngine(simulation, setup),
        described_{.backend = "simulated", .threads = 1, .no_effect = std::move(no_effect)} {
    const double opened = simulation.now;
    SimulatedEngine::fill(0);
    for (int step = 0; step < kWarmUpCalls; ++step) SimulatedEngine::generate();
    simulation.now = opened;
  }
  const EngineInfo& info() const override { return described_; }

 private:
  EngineInfo described_;
};

struct TunerTest : ::testing::Test {
  TunerTest() { simulation.step_seconds = layout_seconds; }

  static double layout_seconds(const EngineSettings& settings) {
    return 0.05 - (settings.prefill_order == kBestPrefill ? 0.005 : 0) -
           (settings.ar_order == kBestAr ? 0.005 : 0);
  }

  // The one thread count makes the search the same on every machine.
  Json run(std::vector<std::string> arguments) {
    arguments.insert(arguments.begin(), {"base_output_directory=" + folder.path().string(), "run_name=run",
                                         "threads=1", "sweep.threads=1"});
    Machine machine = simulation.machine();
    machine.open = [&](const BenchSetup& setup) {
      simulation.on_open(setup);
      simulation.spend(opening_seconds);
      return std::make_unique<TunedEngine>(simulation, setup, no_effect);
    };
    const double began = simulation.now;
    Json document = run_tuning(small_bench_config(arguments), machine, began).document;
    document["seconds"] = simulation.now - began;
    return document;
  }

  Simulation simulation;
  ScratchFolder folder;
  double opening_seconds = 0.15;
  std::vector<std::string> no_effect = {"compute_axis_order", "reshape_q"};
};

// The speeds of SmolLM2-135M's 24 orders on a CPU, dealt out anew for each cache and seed. Each pair is off
// the sum of its parts by up to 1%.
struct Landscape {
  explicit Landscape(std::mt19937_64& random) {
    std::array speeds = {1.27, 1.23, 1.19, 1.11, 1.10, 1.09, 1.08, 1.07, 1.06, 1.05, 1.04, 1.02,
                         1.02, 1.02, 1.01, 1.01, 1.01, 1.00, 0.98, 0.89, 0.85, 0.85, 0.79, 0.79};
    std::ranges::shuffle(speeds, random);
    const std::array prefill = speeds;
    std::ranges::shuffle(speeds, random);
    for (size_t pair = 0; pair < seconds.size(); ++pair) {
      seconds[pair] = (0.028 / prefill[pair / 24] + 0.028 / speeds[pair % 24]) *
                      std::uniform_real_distribution(0.99, 1.01)(random);
    }
  }

  std::array<double, 576> seconds{};
};

// This landscape is hard: about three pairs are within 3% of the best. Over 300 seeds 74% of the searches
// find one, so the bound on hits leaves room for the luck of 40. A blind choice is 25% behind on average.
TEST_F(TunerTest, LandsNearTheBestOf576OnADriftingMachineWithinAMinute) {
  constexpr int kTries = 40;
  int hits = 0;
  double mean_ratio = 0;
  for (int seed = 0; seed < kTries; ++seed) {
    std::mt19937_64 random(seed);
    std::normal_distribution normal;
    const Landscape landscape(random);
    std::map<int, double> luck;  // of the latest allocation
    const auto pair_of = [](const EngineSettings& settings) {
      return order_pair_id(settings.prefill_order, settings.ar_order);
    };
    simulation.on_open = [&](const BenchSetup& setup) {
      luck[pair_of(setup.settings)] = 1 + 0.01 * normal(random);
    };
    simulation.step_seconds = [&](const EngineSettings& settings) {
      return landscape.seconds[pair_of(settings)] * luck[pair_of(settings)];
    };
    // A slow wave and sudden spells of 20% each, 4% on every call, and one call in thirty disturbed.
    simulation.slowdown = [&](double now) {
      const double drift = (1 + 0.1 * std::sin(now / 4)) * (std::fmod(now, 7) < 2 ? 1.2 : 1);
      return drift * std::exp(0.04 * normal(random)) * (random() % 30 == 0 ? 1.5 : 1);
    };
    const Json result = run({"budget=60"});
    const auto order = [&](const char* key) {
      return parse_axis_order(result["best"][key].get<std::string>(), key);
    };
    const double found =
        landscape.seconds[order_pair_id(order("prefill_cache_axis_order"), order("ar_cache_axis_order"))];
    hits += found <= 1.03 * std::ranges::min(landscape.seconds) ? 1 : 0;
    mean_ratio += found / std::ranges::min(landscape.seconds) / kTries;
    EXPECT_LE(result["seconds"], 60);
  }
  RecordProperty("hits", hits);
  EXPECT_GE(hits, kTries * 3 / 5);
  EXPECT_LE(mean_ratio, 1.03);
}

TEST_F(TunerTest, FindsEachKeyAndConfirmsTheGain) {
  no_effect.clear();
  simulation.step_seconds = [](const EngineSettings& settings) {
    return layout_seconds(settings) * (settings.reshape_q ? 0.9 : 1) * (settings.threads == 3 ? 0.5 : 1) *
           (settings.attention == AttentionChoice::dot_product ? 0.9 : 1) *
           (settings.compute_order[1] == 2 ? 1.1 : 1);
  };
  const Json result = run({"sweep.threads=1:3"});
  EXPECT_EQ(result["verdict"], "gain");
  EXPECT_NEAR(result["speedup"], 0.05 / (0.04 * 0.9 * 0.5 * 0.9), 1e-6);
  EXPECT_EQ(result["best"]["threads"], "3");
  EXPECT_EQ(result["maxtext_arguments"],
            "prefill_cache_axis_order=0,2,3,1 ar_cache_axis_order=0,2,1,3 compute_axis_order=0,1,2,3 "
            "reshape_q=True "
            "attention=dot_product");
  EXPECT_EQ(simulation.most_open_engines, 2);
}

TEST_F(TunerTest, SpendsNothingOnKeysWithoutEffectOrOnAnEmptyCache) {
  simulation.on_open = [](const BenchSetup& setup) {
    EXPECT_FALSE(setup.settings.reshape_q);
    EXPECT_EQ(setup.settings.ar_order, kDefaultCacheOrder);
  };
  const Json result = run({"cache_fill=64", "sweep.reshape_q=true:false"});
  EXPECT_EQ(result["changed_arguments"], "prefill_cache_axis_order=0,2,3,1");
  EXPECT_THAT(result["notes"].dump(), HasSubstr("reshape_q has no effect"));
}

TEST_F(TunerTest, NoiseAloneIsNoGain) {
  std::mt19937_64 random(1);
  simulation.step_seconds = [](const EngineSettings&) { return 0.05; };
  simulation.slowdown = [&](double now) {
    return (1.2 - now / 1000) * std::uniform_real_distribution(0.9, 1.1)(random);
  };
  for (int repeat = 0; repeat < 3; ++repeat) {
    const Json result = run({"budget=40"});
    EXPECT_THAT(result["summary"], HasSubstr("No real gain"));
    EXPECT_EQ(result["best"], result["start"]);
    EXPECT_EQ(result["speedup"], 1);
  }
}

TEST_F(TunerTest, AnArgumentIsTheStartingPoint) {
  const Json result = run({"ar_cache_axis_order=0213"});
  EXPECT_NEAR(result["speedup"], 0.045 / 0.04, 1e-6);
}

TEST_F(TunerTest, KeepsToEveryBudgetOrSaysThatItIsTooSmall) {
  for (const int budget : {2, 5, 8, 12, 20, 35}) {
    const Json result = run({fmt::format("budget={}", budget)});
    EXPECT_LE(result["seconds"], budget);
    EXPECT_EQ(result["verdict"] == "not_searched", result["trial_count"] == 0);
    if (budget == 2) {
      EXPECT_THAT(result["summary"], HasSubstr("budget=2.0 is too small"));
    } else if (budget >= 12) {
      EXPECT_EQ(result["verdict"], "gain") << budget;
    }
  }
}

TEST_F(TunerTest, KeepsToTheBudgetWhenEachNewProgramCompilesForSeconds) {
  no_effect.clear();
  std::set<std::tuple<AxisOrder, AxisOrder, AxisOrder, bool, AttentionChoice>> compiled;
  simulation.on_open = [&](const BenchSetup& setup) {
    const EngineSettings& settings = setup.settings;
    if (compiled
            .emplace(settings.prefill_order, settings.ar_order, settings.compute_order, settings.reshape_q,
                     settings.attention)
            .second) {
      simulation.spend(3);
    }
  };
  const Json result = run({"budget=60"});
  EXPECT_LE(result["seconds"], 60);
  EXPECT_EQ(result["verdict"], "gain");
  EXPECT_THAT(result["notes"].dump(), HasSubstr("candidates were not tried"));
}

TEST_F(TunerTest, AShortlistIsRacedFirst) {
  simulation.step_seconds = [](const EngineSettings& settings) {  // no single probe hints at this pair
    return settings.prefill_order[0] == 3 && settings.ar_order[0] == 2 ? 0.025 : 0.05;
  };
  const auto file = folder.write(
      "pairs.json",
      R"({"prefill_cache_axis_order_list": "0123:3210", "ar_cache_axis_order_list": "0123:2310"})");
  EXPECT_NEAR(run({"inference_metadata_file=" + file.string(), "budget=20"})["speedup"], 2, 1e-6);
}

TEST_F(TunerTest, WrongAndFailingCandidatesNeitherWinNorEndTheSearch) {
  simulation.step_seconds = [](const EngineSettings& settings) {
    return settings.ar_order == AxisOrder{2, 0, 1, 3} ? 0.01 : layout_seconds(settings);
  };
  simulation.logit_error = [](const EngineSettings& settings) {
    return settings.ar_order == AxisOrder{2, 0, 1, 3} ? 1.0F : 0;
  };
  simulation.on_open = [](const BenchSetup& setup) {
    if (setup.settings.prefill_order == AxisOrder{0, 1, 2, 3}) throw OutOfMemory("no room for scratch");
    if (setup.settings.attention == AttentionChoice::flash) throw RunError("no such kernel");
  };
  const Json result = run({"sweep.per_device_batch_size=2:1000000"});
  EXPECT_EQ(result["changed_arguments"], "prefill_cache_axis_order=0,2,3,1 ar_cache_axis_order=0,2,1,3");
  for (const char* said :
       {"wrong at", "no room for scratch", "no such kernel", "oom at per_device_batch_size=1000000"}) {
    EXPECT_THAT(result["notes"].dump(), HasSubstr(said));
  }
}

TEST_F(TunerTest, AWrongInstructionSetIsNotItsOwnReference) {
  simulation.fault = [](const BenchSetup& setup) {
    return setup.weights().isa == "portable" ? EngineFault::drops_last_prompt_token : EngineFault::none;
  };
  simulation.faulty_steps_take = 0.5;
  const Json result = run({"sweep.isa=auto:portable"});
  EXPECT_EQ(result["changed_arguments"], "prefill_cache_axis_order=0,2,3,1 ar_cache_axis_order=0,2,1,3");
  EXPECT_THAT(result["notes"].dump(), HasSubstr("wrong at isa=portable"));
}

TEST_F(TunerTest, AlternatesInBlocksWhenTwoCachesDoNotFit) {
  Lab sizer(simulation.machine());
  simulation.memory = sizer.prepare(small_bench_config({"per_device_batch_size=500"})).total_bytes() * 3 / 2;
  const Json result = run({"per_device_batch_size=500"});
  EXPECT_EQ(simulation.most_open_engines, 1);
  EXPECT_NEAR(result["speedup"], 0.05 / 0.04, 1e-6);
  EXPECT_LE(result["seconds"], 60);
}

struct TunerLimitsTest : TunerTest {
  // A step takes 20 ms and 5 more for each slot, of which narrower caches save up to half.
  TunerLimitsTest() {
    simulation.step_seconds = [](const EngineSettings& settings) {
      const double share = settings.key_type == CacheType::int4   ? 0.5
                           : settings.key_type == CacheType::int8 ? 0.7
                                                                  : 1;
      return 0.02 + 0.005 * settings.slots * share;
    };
    // The KL is half the square of these.
    simulation.logit_error = [](const EngineSettings& settings) {
      return settings.key_type == CacheType::int4 ? 0.8F : settings.key_type == CacheType::int8 ? 0.1F : 0;
    };
  }

  std::string batch_chosen(const std::vector<std::string>& limits) {
    std::vector<std::string> arguments = {"sweep.per_device_batch_size=1:2:4:8"};
    arguments.insert(arguments.end(), limits.begin(), limits.end());
    return run(arguments)["best"]["per_device_batch_size"];
  }
};

TEST_F(TunerLimitsTest, TheGoalAndTheLimitsChooseTheBatch) {
  EXPECT_EQ(batch_chosen({}), "8.0");
  EXPECT_EQ(batch_chosen({"goal=latency"}), "1.0");
  EXPECT_EQ(batch_chosen({"max_step_ms=45"}), "4.0");
  Lab sizer(simulation.machine());
  const auto bytes = static_cast<double>(
      sizer.prepare(small_bench_config({"per_device_batch_size=5", "threads=1"})).total_bytes());
  EXPECT_EQ(batch_chosen({fmt::format("max_memory_gb={}", bytes / 1e9)}), "4.0");
}

TEST_F(TunerLimitsTest, LatencyIsTheRatioOfSteps) {
  EXPECT_NEAR(run({"sweep.per_device_batch_size=1:2", "goal=latency"})["speedup"], 0.03 / 0.025, 1e-6);
}

TEST_F(TunerLimitsTest, AStartOverALimitGivesWayToSomethingSlower) {
  const Json result = run({"sweep.per_device_batch_size=1:2", "max_step_ms=27"});
  EXPECT_EQ(result["verdict"], "meets_limits");
  EXPECT_NEAR(result["speedup"], (1 / 0.025) / (2 / 0.03), 1e-6);
}

TEST_F(TunerLimitsTest, NoConfigIsWrittenIfNothingMeetsTheLimits) {
  for (const char* limit : {"max_step_ms=1", "max_memory_gb=0.000001"}) {
    const Json result = run({"sweep.per_device_batch_size=1:2", limit});
    EXPECT_EQ(result["verdict"], "nothing_meets");
    EXPECT_THAT(result["summary"], HasSubstr("above max_"));
    EXPECT_FALSE(std::filesystem::exists(folder.path() / "run/tuned.yml"));
  }
}

TEST_F(TunerLimitsTest, LossySettingsNeedAKlLimit) {
  simulation.on_open = [](const BenchSetup& setup) {
    EXPECT_FALSE(is_quantized(setup.settings.key_type));
    EXPECT_EQ(setup.config.text("quantization"), "");
  };
  const Json result = run({"sweep.quantize_kvcache=false:true", "sweep.quantization=int8:int4"});
  EXPECT_THAT(result["notes"].dump(), HasSubstr("only under a limit such as max_kl"));
}

TEST_F(TunerLimitsTest, TheFastestPrecisionWithinTheKlLimitWins) {
  EXPECT_THAT(run({"max_kl=0.01"})["changed_arguments"], HasSubstr("quantize_kvcache=True"));
  EXPECT_EQ(run({"max_kl=0.01"})["best"]["kv_quant_dtype"], "int8");
  EXPECT_EQ(run({"max_kl=0.5"})["best"]["kv_quant_dtype"], "int4");
  EXPECT_EQ(run({"max_kl=0.0001"})["best"]["quantize_kvcache"], "False");
  const Json from_lossy = run({"max_kl=0.01", "quantize_kvcache=true", "kv_quant_dtype=int4"});
  EXPECT_EQ(from_lossy["best"]["kv_quant_dtype"], "int8");
  EXPECT_EQ(from_lossy["verdict"], "meets_limits");
}

TEST_F(TunerTest, RefusesAFaultyAxisBeforeMeasuring) {
  EXPECT_THAT([&] { run({"sweep.cache_fill=0:500"}); }, refuses_with("at cache_fill=500"));
  EXPECT_THAT([&] { run({"sweep.model=" + data_path("tiny-models/gpt2").string()}); },
              refuses_with("another model"));
  EXPECT_THAT([&] { run({"target=h100"}); }, refuses_with("estimates no times"));
  EXPECT_EQ(simulation.engines_opened, 0);
}

TEST_F(TunerTest, TheConfigHoldsTheResultAndNothingOfTheRun) {
  const Json result = run({"sweep.per_device_batch_size=2:4", "hf_access_token=hf_secret", "budget=50"});
  const std::string file = result["config_file"];
  const Config config = config_of({file});
  EXPECT_EQ(config.text("ar_cache_axis_order"), "0,2,1,3");
  EXPECT_EQ(config.number("per_device_batch_size"), 4);
  EXPECT_EQ(config.text("inference_microbenchmark_stages"), "prefill,generate");
  EXPECT_EQ(config.origin("weight_dtype"), Origin::builtin);
  EXPECT_EQ(config.origin("run_name"), Origin::derived);
  EXPECT_TRUE(config.sweep_axes().empty());
  EXPECT_THAT(read_text(file), Not(::testing::AnyOf(HasSubstr("hf_secret"), HasSubstr("budget"))));
}

TEST_F(TunerTest, FindsTransposedKeysBesidePlainValues) {
  simulation.step_seconds = [](const EngineSettings& settings) {
    const CacheOrders orders = settings.ar_orders();
    return 0.05 - (orders.keys == AxisOrder{0, 2, 3, 1} ? 0.005 : 0) - (orders.values == kBestAr ? 0.01 : 0);
  };
  const Json result = run({});
  EXPECT_NEAR(result["speedup"], 0.05 / 0.035, 1e-6);
  const Config tuned = config_of({result["config_file"]});
  EXPECT_EQ(tuned.text("ar_key_axis_order"), "0,2,3,1");
  EXPECT_EQ(tuned.text("ar_value_axis_order"), "0,2,1,3");
}

TEST_F(TunerTest, RacesOneOfTheOrdersThatGiveTheSameBytes) {
  std::set<AxisOrder> raced;
  simulation.on_open = [&](const BenchSetup& setup) {
    if (!setup.settings.ar_orders().are_apart()) raced.insert(setup.settings.ar_order);
  };
  run({"per_device_batch_size=1"});
  EXPECT_EQ(raced.size(), 6);  // the orders of the other three axes
}

TEST_F(TunerTest, SaysHowBusyTheMachineWas) {
  EXPECT_THAT(run({})["notes"].dump(), Not(HasSubstr("other programs")));
  simulation.other_load = 64;
  const Json result = run({});
  EXPECT_NEAR(result["other_load"], 64, 1e-6);
  EXPECT_THAT(result["notes"].dump(), HasSubstr("other programs kept 64.0"));
}

}  // namespace
}  // namespace stridewise::testing
