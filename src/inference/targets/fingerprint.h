// Telling when two layouts compile to the same program.
#pragma once

#include <cstdint>

#include "xla/hlo/module.h"

namespace stridewise {

/// A hash of the operations, what feeds each, their physical shapes and their cycles. Names and the logical
/// order of axes are left out, and so are bitcasts, which only rename axes. So are constants' values: compare
/// only programs that compute the same thing.
uint64_t physical_fingerprint(const xla::HloModule& module);

}  // namespace stridewise
