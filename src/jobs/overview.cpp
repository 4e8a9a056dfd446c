#include "jobs/overview.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/delivery/conclusion.h"
#include "jobs/delivery/delivery.h"
#include "jobs/launchers/site.h"

namespace stridewise::jobs {
namespace {

bool is_called(const Job& job, const std::string& word) {
  std::error_code absent;
  return word == job.id || word == job.name || word == job.test_name ||
         fs::equivalent(word, job.file, absent) || fs::absolute(word).lexically_normal() == job.file ||
         fs::equivalent(word, job.folder, absent);
}

std::string_view job_word(const JobState& state) {
  if (state.ended_at.empty()) return is_attended(state.job) ? "running" : "abandoned";
  if (state.exit_status == 0) return "succeeded";
  const bool cancelled = std::ranges::count(state.attempts, Outcome::cancelled, &Attempt::outcome) > 0;
  return cancelled || state.attempts.empty() ? "cancelled" : "failed";
}

std::string_view attempt_word(const Attempt& attempt) {
  const bool waits = attempt.outcome == Outcome::open && attempt.started_at == 0;
  return waits ? "waiting" : outcome_text(attempt.outcome);
}

std::string remedy_of(const JobState& state) {
  if (is_attended(state.job)) return "";
  if (state.ended_at.empty())
    return "its launcher is gone: `job collect` waits for it, and `job cancel` ends it";
  if (state.holds_anything()) return "it may still hold machines: run `job cancel`";
  return is_delivered(state) ? "" : "not all is delivered: run `job collect`";
}

}  // namespace

std::vector<JobState> find_jobs(const std::string& word) {
  std::vector<JobState> all = read_records();
  if (all.empty())
    throw InputError("no job is recorded in {}; `job run JOB.yml` starts one", records_folder().string());
  if (word.empty()) return all;
  std::vector<JobState> found;
  std::ranges::copy_if(all, std::back_inserter(found),
                       [&](const JobState& state) { return is_called(state.job, word); });
  if (!found.empty()) return found;
  std::ranges::copy_if(all, std::back_inserter(found),
                       [&](const JobState& state) { return state.job.id.starts_with(word); });
  if (found.size() == 1) return found;
  if (found.size() > 1) throw InputError("{} starts {} jobs' ids; give more of one", word, found.size());
  Words names;
  for (const JobState& state : all) names.insert(names.end(), {state.job.id, state.job.test_name});
  throw InputError("no job is called {}; did you mean {}? `job status` lists them", word,
                   nearest(word, names));
}

std::vector<JobState> latest_launch(std::vector<JobState> states) {
  const std::string launch = states.back().job.launch;
  std::erase_if(states, [&](const JobState& state) { return state.job.launch != launch; });
  return states;
}

bool is_unfinished(const JobState& state) { return state.ended_at.empty() || state.holds_anything(); }

std::string status_text(const JobState& state, bool with_shards) {
  const auto done = std::ranges::count(state.attempts, Outcome::done, &Attempt::outcome);
  std::string text =
      fmt::format("{}  {}, {} of {} shards done\n", state.job.id, job_word(state), done, state.job.shards);
  if (const std::string remedy = remedy_of(state); !remedy.empty()) text += fmt::format("  {}\n", remedy);
  if (!with_shards) return text;
  if (!state.reason.empty()) text += fmt::format("  {}\n", state.reason);
  for (const Attempt& attempt : state.attempts) {
    text +=
        fmt::format("  shard {}, try {}: {}  {}{}{}\n", attempt.shard, attempt.number, attempt_word(attempt),
                    attempt.place, attempt.reason.empty() ? "" : "  ", attempt.reason);
  }
  return fmt::format("{}  files: {}\n", text, state.job.folder);
}

Json status_json(const JobState& state) {
  const Job& job = state.job;
  Json attempts = Json::array();
  for (const Attempt& attempt : state.attempts) {
    attempts.push_back({{"shard", attempt.shard},
                        {"try", attempt.number},
                        {"state", attempt_word(attempt)},
                        {"name", attempt.name},
                        {"place", attempt.place},
                        {"held", attempt.held},
                        {"reason", attempt.reason}});
  }
  const bool ended = !state.ended_at.empty();
  return {{"id", job.id},
          {"name", job.name},
          {"uuid", job.uuid},
          {"state", job_word(state)},
          {"job_status", ended ? Json(state.status) : Json()},
          {"reason", state.reason},
          {"folder", job.folder},
          {"report", ended ? Json(report_file(job).string()) : Json()},
          {"gcs_output", job.gcs_output},
          {"delivered", ended && is_delivered(state)},
          {"attempts", std::move(attempts)}};
}

std::vector<WorkerLog> read_logs(const JobState& state) {
  const std::unique_ptr<Site> site = open_site(state.job);
  const Secrets secrets;
  std::vector<WorkerLog> logs;
  for (const Attempt& attempt : state.attempts) {
    for (const Worker& worker : workers_of(state.job, attempt.shard)) {
      const fs::path folder = worker_folder(state.job, attempt, worker.index);
      std::string text = fmt::format("no log: {} {}\n", attempt_word(attempt), attempt.reason);
      try {
        if (fs::exists(folder / "log")) {
          text = read_bytes(folder / "log", SIZE_MAX);
        } else if (attempt.held && attempt.launched) {
          text = site->live_log(attempt, worker.index);
        }
      } catch (const Error& error) {
        text = fmt::format("no log: {}\n", error.what());
      }
      logs.push_back({folder.filename(), secrets.hide(text)});
    }
  }
  return logs;
}

}  // namespace stridewise::jobs
