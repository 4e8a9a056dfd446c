#include "jobs/launchers/launch_record.h"

#include <fcntl.h>
#include <sys/file.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/process.h"

namespace stridewise::jobs {

NLOHMANN_JSON_SERIALIZE_ENUM(SiteKind,
                             {{SiteKind::tpu, "tpu"}, {SiteKind::slurm, "slurm"}, {SiteKind::ssh, "ssh"}})
NLOHMANN_JSON_SERIALIZE_ENUM(Outcome, {{Outcome::open, "open"},
                                       {Outcome::done, "done"},
                                       {Outcome::failed, "failed"},
                                       {Outcome::bad_config, "bad_config"},
                                       {Outcome::lost, "lost"},
                                       {Outcome::timed_out, "timed_out"},
                                       {Outcome::cancelled, "cancelled"}})
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(TpuRequest, accelerator, zone, project, runtime_version, network,
                                   subnetwork, reserved, spot, internal_ips, slices, hosts)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(SlurmRequest, partition, account, exclusive, nodes, options)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Dataset, project, name, location)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Job, uuid, id, name, test_name, owner, file, launch, site, tpu, slurm,
                                   hosts, ssh_config, gpu_type, gpus, run_seconds, wait_seconds, poll_seconds,
                                   retries, own_sweep, points, shards, parts, base_output_directory, run_name,
                                   folder, run_folder, gcs_output, history_file, dataset, labels, provenance)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Attempt, shard, number, name, place, held, accepted, launched, started_at,
                                   outcome, reason)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(JobState, job, attempts, ended_at, status, exit_status, reason, delivered)

namespace {

fs::path record_file(const Job& job, const char* ending) { return records_folder() / (job.id + ending); }

// Raised when a field is added or changes its meaning; `read_record` must then bring older records up to
// date.
constexpr int kRecordFormat = 1;

JobState read_record(const fs::path& file) {
  try {
    const nlohmann::json record = try_parse_sorted_json(read_bytes(file), file.string());
    if (record.value("record_format", 1) > kRecordFormat)
      throw InputError("{} is from a newer Stridewise; use that one for this job", file.string());
    return record.get<JobState>();
  } catch (const nlohmann::json::exception&) {
    throw InputError("{} is damaged, so what that job holds must be removed by hand", file.string());
  }
}

// Nothing if another process has the lock. The kernel frees it however that process ends.
std::optional<Descriptor> try_lock(const Job& job, int mode) {
  std::error_code ignored;
  fs::create_directories(records_folder(), ignored);
  const fs::path file = record_file(job, ".lock");
  Descriptor lock(open(file.c_str(), O_RDWR | O_CREAT | O_CLOEXEC, 0666));
  if (lock.get() < 0)
    throw RunError("cannot open {}: {}; name another folder in STRIDEWISE_JOBS", file.string(),
                   std::strerror(errno));
  if (flock(lock.get(), mode | LOCK_NB) == 0 || errno != EWOULDBLOCK) return lock;
  return std::nullopt;
}

}  // namespace

bool JobState::holds_anything() const { return std::ranges::any_of(attempts, &Attempt::held); }

fs::path records_folder() {
  if (const std::string named = environment_value("STRIDEWISE_JOBS"); !named.empty())
    return fs::absolute(expand_home(named));
  fs::path state = environment_value("XDG_STATE_HOME");
  if (!state.is_absolute()) state = expand_home("~/.local/state");
  if (!state.is_absolute())
    throw InputError("HOME is not set, so launch records have no place; set STRIDEWISE_JOBS");
  return state / "stridewise/jobs";
}

std::vector<JobState> read_records() {
  std::vector<JobState> states;
  std::error_code none_yet;
  for (const auto& entry : fs::directory_iterator(records_folder(), none_yet)) {
    try {
      if (entry.path().extension() == ".json") states.push_back(read_record(entry.path()));
    } catch (const InputError& error) {
      warn("{}", error.what());
    }
  }
  std::ranges::sort(states, {},
                    [](const JobState& state) { return std::tie(state.job.launch, state.job.id); });
  return states;
}

bool is_attended(const Job& job) { return !try_lock(job, LOCK_SH); }

fs::path cancel_request(const Job& job) { return record_file(job, ".cancel"); }

std::unique_ptr<LaunchRecord> LaunchRecord::create(const Job& job) {
  std::optional<Descriptor> lock = try_lock(job, LOCK_EX);
  if (!lock) throw RunError("a job named {} is running already; start this one again", job.id);
  std::unique_ptr<LaunchRecord> record(new LaunchRecord(std::move(*lock), {}));
  record->change([&](JobState& state) { state.job = job; });
  return record;
}

std::unique_ptr<LaunchRecord> LaunchRecord::take(const Job& job) {
  for (int tries = 0; tries < 6; ++tries) {  // `is_attended` holds it for a moment
    if (std::optional<Descriptor> lock = try_lock(job, LOCK_EX))
      return std::unique_ptr<LaunchRecord>(
          new LaunchRecord(std::move(*lock), read_record(record_file(job, ".json"))));
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
  }
  return nullptr;
}

JobState LaunchRecord::state() const {
  const std::scoped_lock lock(mutex_);
  return state_;
}

void LaunchRecord::change(const std::function<void(JobState&)>& edit) {
  const std::scoped_lock lock(mutex_);
  edit(state_);
  nlohmann::json record = state_;
  record["record_format"] = kRecordFormat;
  write_file(record_file(state_.job, ".json"),
             record.dump(2, ' ', false, nlohmann::json::error_handler_t::replace) + '\n');
}

void LaunchRecord::save(const Attempt& attempt) {
  change([&](JobState& state) {
    const auto known = std::ranges::find(state.attempts, attempt.name, &Attempt::name);
    (known == state.attempts.end() ? state.attempts.emplace_back() : *known) = attempt;
  });
}

}  // namespace stridewise::jobs
