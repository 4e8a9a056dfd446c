// Finding attention that is spelled out in matrix products and a softmax.
#pragma once

#include <vector>

#include "xla/hlo/flow_graph.h"

namespace stridewise::xla {

/// Follows values from the graph's roots through fusions, calls, loops and branches. Throws HloDamage if the
/// calls go round in a circle or multiply beyond reason.
std::vector<AttentionSite> find_unfused_attention(const FlowGraph& graph);

}  // namespace stridewise::xla
