#include "base/error.h"
#include "cli/commands.h"

namespace stridewise {

void run_tune(const Config& /*config*/, Output& /*output*/) { throw InputError("tune is not built yet"); }

}  // namespace stridewise
