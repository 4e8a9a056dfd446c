#include "jobs/spec/job.h"

#include <fmt/core.h>

#include <cctype>

#include "base/text.h"
#include "lab/rows/ids.h"

namespace stridewise::jobs {

std::vector<Worker> workers_of(const Job& job, int shard) {
  const int hosts = job.tpu.slices * job.tpu.hosts;
  std::vector<Worker> workers;
  for (int index = 0; index < hosts; ++index) {
    const int part = job.own_sweep ? shard * hosts + index : shard;
    if (part < job.parts) workers.push_back({index, part});
  }
  return workers;
}

Attempt new_attempt(const Job& job, int shard, int number) {
  return {
      .shard = shard, .number = number, .name = fmt::format("{}-{}", plain_name(job.name), random_uuid())};
}

fs::path worker_folder(const Job& job, const Attempt& attempt, int worker) {
  return fs::path(job.folder) / "workers" /
         fmt::format("shard{}-try{}{}", attempt.shard, attempt.number,
                     worker == 0 ? "" : fmt::format("-host{}", worker));
}

std::string plain_name(std::string_view text) {
  constexpr size_t kLongest = 60;
  std::string name;
  for (const char character : to_lower(text)) {
    const bool plain = std::isalnum(static_cast<unsigned char>(character)) != 0;
    if (plain || (!name.empty() && name.back() != '-')) name += plain ? character : '-';
  }
  if (name.empty() || std::isdigit(name.front()) != 0) name.insert(0, "job-");
  name.resize(std::min(name.size(), kLongest));
  if (name.back() == '-') name.pop_back();
  return name;
}

std::string_view outcome_text(Outcome outcome) {
  switch (outcome) {
    case Outcome::open: return "running";
    case Outcome::done: return "done";
    case Outcome::failed: return "failed";
    case Outcome::bad_config: return "refused";
    case Outcome::lost: return "lost";
    case Outcome::timed_out: return "timed out";
    case Outcome::cancelled: return "cancelled";
  }
  return "";
}

}  // namespace stridewise::jobs
