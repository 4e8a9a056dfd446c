#include "base/process.h"

#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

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

bool is_program(const fs::path& path) { return access(path.c_str(), X_OK) == 0 && !is_folder(path); }

fs::path require_program(const std::vector<std::string>& arguments) {
  if (arguments.empty()) throw InputError("no command is given to run");
  const std::optional<fs::path> program = find_program(arguments.front());
  if (!program) throw InputError("cannot run {}: there is no such program", arguments.front());
  return *program;
}

}  // namespace

ChildResult child_result(int ending, std::string out, std::string err) {
  const int signal = WIFSIGNALED(ending) ? WTERMSIG(ending) : 0;
  return {signal != 0 ? 128 + signal : WEXITSTATUS(ending), signal, std::move(out), std::move(err)};
}

std::vector<char*> c_strings(const std::vector<std::string>& words) {
  std::vector<char*> pointers(words.size() + 1);
  for (size_t i = 0; i < words.size(); ++i) pointers[i] = const_cast<char*>(words[i].c_str());
  return pointers;
}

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

std::vector<std::string> environment_after(const EnvironmentChanges& changes) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    if (!changes.contains(std::string(*entry, std::strcspn(*entry, "=")))) entries.emplace_back(*entry);
  }
  for (const auto& [name, value] : changes) {
    if (value) entries.push_back(fmt::format("{}={}", name, *value));
  }
  return entries;
}

// In the bundle that a job sends, the kernel started the loader beside the program.
fs::path own_program() {
  const fs::path started = fs::read_symlink("/proc/self/exe");
  return started.filename() == "ld.so" ? started.parent_path().parent_path() / "bin/stridewise" : started;
}

std::optional<fs::path> find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return is_program(name) ? std::optional<fs::path>(name) : std::nullopt;
  }
  for (const std::string& folder : split(environment_value("PATH"), ':')) {
    fs::path path = fs::path(folder.empty() ? "." : folder) / name;
    if (is_program(path)) return path;
  }
  return std::nullopt;
}

ChildResult run_child(const std::vector<std::string>& arguments, const ChildOptions& options) {
  require_program(arguments);
  return run_forked([&]() -> int { replace_process(arguments, {}); }, options);
}

ChildResult run_forked(const std::function<int()>& work, const ChildOptions& options) {
  const Descriptor out = options.capture ? file_in_memory() : Descriptor();
  const Descriptor err = options.capture ? file_in_memory() : Descriptor();
  std::fflush(nullptr);  // or the child would print our buffers again
  const pid_t parent = getpid();
  const pid_t child = fork();
  if (child < 0) throw RunError("cannot start a process: {}", std::strerror(errno));
  if (child == 0) {
    if (options.capture) {
      dup2(out.get(), STDOUT_FILENO);
      dup2(err.get(), STDERR_FILENO);
    }
    change_environment(options.environment);
    live_as_child(work, parent);
  }

  int ending = 0;
  while (waitpid(child, &ending, 0) < 0) {
    if (errno != EINTR) throw RunError("lost a child process: {}", std::strerror(errno));
  }
  return child_result(ending, out.content(), err.content());
}

void replace_process(const std::vector<std::string>& arguments, const EnvironmentChanges& changes) {
  const fs::path program = require_program(arguments);
  change_environment(changes);
  std::fflush(nullptr);
  execvp(program.c_str(), c_strings(arguments).data());
  throw InputError("cannot run {}: {}", arguments.front(), std::strerror(errno));
}

}  // namespace stridewise
