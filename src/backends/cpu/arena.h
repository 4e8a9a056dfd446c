// One allocation, cut into arrays.
#pragma once

#include <cstdint>
#include <initializer_list>

namespace stridewise::cpu {

inline constexpr int64_t kPageBytes = 4096;
inline constexpr int64_t kHugePageBytes = 2 << 20;

/// Code that lays out arrays runs twice: over an empty arena, which only counts, and then over a real one.
/// So a size estimate cannot disagree with the allocation.
class Arena {
 public:
  Arena() = default;
  /// Zeroed memory. Huge pages read about a fifth faster.
  Arena(int64_t bytes, bool huge_pages);
  ~Arena();
  Arena(Arena&& other) noexcept;
  Arena& operator=(Arena&& other) noexcept;

  /// An array of this shape, on a cache line of its own. Null from an empty arena.
  template <typename T>
  T* take(std::initializer_list<int64_t> shape) {
    return static_cast<T*>(take_bytes(shape, sizeof(T)));
  }

  int64_t used() const { return used_; }

  /// Makes the system supply every page now, and not in a timed step. Call it before taking anything.
  void touch();

 private:
  void* take_bytes(std::initializer_list<int64_t> shape, int64_t element_bytes);

  void* mapping_ = nullptr;
  int64_t mapped_ = 0;
  uint8_t* start_ = nullptr;
  int64_t used_ = 0;
};

/// The bytes that `lay_out(arena)` takes.
template <typename LayOut>
int64_t bytes_needed(const LayOut& lay_out) {
  Arena counter;
  lay_out(counter);
  return counter.used();
}

}  // namespace stridewise::cpu
