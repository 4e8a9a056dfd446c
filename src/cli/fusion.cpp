#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

std::string fusion_usage() { return ""; }

void run_fusion(std::span<const std::string> /*words*/, Output& /*output*/) {
  throw InputError("fusion is not built yet");
}

}  // namespace stridewise
