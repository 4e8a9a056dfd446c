// Shards on TPU VMs: a queued resource for each attempt, through gcloud.
#include <algorithm>
#include <cmath>
#include <future>
#include <nlohmann/json.hpp>
#include <thread>
#include <utility>

#include "base/bucket.h"
#include "base/clock.h"
#include "base/json.h"
#include "base/shell.h"
#include "base/text.h"
#include "jobs/launchers/payload.h"
#include "jobs/launchers/site.h"

namespace stridewise::jobs {
namespace {

constexpr double kHour = 3600;
constexpr int kTries = 3;
constexpr int kNoLoginStatus = 255;  // of ssh
constexpr std::string_view kGone = "NOT_FOUND";

// The service has answered that it made nothing, or gcloud had no credentials to ask with. After any other
// failure it may have.
bool is_refusal(const ChildResult& result) {
  return std::ranges::any_of(
      std::array{"RESOURCE_EXHAUSTED", "PERMISSION_DENIED", "INVALID_ARGUMENT", "UNAUTHENTICATED",
                 "NOT_FOUND", "gcloud auth login", "Invalid choice"},
      [&](const char* code) { return mentions(result, code); });
}

struct Description {
  std::string state;  // kGone, or empty if gcloud did not say
  std::string why;
};

Description read_description(const ChildResult& result) {
  if (result.status != 0) return {mentions(result, kGone) ? std::string(kGone) : "", failure_text(result)};
  const Json document = try_parse_json(result.out, "gcloud's answer");
  const auto text_at = [&](const char* path) {
    const Json::json_pointer pointer(path);
    return document.contains(pointer) && document[pointer].is_string() ? document[pointer].get<std::string>()
                                                                       : "";
  };
  // A node's state is a word, and a queued resource's an object.
  const std::string state = text_at("/state") + text_at("/state/state");
  return {state, state.empty() ? "gcloud's answer has no state" : text_at("/state/failedData/error/message")};
}

class TpuSite : public Site {
 public:
  explicit TpuSite(const Job& job) : job_(job), tpu_(job.tpu) {}

  Words tools() const override { return {gcloud_program(), "tar"}; }

  std::vector<Words> planned_commands(const std::vector<Attempt>& attempts) const override {
    std::vector<Words> commands;
    for (const Attempt& attempt : attempts) {
      commands.insert(commands.end(), {create(attempt), describe("queued-resources", attempt.name)});
      const std::vector<Worker> workers = workers_of(job_, attempt.shard);
      for (const Worker& worker : workers)
        commands.insert(commands.end(), {send(attempt, worker.index), unpack(attempt, worker.index)});
      for (const Worker& worker : workers) commands.push_back(start_command(attempt, worker));
      for (int slice = 0; slice < std::ssize(nodes(attempt)); ++slice)
        commands.push_back(poll(attempt, slice));
      for (const Worker& worker : workers)
        commands.insert(commands.end(),
                        {control(attempt, worker.index, "pack"), receive(attempt, worker.index)});
      commands.push_back(remove(attempt));
    }
    return commands;
  }

  void start(Attempt& attempt, const Context& context) override {
    // A stop does not cut this short: the request could arrive after the one to delete it.
    const ChildResult created = run_command(create(attempt));
    if (created.status != 0) {
      attempt.held = !is_refusal(created);
      throw RunError("the request for a {} was refused: {}", tpu_.accelerator, failure_text(created));
    }
    attempt.accepted = true;
    attempt.place = attempt.name;
    context.record.save(attempt);
    wait_until_active(attempt, context.stop);
    const CommandOptions patiently{.seconds = job_.run_seconds + 600, .stop = &context.stop};
    on_each_worker(attempt, [&](const Worker& worker) {
      reach(attempt, "copy the job", send(attempt, worker.index), patiently);
      reach(attempt, "unpack the job", unpack(attempt, worker.index), patiently);
    });
    attempt.launched = true;
    context.record.save(attempt);
    on_each_worker(attempt, [&](const Worker& worker) {
      reach(attempt, "start", start_command(attempt, worker),
            {.stop = &context.stop, .input = context.secrets.exports()});
    });
  }

  Sighting look(const Attempt& attempt, const Stop& stop) override {
    ChildResult answers;
    for (int slice = 0; slice < std::ssize(nodes(attempt)); ++slice) {
      const ChildResult answer = ask(attempt, slice, stop);
      answers = {answer.status, answer.signal, answers.out + answer.out, answers.err + answer.err};
    }
    Sighting sighting = read_poll(answers, job_, attempt);
    if (sighting.state != Sighting::State::unreachable || stop.requested()) return sighting;
    const std::string loss = loss_of(attempt);
    return loss.empty() ? sighting : Sighting{Sighting::State::lost, 0, loss};
  }

  std::string live_log(const Attempt& attempt, int worker) override {
    return require_command("read the log", control(attempt, worker, "log")).out;
  }

  void fetch(const Attempt& attempt, double seconds) override {
    if (const std::string loss = loss_of(attempt, seconds); !loss.empty()) throw ShardLost("{}", loss);
    on_each_worker(attempt, [&](const Worker& worker) {
      const fs::path folder = worker_folder(job_, attempt, worker.index);
      fs::create_directories(folder);
      require_command("pack the results", control(attempt, worker.index, "pack"), {.seconds = seconds});
      require_command("fetch the results", receive(attempt, worker.index), {.seconds = seconds});
      unpack_results(folder / "results.tar");
    });
  }

  // A resource cannot be deleted while it is on its way between two states.
  void release(const Attempt& attempt) override {
    const double started = now_seconds();
    for (int failures = 0;;) {
      const ChildResult deleted = run_command(remove(attempt), {.seconds = kHour});
      if (deleted.status == 0) return;
      const std::string state =
          read_description(run_command(describe("queued-resources", attempt.name))).state;
      if (state == kGone) return;
      const double waited = now_seconds() - started;
      const bool in_transit = is_among(state, {"CREATING", "PROVISIONING", "SUSPENDING", "DELETING"});
      if (in_transit ? waited > kHour : ++failures == kTries)
        throw RunError("cannot delete the queued resource {}: {}", attempt.name, failure_text(deleted));
      std::this_thread::sleep_for(std::chrono::duration<double>(poll_pause(job_, 10 + waited)));
    }
  }

 private:
  Words gcloud(const Words& words) const {
    return Words{gcloud_program(), "compute", "tpus"} + words +
           Words{"--project=" + tpu_.project, "--zone=" + tpu_.zone, "--quiet"};
  }

  Words create(const Attempt& attempt) const {
    const Words node_names = tpu_.slices == 1 ? Words{"--node-id=" + attempt.name}
                                              : Words{fmt::format("--node-count={}", tpu_.slices),
                                                      "--node-prefix=" + attempt.name};
    // `ttl` is the label by which xlml's janitor removes what was forgotten.
    Words words =
        Words{"queued-resources", "create", attempt.name} + node_names +
        Words{"--accelerator-type=" + tpu_.accelerator,
              "--runtime-version=" + tpu_.runtime_version,
              "--network=" + tpu_.network,
              "--subnetwork=" + tpu_.subnetwork,
              fmt::format("--valid-until-duration={:.0f}s", std::ceil(job_.wait_seconds)),
              fmt::format("--labels=ttl={:.0f}", std::ceil(job_.wait_seconds + job_.run_seconds + kHour))};
    if (tpu_.reserved) words.emplace_back("--reserved");
    if (tpu_.spot) words.emplace_back("--spot");
    if (tpu_.internal_ips) words.emplace_back("--internal-ips");
    return gcloud(words);
  }

  Words describe(const std::string& kind, const std::string& name) const {
    return gcloud({kind, "describe", name, "--format=json"});
  }

  Words remove(const Attempt& attempt) const {
    return gcloud({"queued-resources", "delete", attempt.name, "--force"});
  }

  Words log_in(const Words& words, const std::string& worker) const {
    return gcloud(Words{"tpu-vm"} + words + Words{"--worker=" + worker} +
                  (tpu_.internal_ips ? Words{"--internal-ip"} : Words{}));
  }

  // To one worker at a time: for several, gcloud insists on an ssh agent that holds its key.
  Words send(const Attempt& attempt, int worker) const {
    return log_in({"scp", payload_archive(job_),
                   fmt::format("{}:{}.tar", nodes(attempt)[worker / tpu_.hosts], attempt.name)},
                  std::to_string(worker % tpu_.hosts));
  }

  Words unpack(const Attempt& attempt, int worker) const {
    return on_worker(attempt, worker, unpack_text(attempt, attempt.name + ".tar"));
  }

  // With fewer points than hosts, the last hosts have nothing to say.
  Words poll(const Attempt& attempt, int slice) const {
    const int busy = static_cast<int>(workers_of(job_, attempt.shard).size()) - slice * tpu_.hosts;
    const std::string workers = busy >= tpu_.hosts ? "all" : busy == 1 ? "0" : fmt::format("0-{}", busy - 1);
    return log_in({"ssh", nodes(attempt)[slice], "--command=" + control_text(attempt, "poll")}, workers);
  }

  Words on_worker(const Attempt& attempt, int worker, const std::string& text) const {
    return log_in({"ssh", nodes(attempt)[worker / tpu_.hosts], "--command=" + text},
                  std::to_string(worker % tpu_.hosts));
  }

  Words start_command(const Attempt& attempt, const Worker& worker) const {
    return on_worker(attempt, worker.index, start_text(job_, attempt, worker));
  }

  Words control(const Attempt& attempt, int worker, const std::string& verb) const {
    return on_worker(attempt, worker, control_text(attempt, verb));
  }

  Words receive(const Attempt& attempt, int worker) const {
    return log_in(
        {"scp", fmt::format("{}:{}/results.tar", nodes(attempt)[worker / tpu_.hosts], remote_folder(attempt)),
         worker_folder(job_, attempt, worker) / "results.tar"},
        std::to_string(worker % tpu_.hosts));
  }

  // The slices that have work.
  Words nodes(const Attempt& attempt) const {
    if (tpu_.slices == 1) return {attempt.name};
    Words names;
    for (int slice = 0; slice <= workers_of(job_, attempt.shard).back().index / tpu_.hosts; ++slice)
      names.push_back(fmt::format("{}-{}", attempt.name, slice));
    return names;
  }

  void on_each_worker(const Attempt& attempt, const std::function<void(const Worker&)>& work) const {
    constexpr size_t kAtOnce = 16;
    const std::vector<Worker> workers = workers_of(job_, attempt.shard);
    for (size_t first = 0; first < workers.size(); first += kAtOnce) {
      std::vector<std::future<void>> running;
      for (size_t index = first; index < std::min(first + kAtOnce, workers.size()); ++index)
        running.push_back(std::async(std::launch::async, work, workers[index]));
      for (std::future<void>& one : running) one.get();
    }
  }

  // A new request may be unknown for a moment, and gcloud may fail now and then.
  void wait_until_active(const Attempt& attempt, const Stop& stop) const {
    constexpr int kMostFailedDescribes = 10;
    const double started = now_seconds();
    std::string shown;
    for (int unanswered = 0; !stop.requested(); stop.pause(poll_pause(job_, now_seconds() - started))) {
      const auto [state, why] =
          read_description(run_command(describe("queued-resources", attempt.name), {.stop = &stop}));
      if (state == "ACTIVE") return;
      if (is_among(state, {"SUSPENDING", "SUSPENDED"}))
        throw ShardLost("the slice was taken away ({})", state);
      unanswered = state.empty() || state == kGone ? unanswered + 1 : 0;
      if (unanswered == kMostFailedDescribes) throw RunError("cannot follow the request: {}", why);
      if (unanswered == 0 &&
          !is_among(state, {"CREATING", "ACCEPTED", "WAITING_FOR_RESOURCES", "PROVISIONING"}))
        throw RunError("the request became {}{}{}", state, why.empty() ? "" : ": ", why);
      if (unanswered == 0 && std::exchange(shown, state) != state) say(attempt.name, state);
      if (now_seconds() - started > job_.wait_seconds) {
        throw RunError(
            "no {} was granted in {:g} min (it is {}); raise create_time_out_in_min or try another zone",
            tpu_.accelerator, job_.wait_seconds / 60, shown);
      }
    }
    throw RunError("it was stopped");
  }

  // A poll that succeeds always prints. Where logins do not run their command, a new slice would be no
  // better.
  ChildResult ask(const Attempt& attempt, int slice, const Stop& stop) const {
    for (int tries = 0; tries < kTries; ++tries) {
      ChildResult answer = run_command(poll(attempt, slice), {.seconds = 300, .stop = &stop});
      if (answer.status != 0 || !answer.out.empty()) return answer;
      stop.pause(poll_pause(job_, 0));
    }
    throw RunError(
        "logins on the VM succeed but print nothing; check that `gcloud compute tpus tpu-vm ssh` runs its "
        "--command");
  }

  // Why the slice is gone; empty if it is there, or nobody knows.
  std::string loss_of(const Attempt& attempt, double seconds = 60) const {
    for (const std::string& node : nodes(attempt)) {
      const std::string state =
          read_description(run_command(describe("tpu-vm", node), {.seconds = seconds})).state;
      if (state == kGone) return "the VM is gone, as after a preemption";
      if (is_among(state, {"PREEMPTED", "TERMINATED", "STOPPING", "STOPPED", "DELETING"}))
        return "the VM is " + state;
    }
    return "";
  }

  // A fresh VM may refuse a login at first, and so may gcloud while another thread makes its key.
  void reach(const Attempt& attempt, std::string_view action, const Words& command,
             const CommandOptions& options) const {
    for (int tries = 1;; ++tries) {
      const ChildResult result = run_command(command, options);
      if (result.status == 0) return;
      if (options.stop->requested()) throw RunError("it was stopped");
      if (const std::string loss = loss_of(attempt); !loss.empty()) throw ShardLost("{}", loss);
      if (tries == kTries) throw RunError("cannot {} on the VM: {}", action, failure_text(result));
      options.stop->pause(result.status == kNoLoginStatus ? job_.poll_seconds
                                                          : poll_pause(job_, 15.0 * tries));
    }
  }

  const Job& job_;
  const TpuRequest& tpu_;
};

}  // namespace

std::unique_ptr<Site> tpu_site(const Job& job) { return std::make_unique<TpuSite>(job); }

}  // namespace stridewise::jobs
