// Which cache orders a TPU's compiler turns into the same bytes. It may reorder an array's axes itself.
#pragma once

#include <string>
#include <vector>

#include "config/axis_order.h"
#include "inference/targets/target_compiler.h"

namespace stridewise {

struct EqualOrders {
  std::vector<AxisOrder> prefill;  ///< each list includes the order that the setup has
  std::vector<AxisOrder> autoregressive;
};

/// The orders under which a cache and its scales lie in memory just as under the setup's. It asks the
/// compiler how it would hold each of the 24, which is far quicker than compiling the model for each.
/// Empty where keys and values lie in different orders.
EqualOrders find_equal_orders(const TargetSetup& setup, TargetCompiler& compiler);

/// A cache's axes as they lie in memory, outermost first: "layer,seq,head,batch,dim".
std::string physical_order_names(const CacheLayout& cache, const EngineSettings& settings);

}  // namespace stridewise
