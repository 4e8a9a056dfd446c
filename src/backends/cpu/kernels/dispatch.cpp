// Which of the compiled instruction sets this processor has, and how it likes to read memory.
#include "backends/cpu/kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <hwy/targets.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace stridewise::cpu {

// Each is target.cpp, compiled for one instruction set.
namespace avx512 {
extern const Kernels kKernels;
}
namespace avx2 {
extern const Kernels kKernels;
}
namespace neon {
extern const Kernels kKernels;
}
namespace portable {
extern const Kernels kKernels;
}

const bool kPrefetchEveryLine = []() noexcept {
#if defined(__x86_64__)
  constexpr unsigned kZen5Family = 0x1A;
  std::array<unsigned, 4> words{};
  __cpuid(0, words[0], words[1], words[2], words[3]);
  if (words[1] != signature_AMD_ebx) return words[1] == signature_INTEL_ebx;
  __cpuid(1, words[0], words[1], words[2], words[3]);
  return (words[0] >> 8 & 0xF) + (words[0] >> 20 & 0xFF) >= kZen5Family;
#else
  return false;
#endif
}();

const std::vector<const Kernels*>& available_kernels() {
  static const std::vector<const Kernels*> available = [] {
    std::vector<const Kernels*> found;
#if defined(__x86_64__)
    const int64_t targets = hwy::SupportedTargets();
    if ((targets & HWY_AVX3) != 0 && __builtin_cpu_supports("avx512vnni")) found.push_back(&avx512::kKernels);
    if ((targets & HWY_AVX2) != 0) found.push_back(&avx2::kKernels);
#elif defined(__aarch64__)
    if ((getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0) found.push_back(&neon::kKernels);
#endif
    found.push_back(&portable::kKernels);
    return found;
  }();
  return available;
}

}  // namespace stridewise::cpu
