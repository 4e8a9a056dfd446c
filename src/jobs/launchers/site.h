// A place to run shards: a Slurm cluster, ssh hosts or Cloud TPU.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "base/error.h"
#include "jobs/launchers/launch_record.h"
#include "jobs/spec/command.h"
#include "jobs/spec/job.h"
#include "jobs/spec/secrets.h"

namespace stridewise::jobs {

/// The machine or the way to it went away, so another try may succeed.
class ShardLost : public RunError {
 public:
  using RunError::RunError;
};

struct Sighting {
  enum class State { queued, running, exited, lost, timed_out, unreachable };
  State state = State::running;
  int status = 0;      ///< of the job's script, once it has exited
  std::string detail;  ///< the log's last line, or the cause
};

struct Context {
  LaunchRecord& record;
  const Secrets& secrets;
  const Stop& stop;
};

/// Each shard's thread calls it for its own attempt. Failures are RunErrors.
class Site {
 public:
  virtual ~Site() = default;

  /// The programs that it runs.
  virtual Words tools() const = 0;
  /// Every command of these first attempts, in order, if all goes well.
  virtual std::vector<Words> planned_commands(const std::vector<Attempt>& attempts) const = 0;

  /// Gets the machine and starts or queues the job's script. Whatever it creates is in the record first.
  virtual void start(Attempt& attempt, const Context& context) = 0;
  virtual Sighting look(const Attempt& attempt, const Stop& stop) = 0;
  /// The log so far, of a worker that has not been fetched.
  virtual std::string live_log(const Attempt& attempt, int worker) = 0;
  /// Ends the script if need be, and brings each worker's log and `out/` into its `worker_folder`.
  /// Each step may take `seconds`.
  virtual void fetch(const Attempt& attempt, double seconds) = 0;
  /// Removes all that the attempt created. What is gone already counts as removed.
  virtual void release(const Attempt& attempt) = 0;
};

/// The job must outlive the site.
std::unique_ptr<Site> open_site(const Job& job);
std::unique_ptr<Site> slurm_site(const Job& job);
std::unique_ptr<Site> ssh_site(const Job& job);
std::unique_ptr<Site> tpu_site(const Job& job);

// For the sites that reach a worker through a login. These commands hold only characters that every login
// shell reads alike.

/// Makes the attempt's folder and unpacks `archive` there; `-` is standard input.
std::string unpack_text(const Attempt& attempt, const std::string& archive);
/// Runs control.sh there.
std::string control_text(const Attempt& attempt, const std::string& arguments);
std::string start_text(const Job& job, const Attempt& attempt, const Worker& worker);
/// From the home folder.
std::string remote_folder(const Attempt& attempt);

/// What the answers of a shard's workers to `control.sh poll` amount to.
Sighting read_poll(const ChildResult& answers, const Job& job, const Attempt& attempt);

/// Unpacks what `control.sh pack` made into the folder that holds it, and removes it.
void unpack_results(const fs::path& archive);

}  // namespace stridewise::jobs
