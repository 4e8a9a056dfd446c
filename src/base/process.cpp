#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

using Pipe = std::array<int, 2>;  // the end to read, then the end to write

Pipe open_pipe() {
  Pipe ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) throw RunError("cannot open a pipe: {}", std::strerror(errno));
  return ends;
}

// Reads both at once: a child blocks as soon as either is full.
void drain_pipes(int out, int err, ChildResult& result) {
  std::array<pollfd, 2> streams = {{{out, POLLIN, 0}, {err, POLLIN, 0}}};
  std::array<char, 1 << 14> chunk{};
  while (streams[0].fd >= 0 || streams[1].fd >= 0) {
    if (poll(streams.data(), streams.size(), -1) < 0) continue;
    for (pollfd& stream : streams) {
      if (stream.fd < 0 || stream.revents == 0) continue;
      const ssize_t count = read(stream.fd, chunk.data(), chunk.size());
      if (count > 0) {
        (stream.fd == out ? result.out : result.err).append(chunk.data(), count);
      } else if (count == 0 || errno != EINTR) {
        close(stream.fd);
        stream.fd = -1;
      }
    }
  }
}

[[noreturn]] void live_as_child(const std::function<int()>& work, pid_t parent) {
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (getppid() != parent) _exit(1);
  int status = 1;
  try {
    status = work();
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s\n", error.what());
  }
  std::fflush(nullptr);
  _exit(status);  // the parent's objects are the parent's to destroy
}

bool is_program(const std::filesystem::path& path) {
  std::error_code ignored;
  return access(path.c_str(), X_OK) == 0 && !std::filesystem::is_directory(path, ignored);
}

std::filesystem::path require_program(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw InputError("no command is given to run");
  const std::optional<std::filesystem::path> program = find_program(arguments.front());
  if (!program) throw InputError("cannot run {}: there is no such program", arguments.front());
  return *program;
}

}  // namespace

std::string ending_text(const ChildResult& result) {
  if (result.signal == 0) return fmt::format("exit status {}", result.status);
  return fmt::format("signal {} ({})", result.signal, strsignal(result.signal));
}

std::string environment_value(const char* name) {
  const char* value = std::getenv(name);
  return value == nullptr ? "" : value;
}

void change_environment(const EnvironmentChanges& changes) {
  for (const auto& [name, value] : changes) {
    if (value) {
      setenv(name.c_str(), value->c_str(), 1);
    } else {
      unsetenv(name.c_str());
    }
  }
}

std::optional<std::filesystem::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_program(name) ? std::optional<std::filesystem::path>(name) : std::nullopt;
  }
  for (const std::string& folder : split(environment_value("PATH"), ':')) {
    const std::filesystem::path path = std::filesystem::path(folder.empty() ? "." : folder) / name;
    if (is_program(path)) return path;
  }
  return std::nullopt;
}

ChildResult run_child(const std::vector<std::string>& arguments, const ChildOptions& options) {
  require_program(arguments);
  return run_forked([&]() -> int { replace_process(arguments, {}); }, options);
}

ChildResult run_forked(const std::function<int()>& work, const ChildOptions& options) {
  const Pipe out = options.capture ? open_pipe() : Pipe{};
  const Pipe err = options.capture ? open_pipe() : Pipe{};
  std::fflush(nullptr);  // or the child would print our buffers again
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    if (options.capture) {
      dup2(out[1], STDOUT_FILENO);
      dup2(err[1], STDERR_FILENO);
    }
    change_environment(options.environment);
    live_as_child(work, parent);
  }

  ChildResult result;
  if (options.capture) {
    close(out[1]);
    close(err[1]);
    drain_pipes(out[0], err[0], result);
  }
  int ending = 0;
  while (waitpid(child, &ending, 0) < 0) {
    if (errno != EINTR) throw RunError("lost a child process: {}", std::strerror(errno));
  }
  result.signal = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
  result.status = result.signal != 0 ? 128 + result.signal : WEXITSTATUS(ending);
  return result;
}

void replace_process(const std::vector<std::string>& arguments, const EnvironmentChanges& changes) {
  const std::filesystem::path program = require_program(arguments);
  change_environment(changes);
  std::vector<char*> pointers;
  pointers.reserve(arguments.size() + 1);
  for (const std::string& argument : arguments) pointers.push_back(const_cast<char*>(argument.c_str()));
  pointers.push_back(nullptr);
  std::fflush(nullptr);
  execvp(program.c_str(), pointers.data());
  throw InputError("cannot run {}: {}", arguments.front(), std::strerror(errno));
}

}  // namespace stridewise
