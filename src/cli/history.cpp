#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

std::string history_usage() { return ""; }

void run_history(std::span<const std::string> /*words*/, Output& /*output*/) {
  throw InputError("history is not built yet");
}

}  // namespace stridewise
