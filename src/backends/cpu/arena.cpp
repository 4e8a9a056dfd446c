#include "backends/cpu/arena.h"

#include <sanitizer/asan_interface.h>
#include <sys/mman.h>

#include <utility>

#include "backends/cpu/kernels/formats.h"
#include "base/error.h"
#include "base/numbers.h"
#include "base/text.h"

namespace stridewise::cpu {

Arena::Arena(int64_t bytes, bool huge_pages) : mapped_(bytes + kHugePageBytes) {
  mapping_ = mmap(nullptr, mapped_, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (mapping_ == MAP_FAILED) {  // NOLINT(performance-no-int-to-ptr)
    throw OutOfMemory("the system refused {} of memory", bytes_text(bytes));
  }
  start_ = static_cast<uint8_t*>(mapping_) + (-reinterpret_cast<uintptr_t>(mapping_) % kHugePageBytes);
  madvise(start_, bytes, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);  // only advice: failure is harmless
}

Arena::~Arena() {
  if (mapping_ == nullptr) return;
  ASAN_UNPOISON_MEMORY_REGION(start_, used_);
  munmap(mapping_, mapped_);
}

Arena::Arena(Arena&& other) noexcept { *this = std::move(other); }

Arena& Arena::operator=(Arena&& other) noexcept {
  std::swap(mapping_, other.mapping_);
  std::swap(mapped_, other.mapped_);
  std::swap(start_, other.start_);
  std::swap(used_, other.used_);
  return *this;
}

void Arena::touch() {
  for (int64_t at = 0; at < mapped_ - kHugePageBytes; at += kPageBytes) start_[at] = 0;
}

void* Arena::take_bytes(std::initializer_list<int64_t> shape, int64_t element_bytes) {
  const int64_t bytes = saturating_product({saturating_product(shape), element_bytes});
  // The spare line shifts arrays of equal size onto different cache sets, and lets ASan see an overrun.
  const int64_t padded = round_up<int64_t>(bytes, kCacheLine) + kCacheLine;
  uint8_t* array = start_ != nullptr ? start_ + used_ : nullptr;
  if (array != nullptr) ASAN_POISON_MEMORY_REGION(array + bytes, padded - bytes);
  used_ = saturating_product({used_ + padded});
  return array;
}

}  // namespace stridewise::cpu
