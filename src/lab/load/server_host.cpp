#include "lab/load/server_host.h"

#include <algorithm>

#include "base/clock.h"
#include "base/error.h"
#include "lab/load/prompts.h"

namespace stridewise::load {
namespace {

// Not every server has /health, and some list their models while they still load them.
bool is_healthy(const Address& address) {
  constexpr double kSeconds = 5;
  const long status = get_page(address, "/health", kSeconds).status;
  return status == 200 ||
         ((status == 404 || status == 405) && get_page(address, "/v1/models", kSeconds).status == 200);
}

}  // namespace

void check_load_config(const Config& config) {
  workload_of(config);
  const std::string url = config.text("url");
  if (!url.empty()) address_of(url, config.text("api_key"));
  if (!config.text("server").empty()) {
    server_command(config);
    if (config.text("server") == kOwnServer && !url.empty())
      throw InputError("server=stridewise chooses its own address; leave url out");
  } else if (url.empty()) {
    throw InputError("give url= for a server that runs, or server= for a command that starts one");
  } else if (!config.server_values().empty()) {
    throw InputError("{} fills in the command of server=, and none is given",
                     config.server_values().front().first);
  }
}

void ServerHost::await_health(double seconds, double deadline) {
  const double began = now_seconds();
  while (!is_healthy(address_)) {
    const double waited = now_seconds() - began;
    if (now_seconds() > deadline) {
      process_.reset();
      throw OutOfTime();
    }
    if (process_->ending(std::clamp(waited / 20, 0.01, 1.0))) throw RunError("the server never came up");
    if (waited > seconds) throw RunError("the server was not healthy within startup_seconds={:g}", seconds);
  }
}

Address ServerHost::start(const Config& config, const fs::path& folder, double deadline) {
  const std::string url = config.text("url");
  if (config.text("server").empty()) {
    process_.reset();
    return address_of(url, config.text("api_key"));
  }
  const ServerCommand command = server_command(config);
  if (process_ && command == command_ && !process_->ending(0)) return address_;
  process_.reset();
  command_ = command;
  const std::string port = std::to_string(free_port());
  address_ = address_of(url.empty() ? "127.0.0.1:" + port : url, config.text("api_key"));
  if (!url.empty() && get_page(address_, "/health", 5).status != 0)
    throw RunError("another server answers at {} already, and would be measured in place of this one", url);
  const fs::path own_config = folder / "server.yml";
  if (!command.own_config.empty()) write_file(own_config, command.own_config);
  process_ = std::make_unique<ServerProcess>(
      command.filled_with({{"port", port}, {"api_key", address_.api_key}, {"config", own_config.string()}}),
      command.environment, folder / "server.log");
  await_health(config.number("startup_seconds"), deadline);
  return address_;
}

std::string ServerHost::explain_and_stop(const std::string& fault) {
  const std::unique_ptr<ServerProcess> process = std::move(process_);
  if (!process) return fault;
  const std::optional<std::string> ending = process->ending(0.3);
  std::string log = process->end_of_log();
  const std::string& key = address_.api_key;  // some servers print their arguments
  for (size_t at = 0; !key.empty() && (at = log.find(key, at)) != std::string::npos; at += 3)
    log.replace(at, key.size(), "***");
  return fmt::format("{}{}. {}", fault, ending ? "; it ended with " + *ending : "", log);
}

}  // namespace stridewise::load
