#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "cli/arguments.h"
#include "cli/command_table.h"
#include "cli/commands.h"
#include "cli/options.h"
#include "jobs/delivery/conclusion.h"
#include "jobs/dry_run.h"
#include "jobs/launcher.h"
#include "jobs/launchers/bundle.h"
#include "jobs/overview.h"
#include "jobs/spec/job_file.h"

namespace stridewise {
namespace {

// With `judged`, a job's own failure is the command's too.
void print_endings(const std::vector<jobs::JobEnding>& endings, bool judged, Output& output) {
  Json documents = Json::array();
  std::vector<std::string> faults;
  int status = 0;
  for (const auto& [state, loose_ends] : endings) {
    const fs::path summary = jobs::summary_file(state.job);
    if (judged && fs::exists(summary)) output.write(read_bytes(summary));
    output.write(jobs::status_text(state, /*with_shards=*/true));
    documents.push_back(jobs::status_json(state));
    if (judged && state.exit_status != 0) {
      faults.push_back(fmt::format("{}: {}", state.job.name, state.reason));
      status = std::max(status, state.exit_status);
    }
    faults.insert(faults.end(), loose_ends.begin(), loose_ends.end());
  }
  output.set_document({{"jobs", documents}});
  if (status == 2) throw InputError("{}", join(faults, "; "));
  if (!faults.empty()) throw RunError("{}", join(faults, "; "));
}

void job_run(std::vector<std::string> words, Output& output) {
  bool dry = false;
  take_options(words, {{"--dry-run", &dry}});
  refuse_options(words, "job run takes --dry-run and --json");
  const Arguments arguments(std::move(words), /*most_files=*/1);
  if (arguments.words.empty()) throw InputError("give a job file: stridewise job run JOB.yml");
  if (arguments.words.size() > 1)
    throw InputError("job run takes one job file, then key=value; quote a value that has spaces");
  const std::vector<jobs::PlannedJob> planned =
      jobs::plan_jobs(expand_home(arguments.words.front()), arguments.keys);
  for (const auto& [job, recipe] : planned) {
    for (const auto& [key, value] : job.own_sweep ? recipe.arguments : Overrides())
      name_unused_key(find_command("sweep"), key);
  }
  if (!dry) return print_endings(jobs::run_jobs(planned), /*judged=*/true, output);
  Json documents = Json::array();
  for (const jobs::PlannedJob& job : planned) {
    output.write(jobs::dry_run_text(job));
    documents.push_back(jobs::dry_run_json(job));
  }
  output.set_document({{"jobs", documents}});
}

void job_status(const std::string& word, Output& output) {
  const auto states = word.empty() ? jobs::read_records() : jobs::latest_launch(jobs::find_jobs(word));
  Json documents = Json::array();
  for (const jobs::JobState& state : states) {
    output.write(jobs::status_text(state, /*with_shards=*/!word.empty()));
    documents.push_back(jobs::status_json(state));
  }
  if (states.empty()) output.write("No job is recorded.\n");
  output.set_document({{"jobs", documents}});
}

void job_logs(const std::string& word, Output& output) {
  Json documents = Json::array();
  for (const jobs::JobState& state : jobs::latest_launch(jobs::find_jobs(word))) {
    Json logs = Json::object();
    for (const auto& [name, text] : jobs::read_logs(state)) {
      output.print("==> {} {} <==\n{}\n", state.job.id, name, text);
      logs[name] = text;
    }
    documents.push_back({{"id", state.job.id}, {"logs", logs}});
  }
  output.set_document({{"jobs", documents}});
}

void job_collect(const std::string& word, Output& output) {
  std::vector<jobs::JobEnding> endings;
  for (const jobs::JobState& state : jobs::latest_launch(jobs::find_jobs(word)))
    endings.push_back(jobs::collect_job(state.job));
  print_endings(endings, /*judged=*/true, output);
}

// Without a name, only what no launcher looks after. All are asked first, so that they end together.
void job_cancel(const std::string& word, Output& output) {
  std::vector<jobs::JobState> states = word.empty() ? jobs::read_records() : jobs::find_jobs(word);
  std::erase_if(states, std::not_fn(jobs::is_unfinished));
  const auto running = [&](const jobs::JobState& state) {
    return word.empty() && jobs::is_attended(state.job);
  };
  if (!states.empty() && std::ranges::all_of(states, running))
    throw InputError("name the running job to cancel, such as {}", states.back().job.id);
  std::erase_if(states, running);
  for (const jobs::JobState& state : states) write_file(jobs::cancel_request(state.job), "");
  std::vector<jobs::JobEnding> endings;
  endings.reserve(states.size());
  for (const jobs::JobState& state : states) endings.push_back(jobs::cancel_job(state.job));
  if (states.empty()) output.write("Nothing is running or left over.\n");
  print_endings(endings, /*judged=*/false, output);
}

void job_package(const std::string& file, Output& output) {
  if (file.empty()) throw InputError("give the file to write: stridewise job package stridewise.tar.gz");
  jobs::write_package(expand_home(file));
  output.print("Wrote {}. Unpack it anywhere and run bin/stridewise, or name it as build.package\n", file);
  output.set_document({{"package", file}});
}

}  // namespace

std::string job_usage() {
  return R"(Usage: stridewise job run JOB.yml [key=value ...] [--dry-run]
       stridewise job status|logs|collect|cancel [JOB]
       stridewise job package FILE.tar.gz

  run      Run the file's jobs to their end, and deliver the results. --dry-run prints the commands instead
  status   List the jobs, or show the shards of one
  logs     Print the workers' logs, also while they run
  collect  Repeat a failed delivery, or take up a job whose launcher was killed
  cancel   End a job and remove what it created. Without JOB: all whose launcher is gone
  package  Write this build as an archive that starts on other Linux systems

JOB is an id, a test_name or a job file; for logs and collect, the latest by default.

A job file says where to run, and what (docs/jobs.md has every key):
  tpu_version: 5e        # with tpu_cores, tpu_zone and project_name. Or:
                         #   slurm: {partition: gpu, nodes: 2, gpus: 8}
                         #   hosts: [alpha, beta]
  model_configs:
    model_name: llama2-7b
    sweep.ar_cache_axis_order: all
)";
}

void run_job(std::vector<std::string> words, Output& output) {
  static const std::map<std::string, void (*)(const std::string&, Output&)> verbs = {
      {"status", job_status},
      {"logs", job_logs},
      {"collect", job_collect},
      {"cancel", job_cancel},
      {"package", job_package}};
  const std::string verb = words.empty() ? "" : words.front();
  if (verb == "run") return job_run({words.begin() + 1, words.end()}, output);
  if (!verbs.contains(verb))
    throw InputError(
        "job needs one of run, status, logs, collect, cancel and package first; --help says more");
  if (words.size() > 2 || !unknown_option(words).empty())
    throw InputError("job {} takes one name at most, and no option but --json", verb);
  verbs.at(verb)(words.size() == 2 ? words.back() : "", output);
}

}  // namespace stridewise
