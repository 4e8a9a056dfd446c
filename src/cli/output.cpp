#include "cli/output.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace stridewise {

Output::Output(bool as_json) : as_json_(as_json), document_(std::make_unique<Json>(Json::object())) {}

Output::~Output() = default;

void Output::put(std::string_view text) const {
  if (text.empty() || write_error_ != 0) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0)
    write_error_ = errno;
}

void Output::require_reader() const {
  if (write_error_ == EPIPE) {  // as any program ends behind `| head`
    std::signal(SIGPIPE, SIG_DFL);
    std::raise(SIGPIPE);
  }
  if (write_error_ != 0) throw RunError("cannot write to standard output: {}", std::strerror(write_error_));
}

void Output::write(std::string_view text) const {
  if (!as_json_) put(text);
}

void Output::set_document(Json document) { *document_ = std::move(document); }

void Output::set_error(std::string_view message, int exit_status) {
  if (!document_->is_object()) return;
  (*document_)["error"] = message;
  (*document_)["exit_status"] = exit_status;
}

void Output::finish() const {
  if (as_json_) put(dump_json(*document_) + "\n");
  require_reader();
}

}  // namespace stridewise
