#include "support/program.h"

#include <fcntl.h>
#include <spawn.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"

namespace stridewise::testing {
namespace {

std::vector<std::string> environment_with(const std::map<std::string, std::string>& added) {
  std::vector<std::string> entries;
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string text = *entry;
    if (!text.starts_with("M_") && !added.contains(text.substr(0, text.find('=')))) entries.push_back(text);
  }
  for (const auto& [name, value] : added) entries.push_back(fmt::format("{}={}", name, value));
  return entries;
}

std::vector<char*> null_ended(std::vector<std::string>& words) {
  std::vector<char*> pointers;
  pointers.reserve(words.size() + 1);
  for (std::string& word : words) pointers.push_back(word.data());
  pointers.push_back(nullptr);
  return pointers;
}

}  // namespace

Arguments operator+(Arguments first, const Arguments& more) {
  first.insert(first.end(), more.begin(), more.end());
  return first;
}

Json ProgramResult::json() const { return Json::parse(out); }

RunningProgram::RunningProgram(const Arguments& arguments, const ProgramOptions& options) {
  const std::filesystem::path folder = options.folder.empty() ? scratch_.path() : options.folder;
  // The streams go to files, so the program never blocks on a full pipe.
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, scratch_.write("out", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addopen(&actions, STDERR_FILENO, scratch_.write("err", "").c_str(), O_WRONLY, 0);
  posix_spawn_file_actions_addchdir_np(&actions, folder.c_str());
  Arguments words = Arguments{STRIDEWISE_PROGRAM} + arguments;
  if (!options.limits.empty())
    words = Arguments{"/bin/bash", "-c", "ulimit " + options.limits + R"( && exec "$0" "$@")"} + words;
  std::map<std::string, std::string> added = options.environment;
  added.emplace("STRIDEWISE_HISTORY", scratch_.path() / "history.sqlite");  // never the user's own
  std::vector<std::string> environment = environment_with(added);
  const int error = posix_spawn(&process_, words.front().c_str(), &actions, nullptr, null_ended(words).data(),
                                null_ended(environment).data());
  posix_spawn_file_actions_destroy(&actions);
  if (error != 0) throw RunError("cannot start {}: {}", STRIDEWISE_PROGRAM, std::strerror(error));
}

RunningProgram::~RunningProgram() {
  if (process_ == 0) return;
  kill(SIGKILL);
  waitpid(process_, nullptr, 0);
}

bool RunningProgram::is_running() const {
  siginfo_t ended{};
  return process_ != 0 && waitid(P_PID, process_, &ended, WEXITED | WNOHANG | WNOWAIT) == 0 &&
         ended.si_pid == 0;
}

void RunningProgram::kill(int signal) const {
  if (process_ != 0) ::kill(process_, signal);
}

ProgramResult RunningProgram::wait() {
  int status = 0;
  rusage usage{};
  if (process_ == 0 || wait4(process_, &status, 0, &usage) < 0) throw RunError("no program to wait for");
  process_ = 0;
  return {.status = WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
          .out = read_bytes(scratch_.path() / "out"),
          .err = read_bytes(scratch_.path() / "err"),
          .peak_memory_bytes = int64_t{usage.ru_maxrss} * 1024};
}

ProgramResult run_program(const Arguments& arguments, const ProgramOptions& options) {
  return RunningProgram(arguments, options).wait();
}

Json run_json(const Arguments& arguments, const ProgramOptions& options) {
  const ProgramResult result = run_program(arguments + Arguments{"--json"}, options);
  if (result.status != 0) throw RunError("exit status {}: {}", result.status, result.err);
  return result.json();
}

std::string tiny_model_argument(const std::string& family) {
  return "model=" + data_path("tiny-models/" + family).string();
}

}  // namespace stridewise::testing
