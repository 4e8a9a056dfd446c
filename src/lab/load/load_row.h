// A load's figures as a row.
#pragma once

#include "lab/load/figures.h"
#include "lab/load/prompts.h"
#include "lab/measure/points.h"

namespace stridewise::load {

struct LoadResult {
  RequestForm form;
  Pressure pressure;
  Figures figures;
};

/// Without a result it has no metrics.
Row load_row(const Config& config, const SweepPoint& point, const std::optional<LoadResult>& result,
             const std::optional<Fault>& fault);

/// The metrics, and then what was measured, as one flat object.
Json load_document(const Row& row);

}  // namespace stridewise::load
