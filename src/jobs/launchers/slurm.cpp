// Shards as the tasks of a job array. The nodes share the job's folder with the launcher.
#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <mutex>

#include "base/clock.h"
#include "base/files.h"
#include "base/shell.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/site.h"

namespace stridewise::jobs {
namespace {

std::string text_if_present(const fs::path& file) {
  return fs::exists(file) ? read_bytes(file, SIZE_MAX) : "";
}

std::string last_line_of(const std::string& text) {
  const std::string_view lines = trim(text);
  return std::string(lines.substr(lines.rfind('\n') + 1));
}

// The job file alone decides what the sweep measures, as on the other sites.
EnvironmentChanges sbatch_environment(const Secrets& secrets) {
  EnvironmentChanges changes;
  for (const auto& [name, value] : process_environment()) {
    if (name.starts_with("M_") || name == "XLA_FLAGS" || name == "LIBTPU_INIT_ARGS" ||
        name == "CUDA_VISIBLE_DEVICES")
      changes[name] = std::nullopt;
  }
  for (const auto& [name, value] : secrets.for_worker(/*inherits_environment=*/true)) changes[name] = value;
  return changes;
}

// A user's defaults, such as SQUEUE_PARTITION or SCANCEL_STATE, would hide the job from these two.
ChildResult run_unfiltered(const Words& command, CommandOptions options = {}) {
  for (const auto& [name, value] : process_environment()) {
    if (name.starts_with("SQUEUE_") || name.starts_with("SCANCEL_")) options.environment[name] = std::nullopt;
  }
  return run_command(command, options);
}

class SlurmSite : public Site {
 public:
  explicit SlurmSite(const Job& job) : job_(job) {}

  Words tools() const override { return {"sbatch", "squeue", "scancel"}; }

  std::vector<Words> planned_commands(const std::vector<Attempt>& attempts) const override {
    return {sbatch(attempts.front()), squeue(attempts.front()), scancel(attempts.front())};
  }

  // All first attempts are one array, which the first thread to come submits. A later one is its own.
  void start(Attempt& attempt, const Context& context) override {
    const auto submission = [&] {
      return run_command(sbatch(attempt), {.environment = sbatch_environment(context.secrets)});
    };
    if (attempt.number == 1) std::call_once(submitted_, [&] { array_ = submission(); });
    const ChildResult result = attempt.number == 1 ? array_ : submission();
    if (result.status != 0) {
      const bool is_invalid = mentions(result, "nvalid") || mentions(result, "unrecognized option");
      attempt.held = !is_invalid;
      if (is_invalid) throw InputError("sbatch refused the job: {}", failure_text(result));
      throw RunError("sbatch failed: {}", failure_text(result));
    }
    attempt.place = fmt::format("{}_{}", split(last_line_of(result.out), ';').front(), attempt.shard);
    attempt.accepted = attempt.launched = true;
  }

  Sighting look(const Attempt& attempt, const Stop& stop) override {
    const ChildResult queue = shared_queue(attempt, stop);
    // Read after the queue, so that a task that has just ended is not taken for lost.
    if (const std::string status = text_if_present(task_folder(attempt) / "status"); !status.empty())
      return {Sighting::State::exited, static_cast<int>(std::strtol(status.c_str(), nullptr, 10))};
    // The task runs on while the controller is away.
    if (queue.status != 0) return {Sighting::State::queued, 0, "squeue failed: " + failure_text(queue)};
    for (const std::string& line : split(queue.out, '\n')) {
      const Words fields = split(line, '|');
      if (fields.size() == 3 && fields[0] == std::to_string(attempt.shard))
        return sighting_of(attempt, fields[1], fields[2]);
    }
    return {Sighting::State::lost, 0, "Slurm no longer knows it"};
  }

  std::string live_log(const Attempt& attempt, int /*worker*/) override {
    const fs::path own_output = job_.scratch() / fmt::format("slurm-{}.out", attempt.place);
    return text_if_present(task_folder(attempt) / "log") + text_if_present(own_output);
  }

  void fetch(const Attempt& attempt, double seconds) override {
    const fs::path folder = worker_folder(job_, attempt, 0);
    write_file(folder / "log", live_log(attempt, 0));
    if (!fs::exists(task_folder(attempt) / "status")) run_unfiltered(scancel(attempt), {.seconds = seconds});
    if (fs::exists(task_folder(attempt) / "out")) fs::rename(task_folder(attempt) / "out", folder / "out");
  }

  void release(const Attempt& attempt) override {
    if (fs::exists(task_folder(attempt) / "status")) return;
    const ChildResult result = run_unfiltered(scancel(attempt));
    if (result.status != 0 && !mentions(result, "Invalid job id") && !mentions(result, "already completing"))
      throw RunError("scancel failed: {}", failure_text(result));
  }

 private:
  // Known before sbatch answers, and unlike an id never another job's.
  std::string slurm_name(const Attempt& attempt) const {
    return attempt.number == 1 ? fmt::format("{}-{}", plain_name(job_.name), job_.uuid) : attempt.name;
  }

  fs::path task_folder(const Attempt& attempt) const {
    return job_.scratch() / worker_folder(job_, attempt, 0).filename();
  }

  Words sbatch(const Attempt& attempt) const {
    const SlurmRequest& slurm = job_.slurm;
    std::string tasks =
        attempt.number == 1 ? fmt::format("0-{}", job_.shards - 1) : std::to_string(attempt.shard);
    if (attempt.number == 1 && slurm.nodes > 0 && slurm.nodes < job_.shards)
      tasks += fmt::format("%{}", slurm.nodes);
    Words words = {"sbatch",
                   "--parsable",
                   "--job-name=" + slurm_name(attempt),
                   "--array=" + tasks,
                   "--nodes=1",
                   "--ntasks=1",
                   fmt::format("--time={:.0f}", std::ceil(job_.run_seconds / 60)),
                   "--no-requeue",
                   "--export=ALL",
                   "--chdir=" + job_.scratch().string(),
                   "--output=slurm-%A_%a.out"};
    if (!slurm.partition.empty()) words.push_back("--partition=" + slurm.partition);
    if (!slurm.account.empty()) words.push_back("--account=" + slurm.account);
    if (job_.gpus > 0)
      words.push_back(
          fmt::format("--gres=gpu:{}{}{}", job_.gpu_type, job_.gpu_type.empty() ? "" : ":", job_.gpus));
    if (slurm.exclusive) words.emplace_back("--exclusive");
    // A whole node's memory must be asked for too. Slurm refuses two options about memory.
    const auto sets_memory = [](const std::string& option) {
      return option.starts_with("--mem=") || option.starts_with("--mem-per-");
    };
    if (slurm.exclusive && std::ranges::none_of(slurm.options, sets_memory)) words.emplace_back("--mem=0");
    return words + slurm.options + Words{payload_folder(job_) / "slurm.sh", std::to_string(attempt.number)};
  }

  Words squeue(const Attempt& attempt) const {
    return {"squeue",           "--noheader",   "--all",
            "--array",          "--states=all", "--name=" + slurm_name(attempt),
            "--format=%K|%T|%r"};
  }

  Words scancel(const Attempt& attempt) const {
    return Words{"scancel", "--name=" + slurm_name(attempt)} +
           (attempt.place.empty() ? Words{} : Words{attempt.place});
  }

  // The array's tasks share an answer for a while, to spare the controller.
  ChildResult shared_queue(const Attempt& attempt, const Stop& stop) {
    if (attempt.number > 1) return run_unfiltered(squeue(attempt), {.stop = &stop});
    const std::scoped_lock lock(mutex_);
    if (now_seconds() >= queue_expires_) {
      queue_ = run_unfiltered(squeue(attempt), {.stop = &stop});
      queue_expires_ = now_seconds() + poll_pause(job_, now_seconds() - opened_) / 2;
    }
    return queue_;
  }

  Sighting sighting_of(const Attempt& attempt, const std::string& state, const std::string& reason) const {
    const auto is = [&](std::initializer_list<std::string_view> states) {
      return std::ranges::count(states, state) > 0;
    };
    if (is({"TIMEOUT", "DEADLINE"})) return {Sighting::State::timed_out};
    if (is({"CANCELLED", "NODE_FAIL", "BOOT_FAIL", "PREEMPTED", "OUT_OF_MEMORY", "REVOKED"}))
      return {Sighting::State::lost, 0, "Slurm says " + state};
    const bool has_begun = fs::exists(task_folder(attempt) / "log");
    // A network file system may be late with the status, so these are believed only when they persist.
    if (is({"COMPLETED", "FAILED"})) {
      return {Sighting::State::unreachable, 0,
              has_begun ? "Slurm says " + state
                        : fmt::format("it left no log; the nodes must share {}",
                                      job_.scratch().parent_path().string())};
    }
    if (!is({"RUNNING", "COMPLETING"}))
      return {Sighting::State::queued, 0, fmt::format("{} ({})", state, reason)};
    return {Sighting::State::running, 0, last_line_of(text_if_present(task_folder(attempt) / "log"))};
  }

  const Job& job_;
  const double opened_ = now_seconds();
  std::once_flag submitted_;
  ChildResult array_;
  std::mutex mutex_;
  ChildResult queue_;
  double queue_expires_ = 0;
};

}  // namespace

std::unique_ptr<Site> slurm_site(const Job& job) { return std::make_unique<SlurmSite>(job); }

}  // namespace stridewise::jobs
