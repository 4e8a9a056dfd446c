// `stridewise fusion -- COMMAND`, with a shell script in the place of a training run.
#include "fusion_program.h"
#include "support/plugins.h"
#include "xla/options/flag_words.h"

namespace stridewise::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

// Like XLA, it takes the last --xla_dump_to. It leaves its variables in $SEEN.
constexpr const char* kTrainer = R"(
  printf %s "$XLA_FLAGS" > "$SEEN/flags"
  printf %s "$NVTE_FUSED_ATTN $JAX_ENABLE_COMPILATION_CACHE" > "$SEEN/switches"
  echo "step 1: loss 10.8"
  folder=${XLA_FLAGS##*--xla_dump_to=}; folder=${folder#\"}; folder=${folder%\"}
  [ -z "$1" ] || cp "$1" "$folder/module_0001.jit_step.sm_9.0a_gpu_after_optimizations.txt"
  exit $2)";

class FusionCommand : public ::testing::Test {
 protected:
  // Unless a test says otherwise, no plugin is asked: that takes seconds.
  ProgramResult train(const Arguments& options, std::string_view sample, const char* status = "0") {
    environment_.emplace("BASE_XLA_FLAGS_FMHA", "--xla_gpu_enable_triton_gemm=false");
    environment_["SEEN"] = environment_["TMPDIR"] = scratch_.path();
    const Arguments command = {
        "--", "sh", "-c", kTrainer, "trainer", sample.empty() ? "" : sample_path(sample), status};
    return run_fusion(options + command, {.environment = environment_, .folder = scratch_.path()});
  }

  std::vector<std::string> flags_seen() const {
    return xla::split_xla_flags(read_bytes(scratch_.path() / "flags")).read;
  }
  std::string switches_seen() const { return read_bytes(scratch_.path() / "switches"); }
  fs::path dump(std::string_view name = "hlo") const { return scratch_.path() / "out" / name; }

  ScratchFolder scratch_;
  std::map<std::string, std::string> environment_;
};

TEST_F(FusionCommand, APassRemovesTheDumpAndKeepsTheOutputClean) {
  const ProgramResult result = train({"-o", "out"}, "gpu-cudnn-train");
  EXPECT_EQ(outcome(result), "0 fused 1 1 0");
  EXPECT_THAT(result.err, HasSubstr("step 1: loss 10.8"));
  EXPECT_EQ(switches_seen(), "1 false");
  EXPECT_FALSE(fs::exists(dump()));
  EXPECT_TRUE(result.json()["dump_folder"].is_null());
}

TEST_F(FusionCommand, TheDumpIsKeptOnRequestAndAfterAFailure) {
  EXPECT_EQ(train({"--output=out", "--save-hlo=1"}, "gpu-cudnn-train").json()["dump_folder"],
            dump().string());
  EXPECT_FALSE(fs::is_empty(dump()));
  const ProgramResult failed = train({"--save-hlo", "0"}, "gpu-plain-forward");
  EXPECT_EQ(outcome(failed), "1 unfused 0 0 1");
  const std::string kept = failed.json()["dump_folder"];
  EXPECT_THAT(failed.err, HasSubstr("kept in " + kept));
  EXPECT_EQ(outcome(run_fusion({kept})), "1 unfused 0 0 1");
}

TEST_F(FusionCommand, BackwardIsExpectedUnlessEvaluating) {
  EXPECT_EQ(outcome(train({}, "gpu-cudnn-forward")), "1 no_backward 1 0 0");
  EXPECT_EQ(outcome(train({"--evaluate"}, "gpu-cudnn-forward")), "0 fused 1 0 0");
}

TEST_F(FusionCommand, AFailingCommandFailsWhateverItDumped) {
  const ProgramResult result = train({"-o", "out"}, "gpu-cudnn-train", "3");
  EXPECT_EQ(outcome(result), "1 command_failed 1 1 0");
  EXPECT_EQ(result.json()["command_status"], 3);
  EXPECT_FALSE(fs::is_empty(dump()));
}

TEST_F(FusionCommand, StaleFilesNeitherCountNorGetDeleted) {
  const fs::path stale =
      scratch_.write("out/hlo/module_0009.old.after_optimizations.txt", sample_text("gpu-cudnn-train"));
  EXPECT_EQ(outcome(train({"-o", "out"}, "")), "1 no_dump 0 0 0");
  EXPECT_EQ(outcome(train({"-o", "out"}, "gpu-cudnn-train")), "0 fused 1 1 0");
  EXPECT_TRUE(fs::exists(stale));
  EXPECT_FALSE(fs::exists(dump("hlo-2")));
}

TEST_F(FusionCommand, PresetVariablesAreKeptInOrderButCannotStopTheDump) {
  environment_ = {
      {"BASE_XLA_FLAGS", "--xla_base=1 --xla_dump_to=/elsewhere"},
      {"BASE_XLA_FLAGS_FMHA", "--xla_fmha=1"},
      {"XLA_FLAGS",
       "--xla_own='a b' --xla_dump_hlo_as_text=false --xla_dump_hlo_module_re=none stray --xla_lost=1"}};
  const ProgramResult result = train({"-o", "out"}, "gpu-cudnn-train");
  EXPECT_EQ(outcome(result), "0 fused 1 1 0");
  EXPECT_THAT(flags_seen(), ElementsAre("--xla_base=1", "--xla_fmha=1", "--xla_own=a b",
                                        "--xla_dump_hlo_as_text=true", "--xla_dump_to=" + dump().string()));
  EXPECT_THAT(result.err, HasSubstr("would ignore `stray --xla_lost=1`"));
}

TEST_F(FusionCommand, XlaFlagsMayNameAFile) {
  environment_["XLA_FLAGS"] = scratch_.write("own flags", "--xla_own=1\n--xla_dump_to=/elsewhere\n");
  EXPECT_EQ(outcome(train({}, "gpu-cudnn-train")), "0 fused 1 1 0");
  EXPECT_THAT(flags_seen(), Contains("--xla_own=1"));
}

TEST_F(FusionCommand, FusionOffAddsNoFlagsAndIsStillJudged) {
  environment_["BASE_XLA_FLAGS_FMHA"] = "--xla_fmha=1";
  EXPECT_EQ(outcome(train({"--enable-fmha", "0"}, "gpu-plain-forward")), "1 unfused 0 0 1");
  EXPECT_THAT(flags_seen(), Not(Contains("--xla_fmha=1")));
  EXPECT_EQ(switches_seen(), "0 false");
}

TEST_F(FusionCommand, EachRankGetsItsOwnFolder) {
  for (const char* rank : {"0", "1"}) {
    environment_["SLURM_PROCID"] = rank;
    const ProgramResult result = train({"--multiprocess", "--save-hlo", "1", "-o", "out"},
                                       *rank == '0' ? "gpu-cudnn-train" : "gpu-plain-forward");
    EXPECT_EQ(outcome(result), *rank == '0' ? "0 fused 1 1 0" : "1 unfused 0 0 1");
    EXPECT_EQ(result.json()["dump_folder"], dump(fmt::format("hlo/process-{}", rank)).string());
  }
  EXPECT_EQ(outcome(run_fusion({"--multiprocess", dump()})), "1 mixed 1 1 1");
}

// The inner run is a real XLA, which reads the quoted path and writes the files itself.
TEST_F(FusionCommand, RealDumpsGoToAPathWithSpacesAndQuotesOnEveryRun) {
  SKIP_WITHOUT_PLUGIN(xla::Platform::cpu);
  const fs::path output = scratch_.path() / R"(it's a "run" \ $HOME)";
  const std::string tokens = scratch_.write("tokens.json", "[1, 2, 3, 4, 5, 6]");
  const Arguments score = {STRIDEWISE_PROGRAM,      "score",
                           tiny_model_argument(),   "backend=xla",
                           "tokens_file=" + tokens, "max_prefill_predict_length=4",
                           "max_target_length=6"};
  for (int run = 0; run < 2; ++run) {
    const ProgramResult result =
        run_fusion(Arguments{"--enable-fmha=0", "--multiprocess", "-o", output, "--"} + score);
    EXPECT_EQ(outcome(result), "1 unfused 0 0 2")
        << result.err;  // the scanned layer of prefill and of generate
    EXPECT_EQ(result.json()["dump_folder"], (output / "hlo").string());
    fs::remove_all(output / "hlo");
  }
}

using RealCompilerFusionCommand = FusionCommand;

TEST_F(RealCompilerFusionCommand, OnlyFlagsThatTheInstalledXlaKnowsAreAdded) {
  SKIP_WITHOUT_PLUGIN(xla::Platform::cuda);
  environment_ = {{"BASE_XLA_FLAGS_FMHA", ""}, {"BASE_XLA_FLAGS", "--xla_gpu_graph_level=0"}};
  const ProgramResult result = train({}, "gpu-cudnn-train");
  EXPECT_THAT(flags_seen(), Contains("--xla_gpu_enable_cudnn_fmha=true"));
  EXPECT_THAT(flags_seen(), Not(Contains("--xla_gpu_graph_level=0")));
  EXPECT_THAT(result.err, HasSubstr("--xla_gpu_graph_level is left out"));
}

}  // namespace
}  // namespace stridewise::testing
