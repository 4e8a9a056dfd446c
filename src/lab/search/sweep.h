// Measuring every point of a sweep in turns with an anchor, losing nothing.
#pragma once

#include "lab/measure/lab.h"
#include "lab/search/aborts.h"
#include "lab/search/journal.h"

namespace stridewise {

/// What `inference_metadata_file` holds; nothing without that key.
Metadata sweep_metadata(const Config& config);

/// A point that is wrong, does not fit or fails gets a row that says so, and the sweep goes on.
SweepResult sweep(const Config& given, Lab& lab, const Aborts& aborts = {});

}  // namespace stridewise
