// Runs the kernels of an instruction set on a processor that lacks only their products.
#pragma once

#include <string_view>

namespace stridewise::cpu {

/// From now on, a signal handler carries out what this set adds to the processor. False if it cannot.
bool emulate(std::string_view isa);

}  // namespace stridewise::cpu
