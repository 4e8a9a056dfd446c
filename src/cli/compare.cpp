#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

std::string compare_usage() { return ""; }

void run_compare(std::span<const std::string> /*words*/, Output& /*output*/) {
  throw InputError("compare is not built yet");
}

}  // namespace stridewise
