#include "lab/search/aborts.h"

#include <csignal>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/process.h"

namespace stridewise {
namespace {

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
  const Descriptor mailbox = file_in_memory();  // the child's latest word: its task, at last its result
  const auto post = [&](const Json& message) { mailbox.replace_content(dump_json(message)); };
  Aborts aborts{.announce = [&](const std::string& task) { post({{"task", task}}); }};
  while (true) {
    const ChildResult child = run_forked([&] {
      post(result_or_error(work, aborts));
      return 0;
    });
    Json last = Json::parse(mailbox.content(), nullptr, /*allow_exceptions=*/false);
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
