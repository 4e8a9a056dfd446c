// An estimate for a target as data. A figure that a run could measure has `estimated_` before its name.
#pragma once

#include "base/json.h"
#include "inference/targets/equal_orders.h"
#include "inference/targets/target_estimate.h"

namespace stridewise {

/// Numbers only, as a sweep's row holds them.
Json estimate_metrics(const TargetSetup& setup, const TargetEstimate& estimate);

/// Strings only: what was compiled, for what and by what.
Json estimate_labels(const TargetSetup& setup, const TargetEstimate& estimate);

/// Both of those, `fits`, and the details of each program and cache.
Json estimate_document(const TargetSetup& setup, const TargetEstimate& estimate,
                       const EqualOrders& equal_orders = {});

}  // namespace stridewise
