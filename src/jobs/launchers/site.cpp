#include "jobs/launchers/site.h"

#include <algorithm>
#include <cstdlib>

#include "base/shell.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"

namespace stridewise::jobs {
namespace {

std::vector<Sighting> worker_sightings(const std::string& answers) {
  constexpr std::string_view kMark = "stridewise-state ";
  std::vector<Sighting> sightings;
  for (const std::string& line : split(answers, '\n')) {
    if (!line.starts_with(kMark)) continue;
    const std::string rest = line.substr(kMark.size()) + ' ';
    const std::string state = rest.substr(0, rest.find(' '));
    Sighting& sighting =
        sightings.emplace_back(Sighting{.detail = std::string(trim(rest.substr(state.size())))});
    if (state == "lost") {
      sighting = {Sighting::State::lost, 0, "its process is gone"};
    } else if (state != "running") {
      sighting.state = Sighting::State::exited;
      sighting.status = static_cast<int>(std::strtol(state.c_str(), nullptr, 10));
    }
  }
  return sightings;
}

}  // namespace

std::unique_ptr<Site> open_site(const Job& job) {
  if (job.site == SiteKind::tpu) return tpu_site(job);
  return job.site == SiteKind::slurm ? slurm_site(job) : ssh_site(job);
}

std::string remote_folder(const Attempt& attempt) { return ".stridewise/" + attempt.name; }

std::string unpack_text(const Attempt& attempt, const std::string& archive) {
  return fmt::format("cd && mkdir -p {0} && tar -xof {1} -C {0}", remote_folder(attempt), archive);
}

std::string control_text(const Attempt& attempt, const std::string& arguments) {
  return fmt::format("cd && cd {} && sh payload/control.sh {}", remote_folder(attempt), arguments);
}

std::string start_text(const Job& job, const Attempt& attempt, const Worker& worker) {
  return control_text(attempt, fmt::format("start {} {}", worker.part, worker_seconds(job)));
}

// One worker's loss or failure ends the shard, but a sweep exits with 1 for a mere point that failed.
Sighting read_poll(const ChildResult& answers, const Job& job, const Attempt& attempt) {
  const std::vector<Sighting> sightings = worker_sightings(answers.out);
  const auto ends_shard = [&](const Sighting& sighting) {
    return sighting.state == Sighting::State::lost || sighting.status > (job.own_sweep ? 1 : 0);
  };
  if (const auto fatal = std::ranges::find_if(sightings, ends_shard); fatal != sightings.end()) return *fatal;
  if (sightings.size() < workers_of(job, attempt.shard).size())
    return {Sighting::State::unreachable, 0, failure_text(answers)};
  const auto running = std::ranges::find(sightings, Sighting::State::running, &Sighting::state);
  return running != sightings.end() ? *running : std::ranges::max(sightings, {}, &Sighting::status);
}

void unpack_results(const fs::path& archive) {
  require_command("unpack a worker's results", {"tar", "-xof", archive, "-C", archive.parent_path()});
  fs::remove(archive);
}

}  // namespace stridewise::jobs
