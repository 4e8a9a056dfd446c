// When programs are compiled, and what an engine says of them.
#include <gmock/gmock.h>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "backends/xla/xla_backend.h"
#include "support/configs.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

using XlaCompiling = OnXla;

EngineInfo info_after_use(const Scenario& scenario, LoadedModel& model, const EngineSettings& settings) {
  const auto engine = model.open(settings);
  EXPECT_LT(scenario.worst_error(*engine), 2e-5);
  return engine->info();
}

std::unique_ptr<Backend> fresh_backend(const std::filesystem::path& plugin = {}) {
  return xla::make_backend(xla::open_client(xla::require_plugin(xla::Platform::cpu, plugin)));
}

TEST_F(XlaCompiling, AnEngineCompilesOnlyWhatItsSettingsChange) {
  const std::unique_ptr<Backend> backend = fresh_backend();
  const Scenario scenario(odd_llama(), 5, 2, *backend);
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(2);
  const EngineInfo first = info_after_use(scenario, *model, settings);
  EXPECT_EQ(first.programs_compiled, 5);  // prefill, insert, the step, and a fill for each cache
  EXPECT_GT(first.compile_seconds, 0);
  EXPECT_EQ(first.prefill_fusion, "unfused");
  EXPECT_EQ(first.generate_fusion, "unfused");

  const EngineInfo again = info_after_use(scenario, *model, settings);
  EXPECT_EQ(again.programs_compiled, 0);
  EXPECT_EQ(again.compile_seconds, 0);
  EXPECT_EQ(again.generate_fusion, "unfused");

  settings.ar_order = {0, 2, 3, 1};
  EXPECT_EQ(info_after_use(scenario, *model, settings).programs_compiled, 2);
  settings.compile_options = {{"xla_no_such_option", true}};
  EXPECT_THAT([&] { model->open(settings); },
              ::testing::ThrowsMessage<Error>(::testing::HasSubstr("xla_no_such_option")));
}

TEST_F(XlaCompiling, DumpsAgainAfterTheFolderWasEmptied) {
  const ScratchFolder scratch;
  const Scenario scenario(odd_llama(), 5, 2, xla_backend());
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(1);
  settings.dump_folder = scratch.path() / "dump";
  for (int round = 0; round < 2; ++round) {
    const auto engine = model->open(settings);
    engine->fill(3);
    engine->generate();
    std::vector<std::string> files;
    for (const auto& file : std::filesystem::directory_iterator(settings.dump_folder))
      files.push_back(file.path().filename().string());
    EXPECT_THAT(files, ::testing::Contains(::testing::ContainsRegex("generate.*after_optimizations.txt")));
    std::filesystem::remove_all(settings.dump_folder);
  }
}

TEST_F(XlaCompiling, TracesOnlyWhereThePluginHasAProfiler) {
  int calls = 0;
  const auto trace_on = [&](const std::filesystem::path& plugin) {
    const std::unique_ptr<Backend> backend = fresh_backend(plugin);
    const Scenario scenario(odd_llama(), 2, 1, *backend);
    return scenario.load()->open(scenario.settings(1))->device_trace([&] { ++calls; });
  };
  EXPECT_EQ(trace_on({}), "");
  EXPECT_EQ(calls, 0);
  EXPECT_THAT(trace_on(stand_in_plugin()), ::testing::HasSubstr("stand-in"));
  EXPECT_EQ(calls, 1);
}

TEST_F(XlaCompiling, FlashIsCalledBlockwiseAndCudnnIsRefused) {
  const Scenario scenario(odd_llama(), 300, 1, xla_backend());
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(1);
  settings.attention = AttentionChoice::flash;
  const EngineInfo info = info_after_use(scenario, *model, settings);
  EXPECT_THAT(info.attention_kernel, ::testing::StartsWith("blockwise"));
  EXPECT_EQ(info.prefill_fusion, "unfused");
  settings.attention = AttentionChoice::cudnn_flash_te;
  EXPECT_THAT([&] { model->open(settings); }, refuses_with("cudnn_flash_te needs a CUDA GPU"));
}

}  // namespace
}  // namespace stridewise::testing
