// An estimate for a target, for people.
#pragma once

#include <string>

#include "inference/targets/equal_orders.h"
#include "inference/targets/target_estimate.h"

namespace stridewise {

std::string estimate_text(const TargetSetup& setup, const TargetEstimate& estimate,
                          const EqualOrders& equal_orders);

/// One line: what is needed and what there is.
std::string fit_text(const TargetEstimate& estimate);

}  // namespace stridewise
