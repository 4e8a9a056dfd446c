#include "search/worker.h"

#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <fstream>

#include "base/error.h"
#include "base/process.h"
#include "inference/backend.h"
#include "search/shard.h"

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

bool loads_a_plugin(const Config& config, const SweepPoint& point) {
  try {
    return choose_plugin(config.with(point.settings)).has_value();
  } catch (const InputError&) {
    return false;  // the sweep reports it, with the point
  }
}

void refuse_target_axis(const Config& config) {
  for (const SweepAxis& axis : config.sweep_axes()) {
    if (axis.key != "target") continue;
    throw InputError(
        "sweep.target compiles for hardware that is not here, and needs target too: add target={}",
        axis.values.front());
  }
}

Json work_on_sweep(const Config& config, Lab& lab, const Aborts& aborts) {
  try {
    const SweepResult result = sweep(config, lab, aborts);
    return {{"rows", result.rows}, {"anchor", result.anchor}, {"folder", result.folder.string()}};
  } catch (const InputError& error) {
    return {{"input_error", error.what()}};
  } catch (const std::exception& error) {
    return {{"error", error.what()}};
  }
}

}  // namespace

SweepResult sweep_surviving_aborts(const Config& config) {
  refuse_target_axis(config);
  std::vector<SweepPoint> points =
      points_in_shard(config, sweep_points(config, sweep_metadata(config).pairs));
  if (std::ranges::none_of(points, [&](const SweepPoint& point) { return loads_a_plugin(config, point); })) {
    Lab lab;
    return sweep(config, lab);
  }

  const Mailbox mailbox;
  Aborts aborts{.announce = [&](const std::string& task) { mailbox.post({{"task", task}}); }};
  while (true) {
    const ChildResult child = run_forked([&] {
      Lab lab;
      mailbox.post(work_on_sweep(config, lab, aborts));
      return 0;
    });
    const Json last = mailbox.read();
    if (last.contains("input_error")) throw InputError("{}", last["input_error"].get<std::string>());
    if (last.contains("error")) throw RunError("{}", last["error"].get<std::string>());
    if (last.contains("rows")) {
      return {std::move(points), last["rows"], last["anchor"].get<Overrides>(),
              last["folder"].get<std::string>()};
    }
    const std::string ending = "the process that ran the plugin ended with " + ending_text(child);
    const bool interrupted = child.signal == SIGINT || child.signal == SIGTERM;
    if (interrupted || !last.contains("task") || !aborts.endings.emplace(last["task"], ending).second) {
      throw RunError("{}; its own message, if any, stands above", ending);
    }
  }
}

}  // namespace stridewise
