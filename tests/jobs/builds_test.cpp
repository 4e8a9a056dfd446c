// The builds that a job can run, and the GPUs that a task is given.
#include <fmt/core.h>

#include "base/text.h"
#include "jobs/job_test.h"
#include "support/plugins.h"

namespace stridewise::testing {
namespace {

using Builds = JobTest;

TEST_F(Builds, APackageIsUnpackedOnTheWorker) {
  write_program("package/bin/stridewise", "echo the package runs");
  ASSERT_EQ(run_child({"tar", "-czf", here("a package.tgz"), "-C", here("package"), "bin"}).status, 0);
  const ProgramResult result = run(
      tpu_job({{"build", {{"package", "a package.tgz"}}}, {"run_model_cmds", {"stridewise", kLeaveRow}}}));
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(stridewise({"job", "logs"}).out, HasSubstr("the package runs"));
}

TEST_F(Builds, AWheelIsUnpackedOnTheWorker) {
  write_program("stridewise/bin/stridewise", "echo the wheel runs");
  write("stridewise.libs/library.so", "");
  const auto run_with = [&](const Arguments& parts) {
    EXPECT_EQ(run_child(Arguments{"python3", "-m", "zipfile", "-c", here("a.whl")} + parts).status, 0);
    return run(tpu_job({{"build", {{"package", "a.whl"}}}, {"run_model_cmds", {"stridewise", kLeaveRow}}}));
  };
  EXPECT_THAT(run_with({here("stridewise")}).err, HasSubstr("no self-contained wheel"));
  EXPECT_EQ(run_with({here("stridewise"), here("stridewise.libs")}).status, 0);
  EXPECT_THAT(stridewise({"job", "logs"}).out, HasSubstr("the wheel runs"));
}

TEST_F(Builds, AWheelSendsItsOwnFilesInTheirPlacesAndNoLoader) {
  write("site/stridewise/py.typed", "");
  write("site/stridewise.libs/library.so", "");
  fs::create_directory(here("site/stridewise/bin"));
  fs::copy_file(STRIDEWISE_PROGRAM, here("site/stridewise/bin/stridewise"));
  const Json job = tpu_job({{"build", "this"},
                            {"run_model_cmds",
                             {"stridewise --version", "test -f ../payload/build/stridewise.libs/library.so",
                              "test ! -e ../payload/build/lib",
                              "head -c 2 ../payload/build/bin/stridewise | grep '#!'", kLeaveRow}}});
  Arguments command = {"env", "-C", here("")};
  for (const auto& [name, value] : options().environment)
    command.push_back(fmt::format("{}={}", name, value));
  const ChildResult result =
      run_child(command + Arguments{here("site/stridewise/bin/stridewise")} + launch(job), {.capture = true});
  EXPECT_EQ(result.status, 0) << result.err;
}

TEST_F(Builds, ABranchIsClonedAndBuiltAndGivesItsCommit) {
  if (!find_program("git")) GTEST_SKIP() << "needs git";
  write_program("repository/scripts/build",
                R"(cd "${0%/*}/.." && mkdir build && ln -s /bin/echo build/stridewise)");
  const ChildResult made =
      run_child({"sh", "-ec", R"(cd "$0"; git init -q; git checkout -q -b 'try/$x'; git add .
      git -c user.name=a -c user.email=a@example.com commit -qm a; git rev-parse HEAD)",
                 here("repository")},
                {.capture = true});
  const ProgramResult result =
      run(tpu_job({{"build", {{"git", "file://" + here("repository").string()}, {"branch", "try/$x"}}},
                   {"run_model_cmds", {"stridewise the branch runs", "cd ../source", kLeaveRow}}}));
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(stridewise({"job", "logs"}).out, HasSubstr("the branch runs"));
  EXPECT_THAT(dimensions_of(report_of(result.json()), "commit"), ElementsAre(trim(made.out)));
}

// An sbatch that starts only the second task of two, as srun would and without CUDA_VISIBLE_DEVICES.
class GpuTask : public JobTest {
 protected:
  ProgramResult run_with_gpus(int present, const std::string& task_variables = "") const {
    write_program("bin/nvidia-smi", "seq " + std::to_string(present) + " | sed 's/.*/GPU &: NVIDIA H100/'");
    write_program("bin/sbatch", "shift $(($# - 2)); " + task_variables +
                                    " SLURM_NTASKS=2 SLURM_PROCID=1 sh \"$@\"; echo 7");
    write_program("bin/squeue", "");
    write_program("bin/scancel", "");
    Json job = job_;
    job.update({{"run_model_cmds", kLeaveRow}, {"retries", 0}});
    return run(job);
  }

  const Json job_ = {{"slurm", {{"nodes", 2}, {"gpus", 8}, {"partition", "a3"}, {"account", "lab"}}},
                     {"build", "installed"},
                     {"model_configs", {{"model_name", "llama2-7b"}}}};
};

TEST_F(GpuTask, TwoNodesOfEightAreRenderedAsTwoProcesses) {
  const ProgramResult result = stridewise({"job", "run", write("job.yml", job_.dump()), "--dry-run"});
  for (const char* words :
       {"--array=0-1 --nodes=1 --ntasks=1", "--partition=a3 --account=lab --gres=gpu:8 --exclusive",
        "one process on one machine, and drives its GPUs 0 to 7", "hardware=gpu", "device_count=8"}) {
    EXPECT_THAT(result.out, HasSubstr(words)) << result.err;
  }
}

TEST_F(GpuTask, TheMappingIsPrintedAndTheCountRecorded) {
  const std::vector<Json> rows = report_of(run_with_gpus(8).json());
  EXPECT_THAT(dimensions_of(rows, "sweep_shard"), ElementsAre("1/2"));
  EXPECT_THAT(dimensions_of(rows, "device_count"), ElementsAre("8"));
  EXPECT_THAT(stridewise({"job", "logs"}).out,
              ::testing::ContainsRegex("shard 1 of 2 is one process on .*, with GPUs 0,1,2,3,4,5,6,7\n"));
}

TEST_F(GpuTask, FewerDevicesThanRequestedAreAnError) {
  const ProgramResult few = run_with_gpus(4);
  EXPECT_EQ(few.status, 2);
  EXPECT_THAT(few.err, HasSubstr("asks for 8 GPUs, but nvidia-smi finds 4"));
  EXPECT_THAT(run_with_gpus(8, "CUDA_VISIBLE_DEVICES=3").err, HasSubstr("CUDA_VISIBLE_DEVICES names 1"));
}

// A root that holds a static shell, the package and a model.
class BareRoot : public JobTest {
 protected:
  void SetUp() override {
    JobTest::SetUp();
#ifdef STRIDEWISE_SANITIZED
    GTEST_SKIP() << "the sanitizers need a whole system";
#endif
    SKIP_WITHOUT_ROOT_AND("busybox", "chroot", "openssl");
    fs::create_directories(here("root/bin"));
    fs::copy_file(find_program("busybox").value_or(""), here("root/bin/sh"));
    if (run_child(in_root({"/bin/sh", "-c", ":"}), {.capture = true}).status != 0)
      GTEST_SKIP() << "needs busybox-static";
    run_json({"job", "package", here("package.tar.gz")});
    fs::create_directories(here("root/opt/a b:c"));
    ASSERT_EQ(run_child({"tar", "-xf", here("package.tar.gz"), "-C", here("root/opt/a b:c")}).status, 0);
    fs::copy(data_path("tiny-models/llama"), here("root/model"));
  }

  Arguments in_root(const Arguments& command, const Arguments& variables = {}) const {
    return Arguments{"env", "-i", "HOME=/", "PATH=/usr/sbin:/usr/bin:/sbin:/bin"} + variables +
           Arguments{"chroot", here("root")} + command;
  }

  static Arguments packaged(const std::string& command) {
    return {"/opt/a b:c/bin/stridewise", command, "--json"};
  }

  void expect_sweep(const Arguments& more, const std::string& backend) const {
    const Arguments sweep = {"model=/model",
                             "threads=1",
                             "per_device_batch_size=1",
                             "max_prefill_predict_length=8",
                             "max_target_length=16",
                             "inference_microbenchmark_stages=generate",
                             "inference_microbenchmark_loop_iters=1",
                             "sweep.ar_cache_axis_order=0213"};
    const ChildResult result = run_child(
        more + in_root(packaged("sweep") + sweep + Arguments{"backend=" + backend}, {"PYTHONPATH=/plugins"}),
        {.capture = true});
    ASSERT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(dimensions_of(Json::parse(result.out), "backend"), ElementsAre(backend));
    EXPECT_THAT(dimensions_of(Json::parse(result.out), "status"), ElementsAre("ok"));
  }
};

TEST_F(BareRoot, ThePackageSweepsAndUsesTheWorkersNamesAndCertificates) {
  expect_sweep({}, "cpu");

  write("root/etc/hosts", "127.0.0.1 hub.test\n");
  const auto requests = [&] {
    run_child(Arguments{stand_in("https_hub"), here("")} +
                  in_root(packaged("estimate") + Arguments{"model=some/model"},
                          {"HF_ENDPOINT=https://hub.test:8443"}),
              {.capture = true});
    return read_bytes(here("hub.log"));
  };
  EXPECT_THAT(requests(), Not(HasSubstr("some/model")));
  write("root/etc/ssl/certs/ca-certificates.crt", "");                         // an empty one is passed over
  write("root/etc/pki/tls/certs/ca-bundle.crt", read_bytes(here("hub.crt")));  // where Red Hat has them
  EXPECT_THAT(requests(), HasSubstr("some/model"));
}

TEST_F(BareRoot, ThePackageLoadsAPlugin) {
  SKIP_WITHOUT_PLUGIN(xla::Platform::cpu);
  const fs::path plugin = write("root/plugins/xla_plugins/xla_cpu_pjrt/xla_cpu_pjrt.so", "");
  for (const char* folder : {"root/proc", "root/tmp"}) fs::create_directory(here(folder));
  expect_sweep({"unshare", "--mount", "sh", "-ec",
                R"(mount --bind "$0" "$1"; mount --bind /proc "$2"; shift 2; exec "$@")",
                xla::require_plugin(xla::Platform::cpu).path, plugin, here("root/proc")},
               "xla");
}

}  // namespace
}  // namespace stridewise::testing
