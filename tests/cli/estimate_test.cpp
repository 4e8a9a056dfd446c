#include "cli/checks.h"

namespace stridewise::testing {
namespace {

void expect_llama_8b_at_full_context(const std::string& model) {
  const Arguments arguments = {"estimate",
                               model,
                               "per_device_batch_size=1",
                               "max_target_length=131072",
                               "dtype=bfloat16",
                               "weight_dtype=bfloat16"};
  const Json result = run_json(arguments);
  EXPECT_EQ(result.at("parameters"), 8'030'261'248);
  EXPECT_EQ(result.at("weight_bytes"), 2 * 8'030'261'248);
  EXPECT_EQ(result.at("cache_bytes"), int64_t{131072} * 32 * 8 * 128 * 2 * 2);
  EXPECT_GT(result.at("buffer_bytes"), 0);
  EXPECT_EQ(result.at("fits"), result.at("total_bytes") <= result.at("available_bytes"));
  EXPECT_THAT(run_program(arguments).out,
              ::testing::AllOf(::testing::HasSubstr("16.06 GB"), ::testing::HasSubstr("17.18 GB")));
}

TEST(EstimateCommand, SizesAPreset) { expect_llama_8b_at_full_context("model_name=llama3.1-8b"); }

TEST(EstimateCommand, SizesAFolderWithoutWeights) {
  SKIP_WITHOUT_SHARED();
  expect_llama_8b_at_full_context("model=" + shared_path("hf-configs/llama-3.1-8b").string());
}

TEST(EstimateCommand, GivesTheCountsOfMaxTextsPublishedRun) {
  const Json result = run_json({"estimate", "model_name=llama2-7b", "weight_dtype=bfloat16",
                                "quantization=int8", "quantize_kvcache=true", "kv_quant_axis=dkv",
                                "per_device_batch_size=96", "max_prefill_predict_length=1024"});
  EXPECT_EQ(result.at("maxtext_weight_bytes"), 7'003'545'600);
  EXPECT_EQ(result.at("maxtext_cache_bytes"), 52'370'079'872);
}

TEST(EstimateCommand, AnAbsurdSizeDoesNotFitAndDoesNotOverflow) {
  const Json result = run_json(
      {"estimate", "model_name=llama3.1-405b", "per_device_batch_size=1000000", "max_target_length=1000000"});
  EXPECT_EQ(result.at("fits"), false);
  EXPECT_GT(result.at("total_bytes"), 1e17);
  EXPECT_EQ(result.at("largest_batch"), 0);
}

TEST(EstimateCommand, AShortLengthNeedsNoPrefillLength) {
  const Json result =
      run_json({"estimate", "model_name=llama3.1-8b", "per_device_batch_size=1", "max_target_length=32"});
  EXPECT_EQ(result.at("cache_bytes"), 32 * 32 * 8 * 128 * 2 * 2);
}

TEST(EstimateCommand, ALearnedPositionTableBoundsTheLength) {
  const Json result = run_json({"estimate", tiny_model_argument("gpt2")});
  EXPECT_EQ(result.at("fits"), true);
  EXPECT_EQ(result.at("largest_length"),
            read_json(data_path("tiny-models/gpt2/config.json")).at("n_positions"));
}

}  // namespace
}  // namespace stridewise::testing
