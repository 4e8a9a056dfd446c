// A server's processes, which end with this object or with this program, however that ends.
#pragma once

#include <sys/types.h>

#include <optional>

#include "base/process.h"

namespace stridewise::load {

/// A small *keeper* process stands between. It holds one end of a socket, and when the other closes, it ends
/// the server's process group and anything else that the server started. That also follows a SIGKILL of this
/// program.
class ServerProcess {
 public:
  /// Both output streams go to `log`. Throws RunError if there is no such program.
  ServerProcess(const std::vector<std::string>& words, const EnvironmentChanges& changes, fs::path log);
  /// Returns when all have ended.
  ~ServerProcess();
  ServerProcess(const ServerProcess&) = delete;
  ServerProcess& operator=(const ServerProcess&) = delete;

  /// How it ended, such as "exit status 3", if it does within these seconds.
  std::optional<std::string> ending(double seconds);

  /// Its last lines as one, and where the rest is.
  std::string end_of_log() const;

 private:
  fs::path log_;
  std::optional<Descriptor> socket_;
  pid_t keeper_ = 0;
  std::optional<std::string> ending_;
};

/// A port on the loopback address that nothing listens on now.
int free_port();

}  // namespace stridewise::load
