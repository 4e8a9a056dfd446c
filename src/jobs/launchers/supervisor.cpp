#include "jobs/launchers/supervisor.h"

#include <ctime>
#include <thread>
#include <utility>

#include "base/clock.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/launchers/worker_rows.h"

namespace stridewise::jobs {
namespace {

using State = Sighting::State;

constexpr int kMostUnanswered = 8;
constexpr int kTimeoutStatus = 124;  // of timeout(1)
constexpr int kFirstSignalStatus = 128;

// The last line that reads as an error, or else the last.
std::string cause_in_log(const fs::path& log) {
  std::string last;
  std::string error;
  for (const std::string& line : split(fs::exists(log) ? read_bytes(log, SIZE_MAX) : "", '\n')) {
    if (line.starts_with("error: ")) error = line.substr(line.find(' ') + 1);
    if (!line.empty()) last = line;
  }
  return (error.empty() ? last : error).substr(0, 500);
}

class Supervisor {
 public:
  Supervisor(Site& site, const Context& context, Attempt attempt)
      : site_(site), context_(context), job_(context.record.job()), attempt_(std::move(attempt)) {}

  void run() {
    while (true) {
      guarded([&] {
        site_.start(attempt_, context_);
        context_.record.save(attempt_);
        tell("started as " + attempt_.place);
        follow();
      });
      clean_up();
      // A slice that could not be deleted still costs, so no second one is rented.
      const bool still_rented = attempt_.held && job_.site == SiteKind::tpu;
      if (attempt_.outcome != Outcome::lost || attempt_.number > job_.retries || still_rented ||
          context_.stop.requested()) {
        return;
      }
      attempt_ = new_attempt(job_, attempt_.shard, attempt_.number + 1);
      context_.record.save(attempt_);
      tell("running it again");
    }
  }

  void take_up() {
    if (attempt_.outcome == Outcome::open && attempt_.launched) guarded([&] { follow(); });
    if (attempt_.outcome == Outcome::open)
      end(Outcome::cancelled, "its launcher ended before it had started");
    clean_up();
  }

 private:
  void tell(const std::string& text) const {
    say(fmt::format("{} shard {}", job_.name, attempt_.shard), context_.secrets.hide(text));
  }

  void end(Outcome outcome, const std::string& reason = "") {
    attempt_.outcome = outcome;
    attempt_.reason = context_.secrets.hide(reason);
    tell(fmt::format("{}{}{}", outcome_text(outcome), reason.empty() ? "" : ": ", reason));
  }

  template <typename Work>
  void guarded(Work work) {
    const auto fail = [&](Outcome outcome, const std::exception& error) {
      context_.stop.requested() ? end(Outcome::cancelled) : end(outcome, error.what());
    };
    try {
      work();
    } catch (const ShardLost& error) {
      fail(Outcome::lost, error);
    } catch (const InputError& error) {
      fail(Outcome::bad_config, error);
    } catch (const std::exception& error) {
      fail(Outcome::failed, error);
    }
  }

  // Nothing may come between an attempt's end and its removal, not even a full disk.
  void clean_up() {
    const auto despite_failure = [&](auto work) {
      try {
        work();
      } catch (const std::exception& error) {
        tell(error.what());
      }
    };
    despite_failure([&] { context_.record.save(attempt_); });
    despite_failure([&] {
      if (attempt_.held) site_.release(attempt_);
      attempt_.held = false;
      context_.record.save(attempt_);
    });
  }

  // Returns `running` if a stop is requested first.
  Sighting watch() {
    const double started = now_seconds();
    std::string shown;
    for (int unanswered = 0; !context_.stop.requested();) {
      Sighting seen = site_.look(attempt_, context_.stop);
      if (seen.state == State::exited || seen.state == State::lost || seen.state == State::timed_out)
        return seen;
      unanswered = seen.state == State::unreachable ? unanswered + 1 : 0;
      if (unanswered == kMostUnanswered) return {State::lost, 0, seen.detail};
      if (seen.state == State::running && attempt_.started_at == 0) {
        attempt_.started_at = std::time(nullptr);
        context_.record.save(attempt_);
      }
      const double waited = now_seconds() - started;
      if (attempt_.started_at != 0 &&
          std::difftime(std::time(nullptr), attempt_.started_at) > job_.run_seconds)
        return {State::timed_out};
      if (attempt_.started_at == 0 && job_.wait_seconds > 0 && waited > job_.wait_seconds)
        throw RunError("it did not start within create_time_out_in_min: {}", seen.detail);
      if (!seen.detail.empty() && std::exchange(shown, seen.detail) != seen.detail) tell(seen.detail);
      context_.stop.pause(poll_pause(job_, waited + 5 * unanswered));
    }
    return {};
  }

  // Returns why it failed. After a stop, removing the machine matters more than its partial results.
  std::string fetch(bool has_exited) {
    constexpr double kHurriedSeconds = 15;
    for (int tries_left = has_exited ? 2 : 0;; --tries_left) {
      try {
        const bool hurried = context_.stop.requested();
        site_.fetch(attempt_, hurried ? kHurriedSeconds : has_exited ? 3600 : 300);
        break;
      } catch (const RunError& error) {
        if (tries_left == 0 || context_.stop.requested()) return error.what();
        context_.stop.pause(job_.poll_seconds);
      }
    }
    for (const Worker& worker : workers_of(job_, attempt_.shard))
      remove_secrets(job_, attempt_, worker, context_.secrets);
    return "";
  }

  void follow() {
    const Sighting seen = watch();
    const std::string unfetched = fetch(seen.state == State::exited);
    const bool succeeded = seen.state == State::exited && seen.status == 0;
    if ((job_.own_sweep || succeeded) && has_all_rows(job_, attempt_)) return end(Outcome::done);
    if (seen.state == State::running) return end(Outcome::cancelled);
    if (seen.state == State::timed_out || seen.status == kTimeoutStatus) {
      return end(Outcome::timed_out, fmt::format("it ran for time_out_in_min={:g}; raise that or the shards",
                                                 job_.run_seconds / 60));
    }
    if (seen.state == State::lost) return end(Outcome::lost, seen.detail);
    if (succeeded && !unfetched.empty()) return end(Outcome::lost, unfetched);
    judge_exit(seen);
  }

  // Other programs report a bad config with any status, so only a signal makes theirs worth another try.
  void judge_exit(const Sighting& seen) {
    const fs::path folder = worker_folder(job_, attempt_, 0);
    const std::string stage(
        trim(fs::exists(folder / "out/stage") ? read_bytes(folder / "out/stage") : "the job"));
    if (seen.status == 0) {
      return end(Outcome::failed, job_.own_sweep ? stage + " ended without all the rows"
                                                 : "run_model_cmds left no rows; write metric_report.jsonl "
                                                   "in the folder where they end");
    }
    const std::string cause = cause_in_log(folder / "log");
    const std::string reason =
        fmt::format("{} ended with status {}: {}", stage, seen.status, cause.empty() ? seen.detail : cause);
    const bool is_set_up = stage == "set_up_cmds" || stage.starts_with("the installation");
    if (seen.status == 2 && !is_set_up) return end(Outcome::bad_config, reason);
    const bool is_lost = seen.status > kFirstSignalStatus || (stage == "the sweep" && seen.status == 1);
    end(is_lost ? Outcome::lost : Outcome::failed, reason);
  }

  Site& site_;
  const Context& context_;
  const Job& job_;
  Attempt attempt_;
};

void supervise_each(Site& site, const Context& context, void (Supervisor::*work)()) {
  std::vector<std::jthread> threads;
  for (const Attempt& attempt : context.record.state().attempts) {
    if (attempt.outcome != Outcome::open && !attempt.held) continue;
    threads.emplace_back([&, attempt] {
      try {
        (Supervisor(site, context, attempt).*work)();
      } catch (const std::exception& error) {
        say(context.record.job().name, error.what());
      }
    });
  }
}

}  // namespace

void run_shards(Site& site, const Context& context) {
  if (context.stop.requested()) return;
  context.record.change([](JobState& state) {
    for (int shard = 0; shard < state.job.shards; ++shard)
      state.attempts.push_back(new_attempt(state.job, shard, 1));
  });
  supervise_each(site, context, &Supervisor::run);
}

void take_up_shards(Site& site, const Context& context) {
  supervise_each(site, context, &Supervisor::take_up);
}

}  // namespace stridewise::jobs
