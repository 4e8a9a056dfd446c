// A sweep whose points are servers under load.
#pragma once

#include "lab/search/journal.h"

namespace stridewise::load {

/// Resumes as any sweep does.
SweepResult sweep_servers(const Config& given);

}  // namespace stridewise::load
