#include "inference/session.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "inference/backend.h"
#include "inference/decode.h"
#include "inference/estimate.h"
#include "support/files.h"

namespace stridewise {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Config config_of(const std::vector<std::string>& arguments) { return load_config(arguments); }

Config tiny_llama_config() {
  return config_of({"model=" + testing::data_path("tiny-models/llama").string(), "max_target_length=80"});
}

TEST(Session, RunsAnyConfigThatKeepsItsWeights) {
  const Config config = tiny_llama_config();
  const Session session(config);
  EXPECT_TRUE(session.can_run(config.with({{"ar_cache_axis_order", "0213"}, {"quantize_kvcache", "true"}})));
  EXPECT_TRUE(session.can_run(config.with({{"threads", "3"}, {"per_device_batch_size", "2"}})));
  EXPECT_FALSE(session.can_run(config.with({{"quantization", "int8"}})));
  EXPECT_FALSE(session.can_run(config.with({{"weight_dtype", "bfloat16"}})));
  EXPECT_FALSE(session.can_run(config.with({{"model", testing::data_path("tiny-models/mistral").string()}})));
}

TEST(Session, RandomWeightsAreSharedOnlyAtOneShapeAndSeed) {
  const Config config = config_of({});
  const Session session(config);
  EXPECT_TRUE(session.can_run(config.with({{"reshape_q", "true"}})));
  EXPECT_FALSE(session.can_run(config.with({{"base_num_kv_heads", "4"}})));
  EXPECT_FALSE(session.can_run(config.with({{"init_weights_seed", "7"}})));
}

TEST(Session, CountsTheWeightsOnlyUntilTheyAreLoaded) {
  const Config config = tiny_llama_config();
  const EngineSettings settings = engine_settings(config);
  Session session(config);
  const int64_t engine = session.engine_bytes(settings).total();
  EXPECT_EQ(session.bytes_to_open(settings), engine + session.weight_sizes().bytes);
  session.open(config);
  EXPECT_EQ(session.bytes_to_open(settings), engine);
}

TEST(Session, RefusesWhatDoesNotFitAndStaysUsable) {
  const Config config = tiny_llama_config();
  Session session(config);
  const Config huge = config.with({{"per_device_batch_size", "1000000"}, {"max_target_length", "1000000"}});
  EXPECT_THAT([&] { session.open(huge); },
              ThrowsMessage<OutOfMemory>(AllOf(HasSubstr("256.00 TB"), HasSubstr("available"))));
  EXPECT_EQ(session.open(config)->info().backend, "cpu");
}

TEST(Fallback, CanBeMadeAnError) {
  const char* fallback = "a slow kernel stands in";
  EXPECT_NO_THROW(report_fallback(fallback, backend_settings(config_of({})).allow_fallback));
  EXPECT_THAT(
      [&] {
        report_fallback(fallback, backend_settings(config_of({"allow_fallback=false"})).allow_fallback);
      },
      ThrowsMessage<RunError>(HasSubstr("a slow kernel stands in")));
}

TEST(DecodeLengths, FollowWhicheverKeysAreGiven) {
  const auto allowed = [](const std::vector<std::string>& arguments, int64_t prompt_size) {
    return tokens_to_generate(decode_settings(config_of(arguments)), prompt_size);
  };
  EXPECT_EQ(allowed({}, 5000), 256);
  EXPECT_EQ(allowed({"max_prefill_predict_length=8", "max_target_length=20"}, 3), 12);
  EXPECT_EQ(allowed({"max_prefill_predict_length=48"}, 48), 2000);
  EXPECT_EQ(allowed({"max_target_length=100"}, 3), 36);
  EXPECT_EQ(allowed({"max_target_length=100"}, 70), 30);
  EXPECT_EQ(allowed({"max_target_length=20"}, 3), 17);
  EXPECT_THROW(allowed({"max_target_length=100"}, 100), InputError);
}

TEST(Estimate, TheLargestBatchAndLengthFitAndOneMoreDoesNot) {
  const Config config =
      config_of({"model_name=llama2-7b", "weight_dtype=bfloat16", "per_device_batch_size=4"});
  const Session session(config);
  const auto estimate_with = [&](const char* key, int value) {
    return estimate(session, engine_settings(config.with({{key, std::to_string(value)}})), 32'000'000'000);
  };
  const Estimate base = estimate_with("per_device_batch_size", 4);
  EXPECT_TRUE(estimate_with("per_device_batch_size", base.largest_batch).fits());
  EXPECT_FALSE(estimate_with("per_device_batch_size", base.largest_batch + 1).fits());
  EXPECT_TRUE(estimate_with("max_target_length", base.largest_length).fits());
  EXPECT_FALSE(estimate_with("max_target_length", base.largest_length + 1).fits());

  const Estimate no_room = estimate(session, engine_settings(config), 13'000'000'000);
  EXPECT_EQ(no_room.largest_batch, 0);
  EXPECT_EQ(no_room.largest_length, 0);
}

}  // namespace
}  // namespace stridewise
