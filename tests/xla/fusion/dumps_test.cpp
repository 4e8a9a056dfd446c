// `stridewise fusion FILE_OR_FOLDER`.
#include <fstream>

#include "fusion_program.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;

constexpr std::string_view kNoAttention =
    "HloModule jit_iota, is_scheduled=true\nENTRY e { ROOT x = s32[4] iota() }\n";
constexpr const char* kFinal = "module_0007.jit_step.sm_9.0a_gpu_after_optimizations.txt";

TEST(FusionDumps, TextNamesEachSiteAndTheVerdict) {
  const ProgramResult result = run_program({"fusion", sample_path("tpu-mixed-forward")});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out,
              HasSubstr("fused forward   splash_mha_fwd_no_residuals  bf16[2,4,512,128]  jit(<lambda>)/"));
  EXPECT_THAT(result.out, HasSubstr("Verdict: mixed (1 fused forward, 0 fused backward, 1 unfused)"));
  EXPECT_THAT(result.err, HasSubstr("attention is not fused at 1 site"));
}

TEST(FusionDumps, JsonListsSitesAndModules) {
  const ProgramResult result = run_fusion({sample_path("gpu-cudnn-train")});
  EXPECT_EQ(outcome(result), "0 fused 1 1 0");
  const Json site = result.json()["sites"].at(1);
  EXPECT_EQ(site["kind"], "fused_backward");
  EXPECT_EQ(site["kernel"], "__cudnn$fmhaSoftmaxBackward");
  EXPECT_EQ(site["shape"], "bf16[2,4,512,128]");
  EXPECT_EQ(result.json()["modules"].at(0)["name"], "jit__lambda");
  EXPECT_EQ(result.err, "");
}

TEST(FusionDumps, BackwardIsDemandedOnlyOnRequest) {
  EXPECT_EQ(outcome(run_fusion({sample_path("gpu-cudnn-forward")})), "0 fused 1 0 0");
  EXPECT_EQ(outcome(run_fusion({"--require", "backward", sample_path("gpu-cudnn-forward")})),
            "1 no_backward 1 0 0");
  EXPECT_THAT(run_fusion({"--require", "backward", sample_path("gpu-cudnn-forward")}).err,
              HasSubstr("give --require forward"));
  EXPECT_EQ(outcome(run_fusion({"--require", "forward", sample_path("gpu-cudnn-forward")})), "0 fused 1 0 0");
  EXPECT_EQ(outcome(run_fusion({sample_path("tpu-splash-train"), "--require=backward"})), "0 fused 1 1 0");
}

TEST(FusionDumps, OnlyFinalModulesCountAndEachOnce) {
  const ScratchFolder folder;
  const std::string fused = sample_text("tpu-splash-train");
  Arguments files;
  for (const char* copy :
       {"after_optimizations.txt", "after_optimizations_before_buffer_assignment.txt", "after_codegen.txt"}) {
    files.push_back(folder.write(fmt::format("module_0001.jit_step.cl_7.{}", copy), fused));
  }
  for (const char* other : {"before_optimizations.txt", "0003.simplify.after_dce.before_cse.txt"}) {
    files.push_back(
        folder.write(fmt::format("module_0001.jit_step.cl_7.{}", other), sample_text("tpu-plain-train")));
  }
  for (const char* report :
       {"after_optimizations-buffer-assignment.txt", "after_optimizations.hlo.pb", "flagfile"}) {
    files.push_back(folder.write(fmt::format("module_0001.jit_step.cl_7.{}", report), "not a module"));
  }
  files.push_back(folder.write("module_0002.jit_iota.cpu_after_optimizations.txt", kNoAttention));
  files.push_back(folder.write("module_0003.jit_iota.before_optimizations.txt", kNoAttention));
  std::filesystem::create_directory_symlink(folder.path(), folder.path() / "loop");

  EXPECT_EQ(outcome(run_fusion({folder.path()})), "0 fused 1 1 0");
  EXPECT_EQ(outcome(run_fusion(files)), "0 fused 1 1 0");  // as from a shell's `dump/*`
  EXPECT_EQ(outcome(run_fusion({folder.path(), files.front()})), "0 fused 1 1 0");
}

TEST(FusionDumps, OneUnfusedModuleFailsTheFolderUnlessLeftOut) {
  const ScratchFolder folder;
  folder.write(kFinal, sample_text("gpu-cudnn-train"));
  std::string plain = sample_text("gpu-plain-forward");
  folder.write("eval/module_0009.jit_eval.sm_9.0a_gpu_after_optimizations.txt",
               plain.replace(0, 21, "HloModule jit_eval"));
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 mixed 1 1 1");
  EXPECT_EQ(outcome(run_fusion({"--module", "jit__*", folder.path()})), "0 fused 1 1 0");
  EXPECT_EQ(outcome(run_fusion({"--module", "other", folder.path()})), "1 no_dump 0 0 0");
}

TEST(FusionDumps, AnEmptyFolderIsNoDumpAndNotAFinding) {
  const ScratchFolder folder;
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 no_dump 0 0 0");
  EXPECT_THAT(run_program({"fusion", folder.path()}).out, HasSubstr("Verdict: no dump"));
  EXPECT_EQ(outcome(run_fusion({folder.path() / "absent"})), "2 no_dump 0 0 0");
  folder.write("module_0007.jit_step.before_optimizations.txt", sample_text("gpu-cudnn-train"));
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 no_dump 0 0 0");
}

TEST(FusionDumps, NoAttentionAndTruncationHaveTheirOwnVerdicts) {
  const ScratchFolder folder;
  folder.write("module_0001.jit_iota.after_optimizations.txt", kNoAttention);
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 no_attention 0 0 0");
  folder.write(kFinal, sample_text("gpu-cudnn-train"));
  for (const std::string& damaged :
       {sample_text("gpu-plain-forward").substr(0, 900), std::string(), std::string("?")}) {
    folder.write("module_0008.jit_eval.after_optimizations.txt", damaged);
    const ProgramResult result = run_fusion({folder.path()});
    EXPECT_EQ(outcome(result), "1 incomplete 1 1 0");
    EXPECT_THAT(result.err, HasSubstr("module_0008"));
  }
}

TEST(FusionDumps, AStepThatNeverFinishedCompilingIsIncomplete) {
  const ScratchFolder folder;
  folder.write(kFinal, sample_text("gpu-cudnn-forward"));
  folder.write("module_0008.jit_train.before_optimizations.txt", sample_text("gpu-plain-forward"));
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 incomplete 1 0 0");
}

TEST(FusionDumps, FmhaInNamesAndCommentsProvesNothing) {
  std::string text = "// __cudnn$fmhaSoftmax\n" + sample_text("gpu-plain-forward");
  text.replace(text.find("vmap()/exp"), 6, R"(fmha/custom_call_target=\"__cudnn$fmhaSoftmax\")");
  const ScratchFolder folder;
  folder.write("module_0001.jit_fmha.sm_9.0a_gpu_after_optimizations.txt", text);
  EXPECT_EQ(outcome(run_fusion({folder.path()})), "1 unfused 0 0 1");
}

TEST(FusionDumps, AnUnknownKernelIsListedUntilItIsNamed) {
  std::string text = sample_text("gpu-cudnn-forward");
  text.replace(text.find("__cudnn$fmhaSoftmax"), 19, "my_flash");
  const ScratchFolder folder;
  const std::string file = folder.write(kFinal, text);
  const ProgramResult result = run_fusion({file});
  EXPECT_EQ(outcome(result), "1 no_attention 0 0 0");
  EXPECT_EQ(result.json()["sites"].at(0)["kernel"], "my_flash");
  EXPECT_THAT(result.err, HasSubstr("--kernel"));
  EXPECT_EQ(outcome(run_fusion({"--kernel", "my_flash", "--kernel=other", file})), "0 fused 1 0 0");
}

TEST(FusionDumps, EachProcessMustPassByItself) {
  const ScratchFolder folder;
  folder.write(fmt::format("process-0/{}", kFinal), sample_text("gpu-cudnn-train"));
  std::filesystem::create_directory(folder.path() / "process-1");
  EXPECT_EQ(outcome(run_fusion({"--multiprocess", folder.path()})), "1 no_dump 1 1 0");
  folder.write(fmt::format("process-1/{}", kFinal), sample_text("gpu-cudnn-forward"));
  const ProgramResult result = run_fusion({"--multiprocess", "--require", "backward", folder.path()});
  EXPECT_EQ(outcome(result), "1 no_backward 2 1 0");
  EXPECT_EQ(result.json()["processes"].at(0)["verdict"], "fused");
  EXPECT_EQ(result.json()["processes"].at(1)["verdict"], "no_backward");
}

TEST(FusionDumps, MemoryDoesNotGrowWithConstantsAndConfigs) {
  const ScratchFolder folder;
  const std::string whole = sample_text("gpu-cudnn-train");
  const size_t root = whole.rfind("  ROOT");
  const std::string megabyte(1 << 20, '7');
  std::ofstream file(folder.path() / kFinal);
  file << whole.substr(0, root);
  for (const char* form :
       {"  %big = s8[9] constant({|})\n", "  %huge = s8[9] copy(%big), backend_config={\"body\":\"|\"}\n"}) {
    const std::string_view line = form;
    file << line.substr(0, line.find('|'));
    for (int i = 0; i < 32; ++i) file << megabyte;
    file << line.substr(line.find('|') + 1);
  }
  file << whole.substr(root) << std::flush;
  const ProgramResult small = run_fusion({sample_path("gpu-cudnn-train")});
  const ProgramResult large = run_fusion({folder.path()});
  EXPECT_EQ(outcome(large), "0 fused 1 1 0");
#ifndef STRIDEWISE_SANITIZED  // AddressSanitizer holds on to freed memory
  EXPECT_LT(large.peak_memory_bytes, small.peak_memory_bytes + (16 << 20));
#endif
}

TEST(FusionDumps, BadUsageNamesTheCause) {
  const std::string file = sample_path("gpu-cudnn-train");
  const std::pair<Arguments, const char*> cases[] = {
      {{}, "give a dump"},
      {{"--evalute", file}, "did you mean --evaluate"},
      {{"--require", "both", file}, "forward,backward"},
      {{"--evaluate", "--require", "backward", file}, "exclude each other"},
      {{"--save-hlo", "1", file}, "--save-hlo does not apply"},
      {{"--enable-fmha=yes", "--", "true"}, "--enable-fmha"},
      {{"--steps", "3", "--", "true"}, "--steps does not apply"},
      {{file, "--", "true"}, "stands before"},
      {{"--"}, "give a command"},
      {{"--", "no-such-program"}, "no such program"},
      {{"-o", file, "--", "true"}, "cannot create"},
      {{"--model-type", "7B", "target=h100"}, "126M, 5B and LLaMA70BProxy"},
      {{"--model-type", "5B", "model_name=llama2-7b", "target=h100"}, "both name a model"},
      {{"--model-type", "126M", "--tensor-parallel", "8", "target=h100"}, "does not divide"},
      {{"--model-type", "126M", "-b", "0"}, "--batch-per-gpu"},
      {{data_path("hlo/README.md")}, "is not an HLO module"}};
  for (const auto& [arguments, cause] : cases) {
    const ProgramResult result = run_fusion(arguments);
    EXPECT_EQ(result.status, 2) << cause;
    EXPECT_THAT(result.err, HasSubstr(cause));
  }
}

}  // namespace
}  // namespace stridewise::testing
