#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

std::string flags_usage() { return ""; }

void run_flags(std::span<const std::string> /*words*/, Output& /*output*/) {
  throw InputError("flags is not built yet");
}

}  // namespace stridewise
