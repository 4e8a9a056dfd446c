// Shards on hosts that the user's own ssh reaches, one at a time on each.
#include <algorithm>
#include <fstream>
#include <mutex>

#include "base/shell.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/site.h"

namespace stridewise::jobs {
namespace {

constexpr int kSshFailed = 255;
constexpr double kAnswerSeconds = 60;

class SshSite : public Site {
 public:
  explicit SshSite(const Job& job) : job_(job) {
    for (const std::string& name : job.hosts) hosts_.push_back({name});
  }

  Words tools() const override { return {"ssh", "tar"}; }

  std::vector<Words> planned_commands(const std::vector<Attempt>& attempts) const override {
    std::vector<Words> commands;
    for (Attempt attempt : attempts) {
      attempt.place = job_.hosts[attempt.shard % job_.hosts.size()];
      commands.insert(commands.end(), {ssh(attempt, unpack_text(attempt, "-")), start_command(attempt),
                                       ssh(attempt, control_text(attempt, "poll")), fetch_command(attempt),
                                       release_command(attempt)});
    }
    return commands;
  }

  void start(Attempt& attempt, const Context& context) override {
    while (!reserve_host(attempt)) {
      if (context.stop.requested()) throw RunError("it was stopped");
      context.stop.pause(0.1);
    }
    attempt.accepted = true;
    context.record.save(attempt);
    const ChildResult sent =
        run_command(ssh(attempt, unpack_text(attempt, "-")), {.seconds = job_.run_seconds + kAnswerSeconds,
                                                              .stop = &context.stop,
                                                              .input_file = payload_archive(job_)});
    if (sent.status != 0) throw ShardLost("cannot copy the job to {}: {}", attempt.place, failure_text(sent));
    attempt.launched = true;
    context.record.save(attempt);
    const ChildResult started =
        run_command(start_command(attempt), {.seconds = kAnswerSeconds, .input = context.secrets.exports()});
    if (started.status != 0) throw ShardLost("cannot start on {}: {}", attempt.place, failure_text(started));
  }

  Sighting look(const Attempt& attempt, const Stop& stop) override {
    const Words poll = ssh(attempt, control_text(attempt, "poll"));
    return read_poll(run_command(poll, {.seconds = kAnswerSeconds, .stop = &stop}), job_, attempt);
  }

  std::string live_log(const Attempt& attempt, int /*worker*/) override {
    return require_command("read the log", ssh(attempt, control_text(attempt, "log")),
                           {.seconds = kAnswerSeconds})
        .out;
  }

  void fetch(const Attempt& attempt, double seconds) override {
    const fs::path archive = worker_folder(job_, attempt, 0) / "results.tar";
    fs::create_directories(archive.parent_path());
    require_command("fetch the results from " + attempt.place, fetch_command(attempt),
                    {.seconds = seconds, .output_file = archive});
    drop_greeting(archive);
    unpack_results(archive);
  }

  void release(const Attempt& attempt) override {
    if (attempt.place.empty()) return;
    const ChildResult result = run_command(release_command(attempt), {.seconds = kAnswerSeconds});
    free_host(attempt);
    const bool never_reached = !attempt.launched && result.status == kSshFailed;
    if (result.status != 0 && !never_reached)
      throw RunError("cannot clean up on {}: {}", attempt.place, failure_text(result));
  }

 private:
  struct Host {
    std::string name;
    std::string attempt;  // empty while it is free
    int losses = 0;
  };

  Words ssh(const Attempt& attempt, const std::string& text) const {
    const Words config = job_.ssh_config.empty() ? Words{} : Words{"-F", job_.ssh_config};
    return Words{"ssh"} + config + Words{"-T", "-o", "BatchMode=yes", attempt.place, text};
  }

  Words start_command(const Attempt& attempt) const {
    return ssh(attempt, start_text(job_, attempt, {.part = attempt.shard}));
  }

  Words fetch_command(const Attempt& attempt) const {
    return ssh(attempt,
               fmt::format("{} && echo {} && cat results.tar", control_text(attempt, "pack"), kArchiveMark));
  }

  Words release_command(const Attempt& attempt) const {
    const std::string folder = remote_folder(attempt);
    return ssh(attempt, fmt::format("({}) ; cd && rm -rf {}", control_text(attempt, "stop"), folder));
  }

  // A login script may have printed before the archive.
  static void drop_greeting(const fs::path& archive) {
    const fs::path whole = archive.string() + ".whole";
    fs::rename(archive, whole);
    std::ifstream in(whole, std::ios::binary);
    for (std::string line; std::getline(in, line) && !line.ends_with(kArchiveMark);) {
    }
    std::ofstream(archive, std::ios::binary) << in.rdbuf();
    fs::remove(whole);
  }

  // A host that has lost a shard is used again only when every other has lost as many.
  bool reserve_host(Attempt& attempt) {
    const std::scoped_lock lock(mutex_);
    const int fewest = std::ranges::min(hosts_, {}, &Host::losses).losses;
    const auto is_ready = [&](const Host& host) { return host.attempt.empty() && host.losses == fewest; };
    const bool has_own_host = attempt.number == 1 && attempt.shard < std::ssize(hosts_);
    const auto host = has_own_host ? hosts_.begin() + attempt.shard : std::ranges::find_if(hosts_, is_ready);
    if (!has_own_host &&
        (host == hosts_.end() || hosts_taken_ < std::min<size_t>(hosts_.size(), job_.shards)))
      return false;
    hosts_taken_ += has_own_host ? 1 : 0;
    host->attempt = attempt.name;
    attempt.place = host->name;
    return true;
  }

  void free_host(const Attempt& attempt) {
    const std::scoped_lock lock(mutex_);
    const auto host = std::ranges::find(hosts_, attempt.name, &Host::attempt);
    if (host == hosts_.end()) return;
    host->attempt.clear();
    host->losses += attempt.outcome == Outcome::lost ? 1 : 0;
  }

  static constexpr std::string_view kArchiveMark = "stridewise-archive";

  const Job& job_;
  std::mutex mutex_;
  std::vector<Host> hosts_;
  size_t hosts_taken_ = 0;  // by the first shards, which go to the hosts in the order listed
};

}  // namespace

std::unique_ptr<Site> ssh_site(const Job& job) { return std::make_unique<SshSite>(job); }

}  // namespace stridewise::jobs
