#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

std::string report_usage() { return ""; }

void run_report(std::span<const std::string> /*words*/, Output& /*output*/) {
  throw InputError("report is not built yet");
}

}  // namespace stridewise
