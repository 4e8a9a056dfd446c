// `bench`, `sweep` and `machine` on the real kernels. No test here asserts a time.
#include <fmt/core.h>
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;

Arguments small_measurement(const std::string& command) {
  return {command,
          tiny_model_argument(),
          "per_device_batch_size=3",
          "max_prefill_predict_length=40",
          "max_target_length=70",
          "inference_microbenchmark_loop_iters=3",
          "threads=1",
          "run_name=run"};
}

// Random weights, and 16 kB of cache for each token.
Arguments cache_heavy_measurement(const std::string& command) {
  return {command,
          "base_emb_dim=32",
          "base_mlp_dim=32",
          "base_num_decoder_layers=2",
          "base_num_query_heads=8",
          "base_num_kv_heads=8",
          "head_dim=128",
          "vocab_size=64",
          "dtype=float32",
          "per_device_batch_size=16",
          "max_prefill_predict_length=64",
          "max_target_length=128",
          "inference_microbenchmark_loop_iters=1"};
}

double peak_memory_of(const Arguments& arguments) { return run_json(arguments)["memory"]["peak_bytes"]; }

TEST(Bench, WritesTheLogFileAndTraces) {
  const ScratchFolder folder;
  const Json result = run_json(
      small_measurement("inference_microbenchmark") +
          Arguments{"profiler=xplane", "cache_fill=0", "inference_microbenchmark_log_file_path=log.json",
                    "base_output_directory=gs://bucket/runs"},
      {.folder = folder.path()});
  EXPECT_EQ(read_json(folder.path() / "log.json"), result);
  EXPECT_EQ(result["flattened_results"]["prefill_40_time_in_ms"], result["prefill"]["40"]["time_in_ms"]);
  EXPECT_EQ(result["samples_in_ms"]["autoregressive"].size(), 3);
  EXPECT_EQ(result["check"]["passed"], 1);
  EXPECT_EQ(result["dimensions"]["cache_fill"], "0");
  for (const char* name : {"autoregress", "prefill_insert_40"}) {
    const auto profile = folder.path() / "maxtext_output/run/tensorboard" / name;
    EXPECT_EQ(read_json(profile / "trace.json")["traceEvents"].at(0)["ph"], "X");
    EXPECT_THAT(read_text(profile / "operations.txt"), HasSubstr("100.0%"));
  }
}

TEST(Bench, PeakMemoryDoesNotDependOnTheListOfLengths) {
  const Arguments bench = cache_heavy_measurement("bench");
  const double alone = peak_memory_of(bench + Arguments{"inference_microbenchmark_prefill_lengths=64"});
  EXPECT_NEAR(peak_memory_of(bench + Arguments{"inference_microbenchmark_prefill_lengths=4,8,16,32,64"}),
              alone, 0.1 * alone);
}

TEST(Sweep, EveryLayoutOfAQuantizedCacheIsRightAndNamesItsKernel) {
  const Json rows =
      run_json(small_measurement("sweep") + Arguments{"inference_microbenchmark_stages=generate",
                                                      "quantize_kvcache=true", "kv_quant_dtype=int8,int4"});
  ASSERT_EQ(rows.size(), 24);
  for (const Json& row : rows) {
    EXPECT_EQ(row["dimensions"]["status"], "ok");
    EXPECT_NE(row["dimensions"]["attention_kernel"], "");
    EXPECT_NE(row["dimensions"]["device"], "");
  }
}

TEST(Sweep, ShowsQualityBesideSpeedOnEachInstructionSet) {
  const Json machine = run_json({"machine"});
  EXPECT_GT(machine["memory_GB_per_second"], 0);
  for (const Json& isa : machine["available_isas"]) {
    const Json rows =
        run_json(small_measurement("sweep") +
                 Arguments{"isa=" + isa.get<std::string>(), "inference_microbenchmark_stages=generate",
                           "quantize_kvcache=true", "sweep.kv_quant_dtype=int8:int4"});
    EXPECT_EQ(rows[0]["dimensions"]["isa"], isa);
    EXPECT_EQ(rows[0]["dimensions"]["quality_reference"], "exact mode");
    EXPECT_LT(rows[0]["metrics"]["quality_mean_kl"], rows[1]["metrics"]["quality_mean_kl"]);
  }
}

TEST(Sweep, RunsAMetadataFileAndSavesConfigsThatRunAgain) {
  const ScratchFolder folder;
  folder.write("metadata.json", R"({"two_axis_order_product_id_list": "74", "accelerator": "v5litepod-8",
      "prefill_cache_axis_order_list": "0,2,3,1", "ar_cache_axis_order_list": "0,2,1,3"})");
  const Json rows =
      run_json(small_measurement("inference_microbenchmark_sweep") +
                   Arguments{"inference_metadata_file=metadata.json", "hf_access_token=hf_secret"},
               {.folder = folder.path()});
  const Json& dimensions = rows.at(0)["dimensions"];
  EXPECT_EQ(dimensions["run_name"], "run/74-0231-0213");
  EXPECT_EQ(dimensions["accelerator"], "v5litepod-8");
  for (const Json& value : dimensions) EXPECT_TRUE(value.is_string());
  EXPECT_EQ(read_json(folder.path() / "inference_microbenchmark_sweep_results.jsonl"), rows[0]);

  const auto saved = folder.path() / "maxtext_output/run/74-0231-0213/config.yml";
  EXPECT_THAT(read_text(saved) + rows.dump(), ::testing::Not(HasSubstr("hf_secret")));
  EXPECT_EQ(run_json({"bench", saved.string()})["dimensions"]["attention_kernel"],
            dimensions["attention_kernel"]);
}

#ifndef STRIDEWISE_SANITIZED  // AddressSanitizer holds on to freed memory
TEST(Sweep, PeakMemoryDoesNotGrowFromPointToPoint) {
  const Json rows =
      run_json(cache_heavy_measurement("sweep") + Arguments{"inference_microbenchmark_stages=generate",
                                                            "sweep.ar_cache_axis_order=0123:0213:2013"});
  const double first = rows.front()["metrics"]["memory_peak_bytes"];
  EXPECT_LT(rows.back()["metrics"]["memory_peak_bytes"], 1.1 * first);
}
#endif

TEST(Sweep, RunsMaxTextsFirstFormAndPrintsItsLines) {
  const ScratchFolder folder;
  folder.write("metadata.json", R"({"key_value_axis_order_product_id_list": "74:200",
      "prefill_key_axis_order_list": "0,2,3,1:1,2,0,3", "prefill_value_axis_order_list": "0,2,1,3:1,2,0,3",
      "ar_key_axis_order_list": "0,2,3,1:1,2,0,3", "ar_value_axis_order_list": "0,2,1,3:1,2,0,3"})");
  const ProgramResult result = run_program(small_measurement("inference_microbenchmark_sweep") +
                                               Arguments{"inference_metadata_file=metadata.json"},
                                           {.folder = folder.path()});
  ASSERT_EQ(result.status, 0) << result.err;
  for (const char* line : {"key_value_axis_order_product_id 74\n", "ar_key_axis_order 0,2,3,1\n",
                           "ar_value_axis_order 0,2,1,3\n", "\tAR step average time: ", "Result: {"})
    EXPECT_THAT(result.out, HasSubstr(line));
  const Json point =
      run_json({"bench", folder.path() / "maxtext_output/run/74-0231.0213-0231.0213/config.yml"});
  EXPECT_THAT(point["dimensions"]["attention_kernel"], HasSubstr("seq for keys and dim for values"));
  EXPECT_EQ(point["check"]["reference_length"], 70);
}

TEST(Bench, TheAverageThatItPrintsIsTheMeanOfItsSamples) {
  const ScratchFolder folder;
  const std::string out =
      run_program(small_measurement("bench") + Arguments{"inference_microbenchmark_log_file_path=log.json"},
                  {.folder = folder.path()})
          .out;
  const Json samples = read_json(folder.path() / "log.json")["samples_in_ms"]["autoregressive"];
  const double mean = (samples[0].get<double>() + samples[1].get<double>() + samples[2].get<double>()) / 3;
  const std::string label = "SYSTEM_TIME_PER_DECODE_TOKEN_MS = ";
  EXPECT_NEAR(std::stod(out.substr(out.find(label) + label.size())), mean / 3, mean * 1e-6);
  EXPECT_THAT(out, HasSubstr(fmt::format("AR step average time: {:.3f} ms", mean)));
}

TEST(Sweep, ItsReportGivesTheValuesOrderThoughOnlyTheKeysVaried) {
  const ScratchFolder folder;
  run_json(
      small_measurement("sweep") + Arguments{"sweep.ar_key_axis_order=0231:2031", "ar_value_axis_order=0213"},
      {.folder = folder.path()});
  EXPECT_THAT(read_text(folder.path() / "maxtext_output/run/report.html"),
              ::testing::ContainsRegex("ar_key_axis_order=[0-9,]+ ar_value_axis_order=0,2,1,3"));
}

TEST(Sweep, NamesAnAxisAndArgumentsThatCannotMatter) {
  const ScratchFolder folder;
  const ProgramResult result = run_program(
      small_measurement("sweep") + Arguments{"sweep.kv_quant_dtype=int8:int4", "ar_key_axis_order=0231",
                                             "ar_value_axis_order=0213", "sweep.ar_cache_axis_order=0123"},
      {.folder = folder.path()});
  EXPECT_THAT(result.err, HasSubstr("kv_quant_dtype has no effect without quantize_kvcache=true"));
  EXPECT_THAT(result.err, HasSubstr("ar_key_axis_order and ar_value_axis_order have no effect"));
}

TEST(Bench, NamesAllRefusedKeysOfAFileAtOnce) {
  const ScratchFolder folder;
  EXPECT_THAT(
      run_program(
          {"bench", folder.write("bad.yml", "capacity_factor: 1\nattention_type: chunk\nrope_type: ntk")})
          .err,
      ::testing::AllOf(HasSubstr("capacity_factor"), HasSubstr("chunk"), HasSubstr("ntk")));
}

}  // namespace
}  // namespace stridewise::testing
