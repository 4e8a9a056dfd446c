// Which of the compiled instruction sets this processor has.
#include "backends/cpu/kernels/kernels.h"

#if defined(__x86_64__)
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
