// Jobs on a real Slurm and a real sshd, which stand_ins/cluster starts in namespaces of their own.
#include "base/text.h"
#include "jobs/job_test.h"

namespace stridewise::testing {
namespace {

class RealDaemon : public JobTest, public ::testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    JobTest::SetUp();
    if (on_slurm()) {
      SKIP_WITHOUT_ROOT_AND("slurmctld", "slurmd", "sbatch");
    } else {
      SKIP_WITHOUT_ROOT_AND("sshd", "ssh", "ssh-keygen");
    }
  }

  static bool on_slurm() { return GetParam() == "slurm"; }

  // Two workers.
  void write_job(Json job) const {
    job.emplace("poll_seconds", 0.3);
    job["env"]["MARKS"] = here("");
    if (on_slurm()) job.emplace("slurm", Json{{"partition", "main"}, {"nodes", 2}});
    if (!on_slurm()) job.emplace("hosts", Arguments{"alpha", "beta"});
    if (!on_slurm()) job.emplace("ssh_config", here("ssh_config"));
    write("job.yml", job.dump());
  }

  ChildResult beside_daemon(const std::string& script) const {
    EnvironmentChanges variables;
    for (const auto& [name, value] : options().environment) variables[name] = value;
    return run_child(
        {stand_in("cluster"), GetParam(), folder(), "bash", "-ec", "cd \"$0\"; " + script, folder()},
        {.environment = variables, .capture = true});
  }

  std::string folder() const { return here("").parent_path(); }

  // `shard.try: state`
  static Arguments attempts_of(const Json& document) {
    Arguments attempts;
    for (const Json& attempt : document["jobs"][0]["attempts"])
      attempts.push_back(attempt["shard"].dump() + "." + attempt["try"].dump() + ": " +
                         attempt["state"].get<std::string>());
    return attempts;
  }
};

TEST_P(RealDaemon, AShardedSweepGivesALocalOnesPointsThoughAWorkerIsKilled) {
  // The first time, the second shard blocks on a pipe at its second point, and all its processes are killed.
  const std::string kill_midway = R"sh(
if [ "$SHARD_INDEX" = 1 ] && mkdir "$MARKS/once"; then
  mkdir -p ../out/run/215-1203-3210 && mkfifo ../out/run/215-1203-3210/config.yml
  (until [ -s ../out/run/results.jsonl ]; do sleep 0.05; done
   kill -KILL $(cat ../pid) $(grep -lsF "STRIDEWISE_WORKER=$STRIDEWISE_WORKER" /proc/[0-9]*/environ | cut -d / -f 3)) &
fi)sh";
  Json sweep = tiny_sweep();
  sweep["prompt"] = kAwkwardText;
  write_job({{"model_configs", sweep},
             {"env", {{"HF_TOKEN", kToken}}},
             {"set_up_cmds", {"echo \"token: $HF_TOKEN\"", kill_midway}}});
  const ChildResult result = beside_daemon("stridewise job run job.yml --json");
  ASSERT_EQ(result.status, 0) << result.err;
  const Json document = Json::parse(result.out);
  EXPECT_THAT(attempts_of(document), ElementsAre("0.1: done", "1.1: lost", "1.2: done"));
  const fs::path workers = fs::path(document["jobs"][0]["folder"]) / "workers";
  EXPECT_EQ(json_lines(workers / "shard1-try1/out/run/results.jsonl").size(), 1);

  const std::vector<Json> rows = report_of(document);
  expect_as_local(rows, sweep);
  EXPECT_EQ(Json::parse(dimensions_of(rows, "config_json_string")[4])["prompt"], kAwkwardText);
  EXPECT_THAT(read_bytes(workers / "shard0-try1/log"), HasSubstr("token: ***\n"));
  for (const char* ours : {"maxtext_output", "records"})
    EXPECT_THAT(files_holding(here(ours), kToken), IsEmpty());
  if (!on_slurm()) {
    EXPECT_TRUE(fs::is_empty(here("home/.stridewise")));
  }
}

TEST_P(RealDaemon, AConfigErrorOnTheWorkersIsNotRetried) {
  Json sweep = tiny_sweep();
  sweep["model"] = "/only/on/no/worker";
  write_job({{"model_configs", sweep}});
  const ChildResult result = beside_daemon("stridewise job run job.yml --json");
  EXPECT_EQ(result.status, 2) << result.err;
  EXPECT_THAT(result.err, HasSubstr("/only/on/no/worker"));
  EXPECT_THAT(attempts_of(Json::parse(result.out)), ElementsAre("0.1: refused", "1.1: refused"));
}

TEST_P(RealDaemon, AfterSigkillCancelEndsOurWorkersAndNoOthers) {
  write_job(
      {{"build", "installed"}, {"run_model_cmds", "echo $$ >\"$MARKS/pid$SHARD_INDEX\"; exec sleep 1000"}});
  const ChildResult result = beside_daemon(R"sh(
stridewise job run job.yml &
launcher=$!
until [ -s pid0 ] && [ -s pid1 ]; do kill -0 $launcher; sleep 0.05; done
kill -KILL $launcher
wait $launcher || true
sleep 1000 &
if [ -n "${SLURM_CONF-}" ]; then other=$(sbatch --parsable --hold --wrap=true); fi
stridewise job cancel --json
timeout 60 sh -c 'while [ -e /proc/$(cat pid0)/cwd ] || [ -e /proc/$(cat pid1)/cwd ]; do sleep 0.05; done'
kill -0 $!
if [ -n "${SLURM_CONF-}" ]; then [ "$(squeue --noheader --jobs=$other --format=%T)" = PENDING ]; fi)sh");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(attempts_of(Json::parse(result.out)), ElementsAre("0.1: cancelled", "1.1: cancelled"));
}

TEST_P(RealDaemon, APlaceThatIsNotThereIsReported) {
  write_job(
      {{"build", "installed"},
       {"run_model_cmds", kLeaveRow},
       on_slurm() ? Json{"slurm", {{"partition", "none"}}} : Json{"hosts", Arguments{"down", "alpha"}}});
  write("home/.bashrc", "echo Welcome\n");
  const ChildResult result = beside_daemon("stridewise job run job.yml --json");
  EXPECT_EQ(result.status, on_slurm() ? 2 : 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr(on_slurm() ? "nvalid partition" : "cannot copy the job to down"));
  if (!on_slurm()) {
    EXPECT_THAT(dimensions_of(report_of(Json::parse(result.out)), "worker_id"),
                ElementsAre("alpha", "alpha"));
  }
}

TEST_P(RealDaemon, AWorkerHasItsWholeNodeWhateverTheUsersSlurmDefaults) {
  const std::string wants_all =
      R"sh([ -z "${SLURM_JOB_ID-}" ] || { scontrol show job "$SLURM_JOB_ID" | grep 'TRES=cpu=2,mem=1000M' && [ "$(nproc)" -ge 2 ]; } || exit 2)sh";
  write_job({{"build", "installed"}, {"run_model_cmds", {wants_all, "sleep 3", kLeaveRow}}});
  const ChildResult result = beside_daemon("SQUEUE_USERS=nobody stridewise job run job.yml --json");
  ASSERT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(attempts_of(Json::parse(result.out)), ElementsAre("0.1: done", "1.1: done"));
}

INSTANTIATE_TEST_SUITE_P(Each, RealDaemon, ::testing::Values("slurm", "sshd"),
                         [](const auto& test) { return test.param; });

}  // namespace
}  // namespace stridewise::testing
