// Work is saved whatever becomes of standard output and error, and no run takes another's place.
#include <gmock/gmock.h>

#include <nlohmann/json.hpp>

#include "base/files.h"
#include "base/process.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

class SavedWork : public ::testing::Test {
 protected:
  static Arguments small(const std::string& command) {
    return {command,
            tiny_model_argument(),
            "threads=1",
            "per_device_batch_size=2",
            "max_prefill_predict_length=16",
            "max_target_length=64",
            "inference_microbenchmark_stages=generate"};
  }
  static Arguments sweep() { return small("sweep") + Arguments{"sweep.ar_cache_axis_order=0123:0213"}; }

  int run_with(const std::string& redirection, const Arguments& arguments) const {
    const std::string script =
        R"(cd "$0"; exec 3> >(true); wait $!; "$@" )" + redirection;  // 3 has no reader
    return run_child(Arguments{"bash", "-c", script, folder.path(), STRIDEWISE_PROGRAM} + arguments,
                     {.environment = {{"STRIDEWISE_HISTORY", history}}, .capture = true})
        .status;
  }
  size_t recorded() const { return run_json({"history", "export", "history_file=" + history}).size(); }

  ScratchFolder folder;
  std::string history = folder.path() / "history";
  fs::path output = folder.path() / "maxtext_output";
};

TEST_F(SavedWork, OutlastsAFullStandardOutput) {
  EXPECT_EQ(run_with(">/dev/full", sweep() + Arguments{"run_name=run"}), 1);
  EXPECT_TRUE(fs::exists(output / "run/report.html"));
  EXPECT_EQ(recorded(), 2);
}

TEST_F(SavedWork, OutlastsAClosedPipe) {
  EXPECT_NE(run_with(">&3", small("bench")), 0);
  EXPECT_EQ(recorded(), 1);
  Arguments import = {"history", "import"};
  for (const std::string time : {"1", "2", "3"})
    import.push_back(folder.write(time, R"({"metrics": {"step_ms": )" + time + R"(}, "dimensions": {}})"));
  run_with(">&3", import);
  EXPECT_EQ(recorded(), 4);
}

TEST_F(SavedWork, NeedsNoStandardError) {
  for (const char* redirection : {"2>/dev/full", "2>&-", "2>&3"})
    EXPECT_EQ(run_with(redirection, small("bench")), 0) << redirection;
  EXPECT_EQ(recorded(), 3);
}

TEST_F(SavedWork, OfUnnamedRunsLiesInAFolderEach) {
  for (const Arguments& run : {sweep(), sweep() + Arguments{"cache_fill=3"}, sweep(),
                               small("tune") + Arguments{"budget=1"}, small("tune") + Arguments{"budget=1"}})
    ASSERT_EQ(run_with("", run), 0);
  EXPECT_EQ(std::distance(fs::directory_iterator(output), {}), 5);
}

TEST_F(SavedWork, IsImportedOnceFromASweepsFolderAndAPoints) {
  run_with("", sweep() + Arguments{"run_name=run"});
  fs::remove(history);
  ASSERT_EQ(run_with("", {"history", "import", output / "run", output / "run/194-1203-0213/result.json",
                          output / "run/194-1203-0213"}),
            0);
  EXPECT_EQ(recorded(), 2);
}

}  // namespace
}  // namespace stridewise::testing
