#pragma once

#include <chrono>

namespace stridewise {

/// Seconds on a clock that never jumps. Only differences mean anything.
inline double now_seconds() {
  return std::chrono::duration<double>(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace stridewise
