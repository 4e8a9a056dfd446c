#include "jobs/spec/command.h"

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <thread>

#include "base/clock.h"
#include "base/error.h"
#include "base/files.h"
#include "base/shell.h"
#include "base/text.h"

namespace stridewise::jobs {
namespace {

std::atomic<int> stop_signals = 0;

void sleep_seconds(double seconds) { std::this_thread::sleep_for(std::chrono::duration<double>(seconds)); }

// A child's stream: a file, or else memory. Unlike a pipe, neither is kept open by a daemon that it leaves.
Descriptor open_stream(const fs::path& file, int flags) {
  if (file.empty()) return file_in_memory();
  Descriptor stream(open(file.c_str(), flags | O_CLOEXEC, S_IRUSR | S_IWUSR));
  if (stream.get() < 0) throw RunError("cannot open {}: {}", file.string(), std::strerror(errno));
  return stream;
}

// Other threads may hold locks at the fork, so everything is allocated before it.
pid_t spawn(const fs::path& program, const Words& words, const Words& environment,
            std::array<int, 3> streams) {
  const std::vector<char*> arguments = c_strings(words);
  const std::vector<char*> variables = c_strings(environment);
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start {}: {}", words.front(), std::strerror(errno));
  if (child > 0) return child;
  setsid();
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  for (int target = 0; target < 3; ++target) dup2(streams[target], target);
  if (getppid() == parent) execve(program.c_str(), arguments.data(), variables.data());
  _exit(127);
}

// Returns why the child was killed; empty if it ended by itself.
std::string await(pid_t child, const CommandOptions& options, int& ending) {
  const double started = now_seconds();
  while (waitpid(child, &ending, WNOHANG) == 0) {
    const double waited = now_seconds() - started;
    const bool stopped = options.stop != nullptr && options.stop->requested();
    if (stopped || waited > options.seconds) {
      kill(-child, SIGKILL);
      kill(child, SIGKILL);  // it may not have its group yet
      waitpid(child, &ending, 0);
      return stopped ? "it was stopped" : fmt::format("no answer in {:.0f} s", options.seconds);
    }
    sleep_seconds(std::clamp(waited / 10, 0.002, 0.1));
  }
  return "";
}

}  // namespace

void catch_stop_signals() {
  struct sigaction action {};
  action.sa_flags = SA_RESTART;
  action.sa_handler = [](int) { ++stop_signals; };
  sigaction(SIGINT, &action, nullptr);
  sigaction(SIGTERM, &action, nullptr);
  struct sigaction before {};
  sigaction(SIGHUP, nullptr, &before);
  if (before.sa_handler != SIG_IGN) sigaction(SIGHUP, &action, nullptr);  // as under nohup
  action.sa_handler = [](int) {};
  sigaction(SIGPIPE, &action, nullptr);
}

Stop Stop::from_now() {
  Stop stop;
  stop.signals_before_ = stop_signals;
  return stop;
}

bool Stop::requested() const { return stop_signals > signals_before_ || is_present(request_); }

void Stop::pause(double seconds) const {
  const double until = now_seconds() + seconds;
  while (now_seconds() < until && !requested()) sleep_seconds(std::min(until - now_seconds(), 0.2));
}

double poll_pause(const Job& job, double waited_seconds) {
  return std::min(std::max(waited_seconds / 5, 0.5), job.poll_seconds);
}

ChildResult run_command(const Words& words, const CommandOptions& options) {
  const std::optional<fs::path> program = find_program(words.front());
  if (!program) return {.status = 127, .err = words.front() + " is not installed"};
  const Descriptor in = open_stream(options.input_file, O_RDONLY);
  const Descriptor out = open_stream(options.output_file, O_WRONLY | O_CREAT | O_TRUNC);
  const Descriptor err = file_in_memory();
  if (!options.input.empty()) in.replace_content(options.input);
  const pid_t child =
      spawn(*program, words, environment_after(options.environment), {in.get(), out.get(), err.get()});
  int ending = 0;
  const std::string killed_because = await(child, options, ending);
  return child_result(ending, out.content(),
                      err.content() + (killed_because.empty() ? "" : '\n' + killed_because));
}

ChildResult require_command(std::string_view action, const Words& words, const CommandOptions& options) {
  ChildResult result = run_command(words, options);
  if (result.status != 0) throw RunError("cannot {}: {}", action, failure_text(result));
  return result;
}

bool mentions(const ChildResult& result, std::string_view text) {
  return join(split(result.out + '\n' + result.err, '\n'), " ").find(text) != std::string::npos;
}

void say(std::string_view subject, std::string_view text) {
  std::fputs(fmt::format("{}: {}\n", subject, text).c_str(), stderr);
}

Words operator+(Words first, const Words& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

}  // namespace stridewise::jobs
