#include "lab/rows/ids.h"

#include <fmt/format.h>

#include <random>

namespace stridewise {

std::string random_uuid() {
  std::random_device source;
  const auto bits = [&](int count) { return source() >> (32 - count); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:04x}{:08x}", bits(32), bits(16), bits(12),
                     0x8000 | bits(14), bits(16), bits(32));
}

}  // namespace stridewise
