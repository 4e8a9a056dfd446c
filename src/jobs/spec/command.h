// Running ssh, gcloud and the like from several threads, within a time limit, and stopping on request.
#pragma once

#include <string>
#include <string_view>

#include "base/process.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// From now on SIGINT, SIGTERM and SIGHUP only make every `Stop` requested, so that jobs can clean up.
void catch_stop_signals();

class Stop {
 public:
  /// The stop is also requested once this file exists.
  explicit Stop(fs::path request = {}) : request_(std::move(request)) {}

  /// One that only a later signal requests.
  static Stop from_now();

  bool requested() const;
  /// Sleeps, but no longer than until a request.
  void pause(double seconds) const;

 private:
  fs::path request_;
  int signals_before_ = 0;
};

/// A pause between polls that grows with the time waited, so that short waits end promptly.
double poll_pause(const Job& job, double waited_seconds);

struct CommandOptions {
  double seconds = 600;
  const Stop* stop = nullptr;  ///< ends the command early
  std::string input;           ///< standard input; it passes through no file on a disk
  fs::path input_file;
  fs::path output_file;  ///< in place of `ChildResult::out`
  EnvironmentChanges environment;
};

/// The child has a session of its own, so Ctrl-C does not reach it, and it dies with this process. One that
/// cannot be started, is stopped or runs out of time gets a status above 0 and says so in `err`.
ChildResult run_command(const Words& words, const CommandOptions& options = {});

/// The same, but throws RunError unless it succeeds. `action` follows "cannot".
ChildResult require_command(std::string_view action, const Words& words, const CommandOptions& options = {});

/// Whether either stream holds the text, however its lines were wrapped.
bool mentions(const ChildResult& result, std::string_view text);

/// A line of progress on standard error. It never throws, since clean-up must go on without a terminal.
void say(std::string_view subject, std::string_view text);

Words operator+(Words first, const Words& more);

}  // namespace stridewise::jobs
