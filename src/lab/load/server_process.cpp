#include "lab/load/server_process.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csignal>
#include <cstring>

#include "base/error.h"
#include "base/text.h"
#include "base/text_table.h"

namespace stridewise::load {
namespace {

// The keeper is a copy of a process with threads, so up to `keep` nothing here may allocate or lock.

constexpr int kPollMs = 10;
constexpr int kOrderlyGraceMs = 10'000;
constexpr int kHurriedGraceMs = 1'000;

// Collects what has ended. False once no child is left.
bool reap(pid_t server, std::optional<int>& server_ending) {
  for (;;) {
    int ending = 0;
    const pid_t ended = waitpid(-1, &ending, WNOHANG);
    if (ended <= 0) return ended == 0;
    if (ended == server) server_ending = ending;
  }
}

// Orphans become the keeper's children, even if they left the group.
void signal_all(pid_t server, int signal) {
  kill(-server, signal);
  const Descriptor list(open("/proc/thread-self/children", O_RDONLY | O_CLOEXEC));
  pid_t child = 0;
  for (char digit = 0; read(list.get(), &digit, 1) == 1;
       child = digit == ' ' ? 0 : child * 10 + (digit - '0')) {
    if (digit == ' ' && child > 0 && getpgid(child) != server) kill(child, signal);
  }
}

struct Launch {
  const char* program;
  char* const* arguments;
  char* const* environment;
  int log;
  int socket;
};

[[noreturn]] void become_server(const Launch& launch) {
  setpgid(0, 0);
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  sigset_t none{};
  sigprocmask(SIG_SETMASK, &none, nullptr);
  dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
  execve(launch.program, launch.arguments, launch.environment);
  _exit(127);
}

[[noreturn]] void keep(const Launch& launch) {
  sigset_t all{};
  sigfillset(&all);
  sigprocmask(SIG_SETMASK, &all, nullptr);
  setsid();  // so a signal to our own group, as from a terminal, spares it
  prctl(PR_SET_NAME, "server-keeper");
  prctl(PR_SET_CHILD_SUBREAPER, 1);
  dup2(launch.socket, STDIN_FILENO);
  dup2(launch.log, STDOUT_FILENO);
  dup2(launch.log, STDERR_FILENO);
  closefrom(STDERR_FILENO + 1);
  const pid_t server = _Fork();
  if (server < 0) _exit(1);
  if (server == 0) become_server(launch);
  setpgid(server, server);

  std::optional<int> ending;
  pollfd owner = {STDIN_FILENO, POLLIN, 0};
  while (poll(&owner, 1, 10 * kPollMs) == 0 && reap(server, ending) && !ending) {
  }
  if (ending) send(STDIN_FILENO, &*ending, sizeof(int), MSG_NOSIGNAL);
  signal_all(server, SIGTERM);
  owner.events = POLLRDHUP;  // the owner is gone, and whoever killed it will not wait long
  for (int waited = 0; reap(server, ending) && waited < 2 * kOrderlyGraceMs; waited += kPollMs) {
    if (waited >= (ending || poll(&owner, 1, 0) > 0 ? kHurriedGraceMs : kOrderlyGraceMs))
      signal_all(server, SIGKILL);
    poll(nullptr, 0, kPollMs);
  }
  _exit(0);
}

}  // namespace

ServerProcess::ServerProcess(const std::vector<std::string>& words, const EnvironmentChanges& changes,
                             fs::path log)
    : log_(std::move(log)) {
  const std::optional<fs::path> program = find_program(words.front());
  if (!program) throw RunError("cannot start the server: there is no program {}", words.front());
  write_file(log_, "");
  const Descriptor output(open(log_.c_str(), O_WRONLY | O_APPEND | O_CLOEXEC));
  const std::vector<std::string> environment = environment_after(changes);
  const std::vector<char*> arguments = c_strings(words);
  const std::vector<char*> variables = c_strings(environment);
  std::array<int, 2> ends = {-1, -1};
  const bool is_joined = socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0;
  socket_.emplace(ends[0]);
  const Descriptor keepers_end(ends[1]);
  keeper_ = is_joined && output.get() >= 0 ? fork() : -1;
  if (keeper_ < 0) throw RunError("cannot start the server: {}", std::strerror(errno));
  if (keeper_ == 0) keep({program->c_str(), arguments.data(), variables.data(), output.get(), ends[1]});
}

ServerProcess::~ServerProcess() {
  if (socket_) send(socket_->get(), "", 1, MSG_NOSIGNAL);
  while (waitpid(keeper_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

std::optional<std::string> ServerProcess::ending(double seconds) {
  pollfd keeper = {socket_.value().get(), POLLIN, 0};
  if (ending_ || poll(&keeper, 1, static_cast<int>(1000 * seconds)) <= 0) return ending_;
  int status = 0;
  const bool is_known = read(keeper.fd, &status, sizeof status) == sizeof status;
  return ending_ = is_known ? ending_text(child_result(status, "", "")) : "the loss of its keeper";
}

std::string ServerProcess::end_of_log() const {
  constexpr uint64_t kLongestEnd = 700;
  const RandomAccessFile file(log_);
  std::string end(std::min(file.size(), kLongestEnd), '\0');
  file.read(file.size() - end.size(), end.size(), end.data());
  std::vector<std::string> lines;
  each_line(end, [&](std::string_view line) {
    if (!line.empty()) lines.push_back(printable(line));
  });
  if (end.size() < file.size() && lines.size() > 1) lines.erase(lines.begin());  // only part of it was read
  return lines.empty() ? "Its log is empty" : fmt::format("{} ends: {}", log_.string(), join(lines, " | "));
}

int free_port() {
  const Descriptor probe(socket(AF_INET, SOCK_STREAM | SOCK_CLOEXEC, 0));
  sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof address;
  auto* plain = reinterpret_cast<sockaddr*>(&address);
  if (bind(probe.get(), plain, size) != 0 || getsockname(probe.get(), plain, &size) != 0)
    throw RunError("cannot find a free port: {}", std::strerror(errno));
  return ntohs(address.sin_port);
}

}  // namespace stridewise::load
