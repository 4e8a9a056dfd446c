// Reading a variable's value as its parser would, with every fault of syntax.
#pragma once

#include <string>

#include "xla/options/findings.h"

namespace stridewise::xla {

/// The flags in `text`, in order and with repeats. Those that the parser would drop are among them, so that
/// their other faults can be found too. `origin` names the text in findings.
SourcedFlags read_flags(const std::string& text, Channel channel, const std::string& origin,
                        Findings& findings);

}  // namespace stridewise::xla
