#include <gmock/gmock.h>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "programs.h"
#include "support/files.h"
#include "support/plugins.h"
#include "xla/pjrt/client.h"

namespace stridewise::xla {
namespace {

using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

Target tpu_slice(const std::string& topology, int devices, const std::string& chip_config = "default") {
  return {.platform = Platform::tpu,
          .name = topology,
          .devices = devices,
          .topology = topology,
          .chip_config = chip_config};
}

std::shared_ptr<Compiler> compiler_for(const Target& target) {
  return open_target_compiler(require_plugin(target.platform), target);
}

TEST(RealCompilerTpu, KnowsEveryGeneration) {
  SKIP_WITHOUT_PLUGIN(Platform::tpu);
  const std::vector<std::pair<Target, std::string>> kinds = {{tpu_slice("v4:2x2x1", 4, "megacore"), "TPU v4"},
                                                             {tpu_slice("v5e:1x1", 1), "TPU v5 lite"},
                                                             {tpu_slice("v5:2x2x2", 8, "megacore"), "TPU v5"},
                                                             {tpu_slice("v6e:4x4", 16), "TPU v6 lite"},
                                                             {tpu_slice("tpu7x:2x2x1", 8), "TPU7x"}};
  for (const auto& [target, kind] : kinds) {
    const auto compiler = compiler_for(target);
    EXPECT_EQ(compiler->device_kind(), kind);
    EXPECT_EQ(compiler->devices(), target.devices);
  }
  EXPECT_EQ(environment_value("TPU_SKIP_MDS_QUERY"), "1");
}

TEST(RealCompilerTpu, CompilesQuietlyWhileAnotherProcessHoldsLibtpu) {
  SKIP_WITHOUT_PLUGIN(Platform::tpu);
  const auto compiler = compiler_for(tpu_slice("v6e:2x2", 4));
  const auto executable = compiler->compile(testing::doubling_program(4, 4096), {});
  EXPECT_EQ(executable->memory().arguments, 1024 * 8 * 4);
  EXPECT_THAT(executable->optimized_module(), HasSubstr("estimated_cycles"));
  EXPECT_THROW(executable->run({}, {}), std::logic_error);

  const ChildResult other =
      run_child({"/proc/self/exe", "--gtest_filter=RealCompilerTpu.KnowsEveryGeneration"}, {.capture = true});
  EXPECT_EQ(other.status, 0) << other.out;
  EXPECT_EQ(other.err, "");
}

TEST(RealCompilerTpu, AProgramThatCannotFitIsOutOfMemory) {
  SKIP_WITHOUT_PLUGIN(Platform::tpu);
  // 12 GiB in and as much out, on a chip with 16.
  const std::string program = testing::unary_program("negate", "3072x1048576xf32", "3072x1048576xf32");
  EXPECT_THAT([&] { compiler_for(tpu_slice("v5e:1x1", 1))->compile(program, {}); },
              ThrowsMessage<OutOfMemory>(::testing::ContainsRegex("hbm|HBM")));
}

TEST(RealCompilerCuda, CompilesForGpusThatAreNotThere) {
  SKIP_WITHOUT_PLUGIN(Platform::cuda);
  Target target = parse_target("h100");
  target.devices = 2;
  ::testing::internal::CaptureStderr();
  const auto compiler = compiler_for(target);
  const auto executable = compiler->compile(testing::doubling_program(2, 4096), {});
  EXPECT_EQ(::testing::internal::GetCapturedStderr(), "");
  EXPECT_EQ(compiler->devices(), 2);
  EXPECT_THAT(compiler->device_kind(), HasSubstr("H100"));
  EXPECT_EQ(executable->memory().arguments, 2048 * 8 * 4);
  EXPECT_THAT(executable->optimized_module(), HasSubstr("all-reduce"));
}

TEST(RealCompilerCuda, CompilesFusedAttentionAsJaxWritesIt) {
  SKIP_WITHOUT_PLUGIN(Platform::cuda);
  SKIP_WITHOUT_SHARED();
  const std::string program =
      read_text(testing::shared_path("hlo-samples/compiled/gpu-cudnn-train.input.mlir"));
  EXPECT_THAT(compiler_for(parse_target("h100"))->compile(program, {})->optimized_module(),
              HasSubstr("__cudnn$fmhaSoftmaxBackward"));
}

TEST(TargetCompiler, RefusesWhatCannotBeDescribedBeforeLoadingAnything) {
  SKIP_WITHOUT_PLUGIN(Platform::cpu);
  const auto refusal = [](Platform platform, const Target& target) {
    return [=] { open_target_compiler({platform, "/none.so"}, target); };
  };
  EXPECT_THAT(refusal(Platform::tpu, {.platform = Platform::tpu, .name = "v3-8"}),
              ThrowsMessage<InputError>(HasSubstr("cannot compile for v3-8")));
  EXPECT_THAT(refusal(Platform::cuda, {.platform = Platform::cuda, .name = "t4"}),
              ThrowsMessage<InputError>(HasSubstr("GpuTargetConfigProto")));
  EXPECT_THAT(refusal(Platform::cpu, tpu_slice("v6e:2x2", 4)),
              ThrowsMessage<InputError>(HasSubstr("is a cpu plugin")));
}

}  // namespace
}  // namespace stridewise::xla
