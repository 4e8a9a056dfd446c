// Which of the compiled instruction sets this processor has, and how it likes to read memory.
#include "backends/cpu/kernels/kernels.h"

#if defined(__x86_64__)
#include <cpuid.h>
#include <hwy/targets.h>
#elif defined(__aarch64__)
#include <sys/auxv.h>
#endif

namespace stridewise::cpu {

// Each is float_kernels.cpp or integer_kernels.cpp, compiled for one instruction set.
#define STRIDEWISE_DECLARE(isa)               \
  namespace isa {                             \
  extern const Kernels kFloatKernels;         \
  void add_integer_kernels(Kernels& kernels); \
  }
STRIDEWISE_DECLARE(avx512)
STRIDEWISE_DECLARE(avx512bw)
STRIDEWISE_DECLARE(avxvnni)
STRIDEWISE_DECLARE(avx2)
STRIDEWISE_DECLARE(i8mm)
STRIDEWISE_DECLARE(neon)
STRIDEWISE_DECLARE(portable)

namespace {

template <const Kernels& kFloats, void (*kAddIntegers)(Kernels&)>
const Kernels* joined() {
  static Kernels kernels = kFloats;
  kAddIntegers(kernels);
  return &kernels;
}

std::vector<BuiltKernels> kernels_of_this_family() {
#if defined(__x86_64__)
  const bool has_avx512 = (hwy::SupportedTargets() & HWY_AVX3) != 0;
  const bool has_avx2 = (hwy::SupportedTargets() & HWY_AVX2) != 0;
  std::array<unsigned, 4> words{};
  __get_cpuid_count(7, 1, words.data(), &words[1], &words[2], &words[3]);
  const bool has_avx_vnni = (words[0] >> 4 & 1) != 0;
  return {{joined<avx512bw::kFloatKernels, avx512::add_integer_kernels>(),
           has_avx512 && __builtin_cpu_supports("avx512vnni") != 0},
          {joined<avx512bw::kFloatKernels, avx512bw::add_integer_kernels>(), has_avx512},
          {joined<avx2::kFloatKernels, avxvnni::add_integer_kernels>(), has_avx2 && has_avx_vnni},
          {joined<avx2::kFloatKernels, avx2::add_integer_kernels>(), has_avx2}};
#elif defined(__aarch64__)
  const bool has_dots = (getauxval(AT_HWCAP) & HWCAP_ASIMDDP) != 0;
  return {{joined<neon::kFloatKernels, i8mm::add_integer_kernels>(),
           has_dots && (getauxval(AT_HWCAP2) & HWCAP2_I8MM) != 0},
          {joined<neon::kFloatKernels, neon::add_integer_kernels>(), has_dots}};
#else
  return {};
#endif
}

}  // namespace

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

const std::vector<BuiltKernels>& built_kernels() {
  static const std::vector<BuiltKernels> built = [] {
    std::vector<BuiltKernels> all = kernels_of_this_family();
    all.push_back({joined<portable::kFloatKernels, portable::add_integer_kernels>(), true});
    return all;
  }();
  return built;
}

const std::vector<const Kernels*>& available_kernels() {
  static const std::vector<const Kernels*> available = [] {
    std::vector<const Kernels*> found;
    for (const auto& [kernels, runs_here] : built_kernels()) {
      if (runs_here) found.push_back(kernels);
    }
    return found;
  }();
  return available;
}

}  // namespace stridewise::cpu
