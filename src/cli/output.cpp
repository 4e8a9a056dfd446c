#include "cli/output.h"

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <nlohmann/json.hpp>

#include "base/error.h"

namespace stridewise {
namespace {

void write_to_standard_output(std::string_view text) {
  if (text.empty()) return;
  if (std::fwrite(text.data(), 1, text.size(), stdout) != text.size() || std::fflush(stdout) != 0) {
    throw RunError("cannot write to standard output: {}", std::strerror(errno));
  }
}

}  // namespace

Output::Output(bool as_json) : as_json_(as_json), document_(std::make_unique<Json>(Json::object())) {}

Output::~Output() = default;

void Output::write(std::string_view text) const {
  if (!as_json_) write_to_standard_output(text);
}

void Output::set_document(Json document) { *document_ = std::move(document); }

void Output::set_error(std::string_view message, int exit_status) {
  if (!document_->is_object()) return;
  (*document_)["error"] = message;
  (*document_)["exit_status"] = exit_status;
}

void Output::finish() const {
  if (as_json_) write_to_standard_output(dump_json(*document_) + "\n");
}

}  // namespace stridewise
