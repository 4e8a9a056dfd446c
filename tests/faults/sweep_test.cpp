// A real sweep under kills, a full disk, a read-only folder and a rival. Downloads are in
// tests/model/hub_test.cpp.
#include <gmock/gmock.h>
#include <sched.h>
#include <sys/mount.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <fstream>
#include <nlohmann/json.hpp>
#include <random>
#include <thread>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "support/program.h"

namespace stridewise::testing {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::HasSubstr;

constexpr int kPoints = 24;

// A sweep whose every file lies in one folder.
class FaultySweep : public ::testing::Test {
 protected:
  Arguments command() const {
    return {"sweep",
            tiny_model_argument(),
            "per_device_batch_size=1",
            "max_prefill_predict_length=4",
            "max_target_length=8",
            "inference_microbenchmark_stages=generate",
            "threads=1",
            "inference_microbenchmark_loop_iters=2",
            "run_name=run",
            "base_output_directory=" + output.string(),
            "history_file=" + (folder.path() / "history").string()};
  }
  ProgramOptions options() const { return {.folder = working}; }
  ProgramResult run() const { return run_program(command(), options()); }

  /// The log up to its last line end.
  std::string finished_rows() const {
    const fs::path log = output / "run/results.jsonl";
    const std::string text = fs::exists(log) ? read_bytes(log) : "";
    return text.substr(0, text.rfind('\n') + 1);
  }

  /// Expects `kept` to be there still, each point once in the log, and the closing files.
  void expect_whole(const std::string& kept) const {
    const std::string rows = finished_rows();
    EXPECT_TRUE(rows.starts_with(kept));
    std::vector<int> counts(kPoints);
    each_line(rows, [&](std::string_view line) {
      const Json dimensions = Json::parse(line)["dimensions"];
      ++counts.at(std::stoi(dimensions["sweep_point"].get<std::string>()));
      for (const char* name : {"result.json", "config.yml", "tensorboard/autoregress/operations.txt"})
        EXPECT_TRUE(fs::exists(output / dimensions["run_name"].get<std::string>() / name)) << name;
    });
    for (const fs::path& file : fs::recursive_directory_iterator(folder.path()))
      EXPECT_THAT(file.extension().string(), ::testing::Not(::testing::AnyOf(".tmp", ".unfinished"))) << file;
    EXPECT_THAT(counts, ::testing::Each(1));
    EXPECT_TRUE(read_bytes(working / "inference_microbenchmark_sweep_results.jsonl") == rows);
    EXPECT_TRUE(fs::exists(output / "run/report.html"));
    const Arguments recorded = {"history", "export", "history_file=" + (folder.path() / "history").string()};
    EXPECT_EQ(run_json(recorded).size(), kPoints);
  }

  bool has_ended() const {
    return fs::exists(output / "run/ranking.json") &&
           std::ranges::none_of(fs::directory_iterator(output / "run"),
                                [](const fs::path& path) { return path.string().ends_with("-unsaved"); });
  }

  ScratchFolder folder;
  fs::path output = folder.path() / "output";
  fs::path working = folder.path();
};

TEST_F(FaultySweep, SlowTwoHundredKillsLoseAndDoubleNothing) {
  const double began = now_seconds();
  ASSERT_EQ(run().status, 0);
  const double whole = now_seconds() - began;

  std::mt19937_64 random(1);
  std::string kept;
  int sweeps = 0;
  for (int kills = 0; kills < 200 && !HasFailure();) {
    if (has_ended()) {
      expect_whole(kept);
      for (const fs::path& entry : fs::directory_iterator(folder.path())) fs::remove_all(entry);
      kept.clear();
      ++sweeps;
    }
    RunningProgram program(command(), options());
    const double moment = now_seconds() + std::uniform_real_distribution(0.0, whole)(random);
    while (now_seconds() < moment && program.is_running())
      std::this_thread::sleep_for(std::chrono::microseconds(200));
    program.kill(SIGKILL);
    const ProgramResult result = program.wait();
    ASSERT_THAT(result.status, ::testing::AnyOf(0, 128 + SIGKILL)) << result.err;
    kills += result.status != 0 ? 1 : 0;
    ASSERT_TRUE(finished_rows().starts_with(kept));
    kept = finished_rows();
  }
  if (!has_ended()) {
    EXPECT_EQ(run().status, 0);
  }
  expect_whole(kept);
  RecordProperty("sweeps", sweeps);
}

TEST_F(FaultySweep, ASecondSweepInTheFolderIsRefusedAndHarmsNothing) {
  RunningProgram first(command(), options());
  while (first.is_running() && finished_rows().empty()) std::this_thread::yield();
  first.kill(SIGSTOP);
  if (std::ranges::count(finished_rows(), '\n') == kPoints)
    GTEST_SKIP() << "the sweep ended before it was stopped";
  const ProgramResult second = run();
  first.kill(SIGCONT);
  EXPECT_EQ(second.status, 1);
  EXPECT_THAT(second.err, AllOf(HasSubstr("another sweep"), HasSubstr("give another run_name")));
  EXPECT_EQ(first.wait().status, 0);
  expect_whole("");
}

TEST_F(FaultySweep, ALimitOnFileSizeTearsALineThatIsThenCutOff) {
  const ProgramResult stopped = run_program(command(), {.folder = working, .limits = "-f 50"});
  EXPECT_EQ(stopped.status, 1);
  EXPECT_THAT(stopped.err, HasSubstr("make room there, then repeat the command"));
  const std::string kept = finished_rows();
  EXPECT_NE(kept, "");
  EXPECT_THAT(run().err, HasSubstr("cut an unfinished last line"));
  expect_whole(kept);
}

// A real file system of the test's own, which even root can neither overfill nor write while it is read-only.
class SmallDisk : public FaultySweep {
 protected:
  void SetUp() override {
    const std::string user = "0 " + std::to_string(geteuid()) + " 1";
    const std::string group = "0 " + std::to_string(getegid()) + " 1";
    if (unshare(CLONE_NEWNS) != 0 && unshare(CLONE_NEWUSER | CLONE_NEWNS) == 0) {
      std::ofstream("/proc/self/setgroups") << "deny";
      std::ofstream("/proc/self/uid_map") << user;
      std::ofstream("/proc/self/gid_map") << group;
    }
    fs::create_directory(disk);
    if (unshare(CLONE_NEWNS) != 0 || mount(nullptr, "/", nullptr, MS_REC | MS_PRIVATE, nullptr) != 0 ||
        mount("tmpfs", disk.c_str(), "tmpfs", 0, "size=64m") != 0)
      GTEST_SKIP() << "needs a mount namespace";
  }
  void TearDown() override { umount(disk.c_str()); }

  void remount(unsigned long flags, const std::string& size = "64m") const {
    ASSERT_EQ(mount(nullptr, disk.c_str(), nullptr, MS_REMOUNT | flags, ("size=" + size).c_str()), 0);
  }

  fs::path disk = folder.path() / "disk";
};

TEST_F(SmallDisk, FillsUpAtEveryKindOfFileAndTheSweepGoesOnOnceThereIsRoom) {
  output = working = disk;
  std::string kept;
  int stops = 0;
  for (int kilobytes = 4; !has_ended() && !HasFailure(); kilobytes += 36, ++stops) {
    remount(0, std::to_string(kilobytes) + "k");
    const ProgramResult result = run();
    if (result.status != 0) {
      EXPECT_THAT(result.err, HasSubstr("No space left on device; make room there, then repeat the command"));
    }
    ASSERT_TRUE(finished_rows().starts_with(kept));
    kept = finished_rows();
  }
  EXPECT_GT(stops, 10);
  expect_whole(kept);
}

TEST_F(SmallDisk, AReadOnlyOutputFolderIsRefusedBeforeAnythingIsMeasured) {
  output = disk;
  remount(MS_RDONLY);
  const ProgramResult result = run();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("base_output_directory"), HasSubstr("choose a folder that can be written"),
                    ::testing::Not(HasSubstr("matmul"))));
}

TEST_F(SmallDisk, AReadOnlyWorkingFolderCostsNoRow) {
  working = disk;
  remount(MS_RDONLY);
  const ProgramResult result = run();
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("choose a folder that can be written"), HasSubstr("All rows are in")));
  const std::string kept = finished_rows();
  working = folder.path();
  EXPECT_THAT(run().err, HasSubstr("24 of 24 points are done"));
  expect_whole(kept);
}

}  // namespace
}  // namespace stridewise::testing
