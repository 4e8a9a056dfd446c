// Which layers run in a loop, over arrays that are stacked.
#pragma once

#include <vector>

#include "backends/xla/programs.h"

namespace stridewise::xla {

/// `period` layers from `first` on, and as many that are like them in each further turn.
struct LayerRun {
  int first = 0;
  int period = 1;
  int turns = 1;

  bool is_loop() const { return turns > 1; }
};

/// All layers, in order. Under `scan_layers` a pattern that repeats is a loop, and any other layer runs
/// alone.
std::vector<LayerRun> layer_runs(const ProgramSpec& spec);

bool has_layer_loop(const ProgramSpec& spec);

/// The layers that take one place in a loop's turns. If they are several, their arrays have a leading axis.
struct LayerStack {
  int first = 0;
  int count = 1;
};

/// In order of their first layers, which are those that a program spells out.
std::vector<LayerStack> layer_stacks(const ProgramSpec& spec);

/// By layer.
std::vector<LayerStack> stack_of_each_layer(const ProgramSpec& spec);

}  // namespace stridewise::xla
