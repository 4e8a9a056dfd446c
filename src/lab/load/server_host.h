// The server that a config names, running and healthy.
#pragma once

#include <memory>

#include "lab/load/client.h"
#include "lab/load/server_command.h"
#include "lab/load/server_process.h"

namespace stridewise::load {

/// Throws InputError unless the config names a server and a workload that can be used. Starts nothing.
void check_load_config(const Config& config);

/// Runs one server at a time.
class ServerHost {
 public:
  /// A server that runs already with the same command is kept. A new one has its log and any config in
  /// `folder`. Throws RunError if it ends or is not healthy in time.
  Address start(const Config& config, const fs::path& folder, double deadline = kNoDeadline);

  /// `fault`, with how the server ended if it has, and the end of its log. The server is stopped.
  std::string explain_and_stop(const std::string& fault);

 private:
  void await_health(double seconds, double deadline);

  ServerCommand command_;
  Address address_;
  std::unique_ptr<ServerProcess> process_;
};

}  // namespace stridewise::load
