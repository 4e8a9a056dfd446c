#include "jobs/launcher.h"

#include <algorithm>
#include <thread>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/text.h"
#include "jobs/delivery/conclusion.h"
#include "jobs/delivery/delivery.h"
#include "jobs/delivery/merge.h"
#include "jobs/launchers/bundle.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/supervisor.h"

namespace stridewise::jobs {
namespace {

void require_tools(const PlannedJob& planned) {
  Words tools = open_site(planned.job)->tools();
  for (const Words& command : delivery_commands(planned.job)) tools.push_back(command.front());
  for (const std::string& tool : tools) {
    if (find_program(tool)) continue;
    throw InputError("this job needs {}, which is not installed; --dry-run shows its commands without it",
                     tool);
  }
  const Build& build = planned.recipe.build;
  if (build.kind == Build::Kind::package && fs::path(build.source).is_absolute()) check_package(build.source);
}

void warn_of_abandoned_jobs() {
  for (const JobState& state : read_records()) {
    if (!state.holds_anything() || is_attended(state.job)) continue;
    warn(
        "the earlier job {0} may still hold machines: `stridewise job cancel {0}` removes them, and `job "
        "collect` "
        "waits for its results",
        state.job.id);
  }
}

void write_job_folder(const PlannedJob& planned) {
  save_points(planned.job, planned.recipe.points);
  if (planned.job.own_sweep)
    write_file(fs::path(planned.job.run_folder) / "config.yml", planned.recipe.config_yaml);
}

JobEnding wind_up(LaunchRecord& record, const Secrets& secrets, const std::string& failure = "") {
  const Job& job = record.job();
  Words held;
  for (const Attempt& attempt : record.state().attempts) {
    if (attempt.held) held.push_back(attempt.place.empty() ? attempt.name : attempt.place);
  }
  std::error_code ignored;
  if (held.empty() || job.site != SiteKind::slurm) fs::remove_all(job.scratch(), ignored);
  fs::remove(cancel_request(job), ignored);

  Words loose_ends;
  // A host that is down keeps only a folder, which is no reason to fail a job that ran elsewhere.
  if (!held.empty()) {
    const std::string text =
        fmt::format("{} could not be cleaned up; run `stridewise job cancel {}`", join(held, ", "), job.id);
    job.site == SiteKind::ssh ? say("warning", text) : loose_ends.push_back(text);
  }
  try {
    conclude(record, failure);
    if (const Words failures = deliver(record); !failures.empty()) {
      loose_ends.push_back(
          fmt::format("{}. The results are in {}; `stridewise job collect {}` sends them again",
                      secrets.hide(join(failures, "; ")), job.folder, job.id));
    }
  } catch (const std::exception& error) {
    loose_ends.push_back(fmt::format("{}; then run `stridewise job collect {}`", error.what(), job.id));
  }
  return {record.state(), loose_ends};
}

JobEnding run_job(const PlannedJob& planned, LaunchRecord& record) {
  const Secrets secrets(planned.recipe.secrets);
  const Stop stop(cancel_request(planned.job));
  std::string failure;
  try {
    if (!stop.requested()) write_payload(planned);
    run_shards(*open_site(record.job()), {record, secrets, stop});
  } catch (const std::exception& error) {
    failure = error.what();
  }
  return wind_up(record, secrets, failure);
}

JobEnding take_up_job(LaunchRecord& record) {
  catch_stop_signals();
  const Secrets secrets;
  take_up_shards(*open_site(record.job()), {record, secrets, Stop(cancel_request(record.job()))});
  return wind_up(record, secrets);
}

}  // namespace

std::vector<Words> planned_commands(const Job& job) {
  std::vector<Attempt> attempts;
  attempts.reserve(job.shards);
  for (int shard = 0; shard < job.shards; ++shard) attempts.push_back(new_attempt(job, shard, 1));
  std::vector<Words> commands = open_site(job)->planned_commands(attempts);
  std::ranges::copy(delivery_commands(job), std::back_inserter(commands));
  return commands;
}

std::vector<JobEnding> run_jobs(const std::vector<PlannedJob>& jobs) {
  std::ranges::for_each(jobs, require_tools);
  warn_of_abandoned_jobs();
  std::ranges::for_each(jobs, write_job_folder);
  catch_stop_signals();
  std::vector<std::unique_ptr<LaunchRecord>> records;
  records.reserve(jobs.size());
  for (const PlannedJob& planned : jobs) records.push_back(LaunchRecord::create(planned.job));

  std::vector<JobEnding> endings(jobs.size());
  std::vector<std::jthread> threads;
  for (size_t index = 0; index < jobs.size(); ++index) {
    say(jobs[index].job.name, "its id is " + jobs[index].job.id);
    threads.emplace_back([&, index] {
      endings[index] = run_job(jobs[index], *records[index]);
      records[index].reset();
    });
    if (jobs[index].job.site == SiteKind::ssh) threads.back().join();
  }
  threads.clear();
  return endings;
}

JobEnding collect_job(const Job& job) {
  const std::unique_ptr<LaunchRecord> record = LaunchRecord::take(job);
  if (!record)
    throw RunError("{} is still running, and its launcher will collect it; see `job status`", job.id);
  return take_up_job(*record);
}

JobEnding cancel_job(const Job& job) {
  write_file(cancel_request(job), "");
  std::unique_ptr<LaunchRecord> record = LaunchRecord::take(job);
  if (!record) say(job.name, "waiting for its launcher to clean up");
  while (!record) {
    if (Stop().requested())
      throw RunError("{} has been asked to stop, and has not yet; see `job status`", job.id);
    record = LaunchRecord::take(job);
  }
  return take_up_job(*record);
}

}  // namespace stridewise::jobs
