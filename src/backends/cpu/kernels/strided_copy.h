// Copying cache elements between layouts.
#pragma once

#include <cstdint>
#include <cstring>

namespace stridewise::cpu {

template <typename Byte>
struct Strided {
  Byte* data;
  int64_t stride;  ///< in elements
};

template <int kBytes>
inline void copy_elements_of(int64_t count, Strided<const uint8_t> from, Strided<uint8_t> to) {
  for (int64_t i = 0; i < count; ++i) {
    std::memcpy(to.data + i * to.stride * kBytes, from.data + i * from.stride * kBytes, kBytes);
  }
}

/// Elements of 1, 2 or 4 bytes.
inline void copy_elements(int bytes, int64_t count, Strided<const uint8_t> from, Strided<uint8_t> to) {
  if (from.stride == 1 && to.stride == 1) {
    std::memcpy(to.data, from.data, count * bytes);
  } else if (bytes == 4) {
    copy_elements_of<4>(count, from, to);
  } else if (bytes == 2) {
    copy_elements_of<2>(count, from, to);
  } else {
    copy_elements_of<1>(count, from, to);
  }
}

}  // namespace stridewise::cpu
