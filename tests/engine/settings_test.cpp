#include "engine/settings.h"

#include "base/host.h"
#include "base/text.h"
#include "engine/maxtext_sizes.h"
#include "model/model.h"
#include "support/configs.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

EngineSettings engine_of(std::string_view line, int devices = 1) {
  return engine_settings(config_of(split(line, ' ')), devices);
}

WeightSettings intmp_of(std::string_view json) {
  const ScratchFolder folder;
  return weight_settings(
      config_of({"quantization=intmp", "quant_cfg_path=" + folder.write("q.json", json).string()}));
}

Architecture llama2_7b() { return find_model(config_of({"model_name=llama2-7b"})).architecture; }

TEST(EngineSettings, FollowTheKeys) {
  const EngineSettings plain = engine_of("per_device_batch_size=2.9 dtype=float16 kv_quant_dtype=int4");
  EXPECT_EQ(plain.slots, 2);
  EXPECT_EQ(plain.ar_capacity, 2048 - 64);
  EXPECT_EQ(plain.key_type, CacheType::f16);
  EXPECT_EQ(plain.threads, usable_cores());

  const EngineSettings mixed = engine_of(
      "quantize_kvcache=true kv_quant_dtype=int8,int4 kv_quant_axis=dkv ar_cache_axis_order=0231 threads=3 "
      "per_device_batch_size=0.5 attention=flash init_weights_seed=5",
      8);
  EXPECT_EQ(mixed.slots, 4);
  EXPECT_EQ(mixed.key_type, CacheType::int8);
  EXPECT_EQ(mixed.value_type, CacheType::int4);
  EXPECT_EQ(mixed.scale_axis, CacheScaleAxis::dkv);
  EXPECT_EQ(mixed.prefill_order, kDefaultCacheOrder);
  EXPECT_EQ(mixed.ar_order, (AxisOrder{0, 2, 3, 1}));
  EXPECT_EQ(mixed.attention, AttentionChoice::flash);
  EXPECT_EQ(mixed.threads, 3);
  EXPECT_EQ(mixed.sampling.seed, 5);
}

TEST(EngineSettings, ImpossibleOnesNameTheKeyToChange) {
  EXPECT_THAT([] { engine_of("per_device_batch_size=0.5"); }, refuses_with("per_device_batch_size=0.5"));
  EXPECT_THAT([] { engine_of("max_target_length=64"); }, refuses_with("max_prefill_predict_length=64"));
  EXPECT_THAT([] { engine_of("decode_sampling_strategy=topk"); }, refuses_with("decode_sampling_top_k"));
  EXPECT_THAT([] { engine_of("decode_sampling_strategy=nucleus"); }, refuses_with("nucleus_p"));
}

TEST(WeightSettings, OnlyAStockFloat32LeavesTheFilesTypeAlone) {
  const ScratchFolder folder;
  const auto type = [](const std::string& argument) {
    return weight_settings(config_of({argument})).weight_dtype;
  };
  EXPECT_EQ(type("dtype=float32"), std::nullopt);
  EXPECT_EQ(type(folder.write("base.yml", "weight_dtype: float32")), std::nullopt);
  EXPECT_EQ(type(folder.write("base.yml", "weight_dtype: bfloat16")), ElementType::bf16);
  EXPECT_EQ(type(folder.write("mine.yml", "weight_dtype: float32")), ElementType::f32);
  EXPECT_EQ(type("weight_dtype=float32"), ElementType::f32);
}

TEST(Quantization, NamedModesCoverProjectionsOnly) {
  const WeightSettings int4 = weight_settings(config_of({"quantization=int4"}));
  EXPECT_EQ(quantization_of(int4, {Role::down}), (MatrixQuantization{4, 8}));
  EXPECT_EQ(quantization_of(int4, {Role::output}).weight_bits, 0);
  EXPECT_EQ(quantization_of(int4, {.role = Role::query, .bias = true}).weight_bits, 0);
  EXPECT_EQ(quantization_of(weight_settings(config_of({"quantization=int8w"})), {Role::key}),
            (MatrixQuantization{8, 0}));
}

TEST(Quantization, TheLastWholeMatchWinsOverTheDefaults) {
  const WeightSettings settings = intmp_of(R"({
      ".*/query|.*/key": {"w_bits": "4", "tile_size": 128.0},
      ".*layers_3/.*": {"w_bits": null, "a_bits": null},
      ".*/wi_0": {"w_scale": 0.5},
      "value": {"w_bits": 4},
      "__default__": {"w_bits": 8, "a_bits": 8}})");
  EXPECT_EQ(quantization_of(settings, {Role::key, 30}), (MatrixQuantization{4, 8, 128}));
  EXPECT_EQ(quantization_of(settings, {Role::key, 3}), MatrixQuantization{});
  EXPECT_EQ(quantization_of(settings, {Role::gate}), (MatrixQuantization{8, 8, -1, 0.5F}));
  EXPECT_EQ(quantization_of(settings, {Role::value}), (MatrixQuantization{8, 8}));
}

TEST(Quantization, EarlyFilesDefaultToEightBitWeights) {
  const WeightSettings settings = intmp_of(R"({".*/wo": {"bits": 4, "scale": 0.75}})");
  EXPECT_EQ(quantization_of(settings, {Role::down}), (MatrixQuantization{4, 0, -1, 0.75F}));
  EXPECT_EQ(quantization_of(settings, {Role::up}), (MatrixQuantization{8, 0}));
  EXPECT_EQ(quantization_of(intmp_of(R"({".*/wo": {"w_bits": 4}})"), {Role::up}).weight_bits, 0);
}

TEST(Quantization, WhatIsNotBuiltIsRefusedByName) {
  const auto reading = [](const char* json) { return [json] { intmp_of(json); }; };
  EXPECT_THAT(reading(R"({".*": {"w_bits": 2}})"), refuses_with("q.json", "w_bits of 2"));
  EXPECT_THAT(reading(R"({".*": {"w_bits": 8, "a_bits": 4}})"), refuses_with("a_bits of 4"));
  EXPECT_THAT(reading(R"({".*": {"w_bits": 8, "a_scale": 0.5}})"), refuses_with("a_scale"));
  EXPECT_THAT(reading(R"({".*": {"a_bits": 8}})"), refuses_with("without w_bits"));
  EXPECT_THAT(reading(R"({".*": {"tile_size": 0}})"), refuses_with("tile_size"));
  EXPECT_THAT(reading(R"({".*": {"zero_point": 1}})"), refuses_with("zero_point"));
  EXPECT_THAT(reading(R"({"*/query": {}})"), refuses_with("*/query", "regular expression"));
  EXPECT_THAT(reading(R"({"w_bits": 8})"), refuses_with("should hold fields"));
  EXPECT_THAT(reading("[]"), refuses_with("no rules"));
  EXPECT_THAT([] { weight_settings(config_of({"quantization=intmp"})); }, refuses_with("quant_cfg_path"));
}

TEST(Quantization, MaxTextsOwnFilesLoad) {
  SKIP_WITHOUT_SHARED();
  const auto query_of = [](const std::string& name) {
    const std::string path = shared_path("maxtext-configs/current/quantization/" + name);
    return quantization_of(weight_settings(config_of({"quantization=intmp", "quant_cfg_path=" + path})),
                           {Role::query});
  };
  EXPECT_EQ(query_of("int8_weight_only.json"), (MatrixQuantization{8, 0}));
  EXPECT_EQ(query_of("int4_weight_only.json"), (MatrixQuantization{4, 0}));
  EXPECT_EQ(query_of("dense_llm_subchannel.json"), (MatrixQuantization{4, 8, 128}));
}

TEST(MaxTextSizes, Llama2WeightsAndPrefill) {
  const ArraySizes weights = maxtext_weight_sizes(llama2_7b(), {}, ElementType::f32);
  EXPECT_EQ(weights.elements, 6'738'415'616);
  EXPECT_EQ(weights.bytes, 4 * 6'738'415'616);
  EXPECT_NEAR(maxtext_prefill_tflops(llama2_7b(), weights.elements, 1024, 8), 1.759394, 5e-7);
}

// The figures of MaxText's pull request 667.
TEST(MaxTextSizes, Llama2InInt8MatchesThePublishedRun) {
  const Config config = config_of({"quantization=int8", "weight_dtype=bfloat16", "quantize_kvcache=true",
                                   "kv_quant_axis=dkv", "per_device_batch_size=24"});
  const int64_t weights = maxtext_weight_sizes(llama2_7b(), weight_settings(config), ElementType::f32).bytes;
  const int64_t cache = maxtext_cache_sizes(llama2_7b(), engine_settings(config, 4)).bytes;
  EXPECT_EQ(weights, 7'003'545'600);
  EXPECT_EQ(cache, 52'370'079'872);
  EXPECT_NEAR(maxtext_bandwidth(weights, cache, 4, 0.065326), 227.22, 0.005);
}

TEST(MaxTextSizes, APrefixIsOneSlotOfItsLength) {
  const EngineSettings settings = engine_of("quantize_kvcache=true kv_quant_dtype=int8,int4");
  const ArraySizes cache = maxtext_prefix_cache_sizes(llama2_7b(), settings, 10);
  EXPECT_EQ(cache.elements, 32 * 10 * (4096 + 4096 + 2 + 1));
  EXPECT_EQ(cache.bytes, 32 * 10 * (4096 + 2048 + 2 * 2 + 4));
  EXPECT_EQ(maxtext_prefix_logits_sizes(llama2_7b()).bytes, 128'000);
}

TEST(MaxTextSizes, AHugeCacheDoesNotOverflow) {
  const EngineSettings settings = engine_of("per_device_batch_size=2e9 max_target_length=2e9");
  EXPECT_GE(maxtext_cache_sizes(llama2_7b(), settings).bytes, int64_t{1} << 58);
}

}  // namespace
}  // namespace stridewise::testing
