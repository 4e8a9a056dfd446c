#include "lab/search/aborts.h"

#include <sys/mman.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"

namespace stridewise {
namespace {

// A child's latest word to its parent: what it is about to try, and at last its result or its error.
// It is a file in memory, so a kill leaves nothing behind.
class Mailbox {
 public:
  Mailbox() : descriptor_(memfd_create("sweep", MFD_CLOEXEC)) {
    if (descriptor_ < 0) throw RunError("cannot make a file in memory: {}", std::strerror(errno));
  }
  ~Mailbox() { close(descriptor_); }
  Mailbox(const Mailbox&) = delete;
  Mailbox& operator=(const Mailbox&) = delete;

  void post(const Json& message) const { std::ofstream(path()) << dump_json(message); }

  /// Empty if the child died while writing.
  Json read() const {
    Json message = Json::parse(std::ifstream(path()), nullptr, /*allow_exceptions=*/false);
    return message.is_object() ? message : Json::object();
  }

 private:
  std::string path() const { return fmt::format("/proc/self/fd/{}", descriptor_); }

  int descriptor_;
};

Json result_or_error(const std::function<Json(const Aborts&)>& work, const Aborts& aborts) {
  try {
    return Json::object({{"result", work(aborts)}});
  } catch (const InputError& error) {
    return {{"input_error", error.what()}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

void Aborts::begin(const std::string& task) const {
  if (const auto ending = endings.find(task); ending != endings.end()) throw RunError("{}", ending->second);
  announce(task);
}

Json run_surviving_aborts(const std::function<Json(const Aborts&)>& work) {
  const Mailbox mailbox;
  Aborts aborts{.announce = [&](const std::string& task) { mailbox.post({{"task", task}}); }};
  while (true) {
    const ChildResult child = run_forked([&] {
      mailbox.post(result_or_error(work, aborts));
      return 0;
    });
    Json last = mailbox.read();
    if (last.contains("result")) return std::move(last["result"]);
    if (last.contains("input_error")) throw InputError("{}", last["input_error"].get<std::string>());
    if (last.contains("error")) throw RunError("{}", last["error"].get<std::string>());
    const std::string ending = "the process that ran it ended with " + ending_text(child);
    const bool interrupted = child.signal == SIGINT || child.signal == SIGTERM;
    if (interrupted || !last.contains("task") || !aborts.endings.emplace(last["task"], ending).second) {
      throw RunError("{}; its own message, if any, stands above", ending);
    }
    warn("a trial ended with {}; a new process goes on without it", ending_text(child));
  }
}

}  // namespace stridewise
