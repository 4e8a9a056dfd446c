#include "search/tuning/tuning_worker.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <fstream>
#include <map>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "search/tuning/tuning_run.h"

namespace stridewise {
namespace {

// How each earlier child ended, by the hash of the config that it had opened last.
using Endings = std::map<size_t, std::string>;

// Keeps its latest word in `mailbox`: what it is about to open, and at last its result or its error.
int tune_as_child(const Config& config, double began, const Endings& endings, const std::string& mailbox) {
  const auto post = [&](const char* kind, const Json& content) {
    std::ofstream(mailbox) << dump_json(Json::object({{kind, content}}));
  };
  Machine machine;
  machine.open = [&, open = machine.open](const BenchSetup& setup) {
    const size_t settings = std::hash<std::string>()(setup.config.to_yaml());
    if (endings.contains(settings)) throw RunError("{}", endings.at(settings));
    post("opening", settings);
    return open(setup);
  };
  try {
    post("result", run_tuning(config, machine, began));
  } catch (const InputError& error) {
    post("input_error", error.what());
  } catch (const std::exception& error) {
    post("error", error.what());
  }
  return 0;
}

}  // namespace

Json tune_surviving_aborts(const Config& config) {
  const double began = now_seconds();
  const auto close = [](std::FILE* open) { std::fclose(open); };
  const std::unique_ptr<std::FILE, decltype(close)> file(std::tmpfile());
  if (!file) throw RunError("cannot make a temporary file: {}", std::strerror(errno));
  const std::string mailbox = fmt::format("/proc/self/fd/{}", fileno(file.get()));

  for (Endings endings;;) {
    const ChildResult child = run_forked([&] { return tune_as_child(config, began, endings, mailbox); });
    const Json last = Json::parse(std::ifstream(mailbox), nullptr, /*allow_exceptions=*/false);
    if (last.contains("result")) return last["result"];
    if (last.contains("input_error")) throw InputError("{}", last["input_error"].get<std::string>());
    if (last.contains("error")) throw RunError("{}", last["error"].get<std::string>());
    const std::string ending = "the process that ran it ended with " + ending_text(child);
    const bool interrupted = child.signal == SIGINT || child.signal == SIGTERM;
    if (interrupted || !last.contains("opening") || !endings.emplace(last["opening"], ending).second)
      throw RunError("tuning ended with {}; its own message, if any, stands above", ending_text(child));
    warn("a trial ended with {}; the search starts again without it", ending_text(child));
  }
}

}  // namespace stridewise
