#include "lab/measure/result.h"

#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "lab/measure/bench_text.h"
#include "lab/measure/dimensions.h"
#include "lab/measure/simulated_machine.h"
#include "lab/rows/row_json.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;

// A prompt token takes 1 ms, an insert 0.5 ms and a step 20 ms.
Json simulated_groups(const std::vector<std::string>& arguments) {
  Simulation simulation;
  Lab lab(simulation.machine());
  const BenchSetup setup = lab.prepare(small_bench_config(arguments));
  return result_groups(setup, lab.measure(setup, false));
}

TEST(Result, HasMaxTextsGroupsInItsOrder) {
  const Json groups =
      simulated_groups({"inference_microbenchmark_stages=generate,prefill,prefill-multisampling",
                        "inference_microbenchmark_num_samples=[1,3]"});
  std::vector<std::string> names;
  for (const auto& item : groups.items()) names.push_back(item.key());
  names.resize(6);
  EXPECT_THAT(names, ::testing::ElementsAre("prefill-result-sizes", "prefill", "insert",
                                            "prefill-multisampling", "autoregressive", "sizes"));
  EXPECT_NEAR(flatten_groups(groups).at("prefill-multisampling_64_3_time_in_ms"), 64, 1e-6);
}

TEST(Result, FollowsMaxTextsDefinitions) {
  const Json flat = flatten_groups(simulated_groups({}));
  const double weights = 2 * (32 * 64 + 2 * 32 * 32 + 64 * 32 + 3 * 32 * 48 + 2 * 32) + 2 * 96 * 32 + 32;
  const double tflops = (2 * weights * 64 + 2 * 4 * 2 * 16 * 64 * 64) / 1e12;
  const double gigabytes = 4 * weights / 1e9 + flat.at("sizes_cache_size_in_gb").get<double>();
  for (const auto& [key, expected] :
       std::map<std::string, double>{{"prefill-result-sizes_64_num_logits_params", 96},
                                     {"prefill-result-sizes_64_total_logits_size", 4 * 96},
                                     {"prefill-result-sizes_64_avg_logits_param_size", 4},
                                     {"prefill_64_time_in_ms", 64},
                                     {"prefill_64_total_tflops_per_device", tflops},
                                     {"prefill_64_tflops_per_sec_per_device", tflops / 0.064},
                                     {"insert_64_time_in_ms", 0.5},
                                     {"autoregressive_step_in_ms", 20},
                                     {"autoregressive_step_in_ms_per_seq", 10},
                                     {"autoregressive_total_throughput_tokens_per_second", 100},
                                     {"autoregressive_device_bandwidth_GB_per_second", gigabytes / 0.02},
                                     {"autoregressive_bw_per_device_GB_per_second", gigabytes / 0.02},
                                     {"sizes_model_size_in_gb", 4 * weights / 1e9},
                                     {"sizes_model_params_in_billions", weights / 1e9}}) {
    EXPECT_NEAR(flat.at(key), expected, 1e-6 * expected) << key;
  }
  EXPECT_TRUE(flat.at("autoregressive_global_batch_size").is_number_integer());
}

TEST(Result, PrintsTheLinesThatScriptsScrape) {
  const std::string text =
      maxtext_lines(simulated_groups({"inference_microbenchmark_prefill_lengths=16,64"}));
  for (const char* lines :
       {"Prefill benchmark results for length 16:\n\tPrefill step average time: 16.000 ms\n\tPrefill total "
        "TFLOPs/device: 0.000\n\tPrefill TFLOPs/sec/device: 0.000\n",
        "Prefill and insert benchmark results for length 64:\n\tPrefill + Insert step average time: 64.500 "
        "ms\n",
        "AutoRegressive results:\n\tAR step average time: 20.000 ms\n\tAR step average time per seq: 10.000 "
        "ms\n\tAR global batch size: 2\n\tAR throughput: 100.000 tokens/second\n\tAR memory bandwidth per "
        "device: ",
        "For usage in analyze_sharegpt.py :\nPREFILL_BUCKET_SIZE_TO_MS = {16: 16.0, 64: "
        "64.0}\nINSERT_BUCKET_SIZE_TO_MS = {16: 0.5, 64: 0.5}\nSYSTEM_TIME_PER_DECODE_TOKEN_MS = "}) {
    EXPECT_THAT(text, HasSubstr(lines));
  }
}

TEST(Row, DimensionsAreSpelledAsPythonDoesAndHoldNoSecret) {
  const Row row = labelled_row(small_bench_config({"reshape_q=true", "hf_access_token=hf_secret"}),
                               {.pair_id = "200", .run_tag = "tag"}, {}, {}, std::nullopt);
  EXPECT_EQ(row.dimension("per_device_batch_size"), "2.0");
  EXPECT_EQ(row.dimension("reshape_q"), "True");
  EXPECT_EQ(row.dimension("ici_fsdp_parallelism"), "-1");
  EXPECT_EQ(row.dimensions.size(), 28 + 2);  // MaxText's, then the status and its reason
  EXPECT_THAT(rows_text({&row, 1}), ::testing::Not(HasSubstr("hf_secret")));
}

}  // namespace
}  // namespace stridewise::testing
