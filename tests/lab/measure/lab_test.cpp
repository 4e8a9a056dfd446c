#include "lab/measure/lab.h"

#include <gmock/gmock.h>

#include <limits>

#include "base/error.h"
#include "lab/measure/roofline.h"
#include "lab/measure/simulated_machine.h"

namespace stridewise::testing {
namespace {

using ::testing::DoubleNear;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Key;
using ::testing::ThrowsMessage;

struct LabTest : ::testing::Test {
  Measurement measure(const std::vector<std::string>& arguments, bool with_quality = false) {
    Lab lab(simulation.machine());
    return lab.measure(lab.prepare(small_bench_config(arguments)), with_quality);
  }
  Simulation simulation;
};

TEST_F(LabTest, TimesEachStageDirectlyAndWithoutWarmUp) {
  const Measurement measurement =
      measure({"inference_microbenchmark_prefill_lengths=16,64", "inference_microbenchmark_loop_iters=7"});
  EXPECT_THAT(measurement.prefill.at(16), Each(DoubleNear(0.016, 1e-9)));
  EXPECT_THAT(measurement.prefill.at(64), Each(DoubleNear(0.064, 1e-9)));
  EXPECT_THAT(measurement.insert.at(64), Each(DoubleNear(Simulation::kInsertSeconds, 1e-9)));
  EXPECT_THAT(measurement.generate, Each(DoubleNear(0.02, 1e-9)));
  EXPECT_EQ(measurement.generate.size(), 7);
  EXPECT_EQ(simulation.most_open_engines, 1);
}

TEST_F(LabTest, EveryStepStartsFromTheStatedFill) {
  measure({"inference_microbenchmark_loop_iters=300"});
  measure({"cache_fill=0"});
  measure({"cache_fill=70"});
  EXPECT_THAT(simulation.steps_by_fill, ElementsAre(Key(0), Key(70), Key(127)));
}

TEST_F(LabTest, OnlyTheNamedStageIsTimed) {
  EXPECT_TRUE(measure({"inference_microbenchmark_stages=generate"}).prefill.empty());
  EXPECT_FALSE(simulation.prompt_lengths.contains(64));
  simulation.steps_by_fill.clear();
  EXPECT_TRUE(measure({"inference_microbenchmark_stages=prefill"}).generate.empty());
  EXPECT_TRUE(simulation.steps_by_fill.empty());
}

TEST_F(LabTest, ALargePrefixIsNotAllocatedForTheCheckAlone) {
  std::vector<int> capacities;
  simulation.on_open = [&](const BenchSetup& setup) {
    capacities.push_back(setup.settings.prefill_capacity);
  };
  measure({"inference_microbenchmark_stages=generate", "max_prefill_predict_length=200000",
           "max_target_length=200100"});
  EXPECT_THAT(capacities, ElementsAre(35, 200'000, 35));  // the probe, the timed engine, the reference
  EXPECT_TRUE(simulation.steps_by_fill.contains(200'099));
}

TEST_F(LabTest, DefaultLengthsGiveWayToThePrefillCapacity) {
  EXPECT_THAT(measure({}).prefill, ElementsAre(Key(64)));
  EXPECT_THAT(measure({"max_prefill_predict_length=20"}).prefill, ElementsAre(Key(20)));
}

TEST_F(LabTest, RefusesWhatCannotBeTimed) {
  const auto refusal = [&](const std::string& argument, const char* cause) {
    EXPECT_THAT([&] { measure({argument}); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  refusal("inference_microbenchmark_prefill_lengths=64,65", "65, above max_prefill_predict_length=64");
  refusal("cache_fill=128", "0 to 127");
  refusal("inference_microbenchmark_stages=prefill-multisampling", "needs the stage prefill");
  EXPECT_THAT([&] { measure({"per_device_batch_size=1000000"}); },
              ThrowsMessage<OutOfMemory>(HasSubstr("GB of cache")));
  EXPECT_EQ(simulation.engines_opened, 0);
}

TEST_F(LabTest, TellsRoundingFromAWrongLayout) {
  const auto passes = [&](float error, const char* cache) {
    simulation.logit_error = [=](const EngineSettings& settings) {
      return settings.ar_order == kDefaultCacheOrder ? 0 : error;
    };
    return measure({"ar_cache_axis_order=0213", cache}).check.passed();
  };
  EXPECT_TRUE(passes(1e-5F, "quantize_kvcache=false"));
  EXPECT_FALSE(passes(0.03F, "quantize_kvcache=false"));
  EXPECT_TRUE(passes(0.03F, "quantize_kvcache=true"));
  EXPECT_FALSE(passes(0.7F, "quantize_kvcache=true"));
  EXPECT_FALSE(passes(std::numeric_limits<float>::quiet_NaN(), "quantize_kvcache=true"));
}

TEST_F(LabTest, CatchesEachFaultPlantedInOneLayout) {
  for (const EngineFault planted :
       {EngineFault::none, EngineFault::drops_last_prompt_token, EngineFault::inserts_into_next_slot,
        EngineFault::ignores_next_token, EngineFault::fills_one_short}) {
    simulation.fault = [=](const BenchSetup& setup) {
      return setup.settings.ar_order == kDefaultCacheOrder ? EngineFault::none : planted;
    };
    EXPECT_EQ(measure({"ar_cache_axis_order=0213"}).check.passed(), planted == EngineFault::none)
        << static_cast<int>(planted);
  }
}

TEST_F(LabTest, NamesTheReferenceThatStandsInForExactMode) {
  const std::vector<std::string> lossy = {"weight_dtype=bfloat16", "per_device_batch_size=1",
                                          "max_prefill_predict_length=2", "max_target_length=4"};
  EXPECT_EQ(measure(lossy, true).quality.value_or(Quality{}).reference, "exact mode");
  Lab sizer(simulation.machine());
  simulation.memory = sized_for_text(sizer.prepare(exact_mode(small_bench_config(lossy)))).total_bytes() - 1;
  EXPECT_THAT(measure(lossy, true).quality.value_or(Quality{}).reference, HasSubstr("bfloat16 weights"));
}

TEST_F(LabTest, CountsTheWorkOfAStep) {
  Lab lab(simulation.machine());
  const BenchSetup setup = lab.prepare(small_bench_config({"cache_fill=9"}));
  const Work work = generate_work(setup);
  const double matrices = 2 * (32 * 64 + 2 * 32 * 32 + 64 * 32 + 3 * 32 * 48) + 96 * 32;
  const double entries = 2 * 2 * 10;  // slots, layers, tokens
  EXPECT_DOUBLE_EQ(work.matmul_ops, 2 * matrices * 2);
  EXPECT_DOUBLE_EQ(work.attention_ops, entries * 4 * (2 * 16 + 2 * 16));
  EXPECT_NEAR(work.bytes, 4 * (matrices + entries * 2 * 2 * 16), 0.02 * work.bytes);  // and a few norms
}

TEST(LimitShares, IntegerProductsAreHeldToTheIntegerPeak) {
  const Work work{.bytes = 1e6, .matmul_ops = 4e8, .attention_ops = 1e8};
  EXPECT_DOUBLE_EQ(limit_shares(work, 1, Simulation::kLimits, false).memory, 0.1);
  EXPECT_DOUBLE_EQ(limit_shares(work, 1, Simulation::kLimits, false).arithmetic, 0.5);
  EXPECT_DOUBLE_EQ(limit_shares(work, 1, Simulation::kLimits, true).arithmetic, 0.2);
  const Work paired{.attention_ops = 1e8, .int16_attention = true};
  EXPECT_DOUBLE_EQ(limit_shares(paired, 1, Simulation::kLimits, true).arithmetic, 0.05);
}

}  // namespace
}  // namespace stridewise::testing
