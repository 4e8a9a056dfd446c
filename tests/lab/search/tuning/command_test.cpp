// `tune` on the real kernels. No test here asserts a time.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "support/plugins.h"
#include "support/program.h"
#include "xla/pjrt/plugin_file.h"

namespace stridewise::testing {
namespace {

using ::testing::AnyOf;
using ::testing::HasSubstr;

// The shape of a model whose programs compile quickly.
Arguments small_random_model() {
  return {"base_emb_dim=128",       "base_mlp_dim=128",        "base_num_decoder_layers=1",
          "base_num_query_heads=4", "base_num_kv_heads=4",     "head_dim=128",
          "vocab_size=128",         "per_device_batch_size=2", "max_prefill_predict_length=16",
          "max_target_length=32"};
}

TEST(Tune, LeavesAConfigThatRunsFromAnotherFolderWithRowsHistoryAndAReport) {
  const ScratchFolder folder;
  std::filesystem::copy(data_path("tiny-models/llama"), folder.path() / "my model");
  const std::string history = "history_file=" + (folder.path() / "history.sqlite").string();
  const Json result =
      run_json({"tune", "model=my model", "per_device_batch_size=2", "max_prefill_predict_length=16",
                "max_target_length=32", "budget=3", "max_kl=0.05", "run_name=run", history},
               {.folder = folder.path()});
  const Json bench = run_json({"bench", result["config_file"], "inference_microbenchmark_loop_iters=1"});
  EXPECT_EQ(bench["check"]["passed"], 1);
  EXPECT_EQ(bench["dimensions"]["threads"], result["best"]["threads"]);
  EXPECT_GE(result["speedup"], 1);

  EXPECT_THAT(read_text(folder.path() / "maxtext_output/run/results.jsonl"),
              HasSubstr(R"("run_tag":"start")"));
  EXPECT_THAT(read_text(result["report_file"].get<std::string>()), HasSubstr("say little about a TPU"));
  const Json again =
      run_json({"report", "run", history, "output=" + (folder.path() / "again.html").string()});
  EXPECT_EQ(again["run_name"], "run");
  EXPECT_THAT(read_text(folder.path() / "again.html"), HasSubstr("say little about a TPU"));
}

TEST(Tune, FailsIfNothingMeetsTheLimits) {
  const ScratchFolder folder;
  const ProgramResult result =
      run_program({"tune", tiny_model_argument(), "max_target_length=80", "budget=1", "max_memory_gb=0",
                   "history_file=" + (folder.path() / "history").string(), "--json"});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err, HasSubstr("above max_memory_gb=0"));
  EXPECT_TRUE(result.json()["config_file"].is_null());
}

// Only the programs of a batch of 37 have such an axis. Every other key is held, so the search ends early.
TEST(Tune, APluginThatAbortsCostsOneCandidate) {
  SKIP_WITHOUT_PLUGIN(xla::Platform::cpu);
  const Json result = run_json(
      {"tune", tiny_model_argument(), "backend=xla", "pjrt_plugin=" + stand_in_plugin().string(),
       "max_prefill_predict_length=8", "max_target_length=16", "inference_microbenchmark_stages=generate",
       "per_device_batch_size=3", "sweep.per_device_batch_size=3:37", "sweep.prefill_cache_axis_order=1203",
       "sweep.ar_cache_axis_order=1203", "sweep.compute_axis_order=0123", "sweep.reshape_q=false",
       "sweep.attention=autoselected", "threads=1", "sweep.threads=1", "budget=1000"},
      {.environment = {{"STAND_IN_ABORT_ON", "x37x"}}});
  EXPECT_EQ(result["best"]["per_device_batch_size"], "3.0") << result;
  EXPECT_THAT(result["notes"].dump(), ::testing::AllOf(HasSubstr("batch_size=37"), HasSubstr("signal 6")));
}

// Whether a gain can be confirmed depends on the machine's load; that a fresh run decided it does not.
TEST(RealModelTune, TunesLayoutsAndThreadsAndConfirmsInAFreshRun) {
  const ScratchFolder folder;
  const Json result =
      run_json({"tune", "model=HuggingFaceTB/SmolLM2-135M-Instruct", "per_device_batch_size=2",
                "max_prefill_predict_length=256", "max_target_length=512", "prefill_cache_axis_order=3120",
                "ar_cache_axis_order=3120", "budget=10", "run_name=run", "history_file=history"},
               {.folder = folder.path()});
  EXPECT_THAT(result["verdict"], AnyOf("gain", "no_gain", "not_searched"));
  const std::string rows = read_text(folder.path() / "maxtext_output/run/results.jsonl");
  if (result["verdict"] == "gain") {
    const Json confirmed = parse_json(rows.substr(rows.rfind('\n', rows.size() - 2)), "the last row");
    EXPECT_EQ(confirmed["metrics"]["anchor_speedup"], result["speedup"]);
    EXPECT_GT(confirmed["metrics"]["anchor_speedup_low"], 1);
  } else {
    EXPECT_EQ(result["best"], result["start"]);
  }
  EXPECT_THAT(run_json({"decode", result["config_file"], "max_target_length=260"})["tokens"],
              ::testing::SizeIs(4));
}

TEST(RealCompilerTune, SaysThatNothingWasMeasuredOnAnAbsentTpu) {
  if (!xla::find_plugin(xla::Platform::tpu) || xla::attached_accelerator())
    GTEST_SKIP() << "needs libtpu, and no accelerator";
  const ScratchFolder folder;
  const Json result =
      run_json(Arguments{"tune", "target=v6e-4", "budget=300", "inference_microbenchmark_stages=generate",
                         "sweep.ar_cache_axis_order=0213:3210", "history_file=history"} +
                   small_random_model(),
               {.folder = folder.path()});
  EXPECT_THAT(result["summary"], HasSubstr("Nothing was measured on v6e-4"));
  EXPECT_TRUE(result["speedup"].is_null());
  EXPECT_THAT(result["best"]["ar_cache_axis_order"], AnyOf("0,2,1,3", "3,2,1,0"));
  EXPECT_THAT(read_text(result["report_file"].get<std::string>()), HasSubstr("Estimates, not measurements"));
}

TEST(RealCompilerTune, ASweepForATargetIsRecordedAndReportedToo) {
  SKIP_WITHOUT_PLUGIN(xla::Platform::tpu);
  const ScratchFolder folder;
  run_json(Arguments{"sweep", "target=v6e-4", "inference_microbenchmark_stages=generate", "run_name=run",
                     "sweep.ar_cache_axis_order=0213", "history_file=history"} +
               small_random_model(),
           {.folder = folder.path()});
  EXPECT_THAT(read_text(folder.path() / "maxtext_output/run/report.html"),
              HasSubstr("Estimates, not measurements"));
  EXPECT_EQ(
      run_json({"history", "export", "status=estimate", "history_file=history"}, {.folder = folder.path()})
          .size(),
      1);
}

}  // namespace
}  // namespace stridewise::testing
