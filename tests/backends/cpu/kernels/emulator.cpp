// AVX-VNNI's two products on a processor with AVX2, as Intel's manual defines their encoding and effect.
#include "emulator.h"

#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstdint>
#include <cstdlib>
#include <cstring>

namespace stridewise::cpu {

#if defined(__x86_64__)
namespace {

// Places in the XSAVE area that the system hands to a signal handler.
constexpr int kLowHalves = 160;
constexpr int kSavedParts = 512;
constexpr int kHighHalves = 576;

template <typename Lane>
auto read_register(const uint8_t* area, int index) {
  std::array<Lane, 32 / sizeof(Lane)> lanes{};
  std::memcpy(lanes.data(), area + kLowHalves + 16 * index, 16);
  std::memcpy(&lanes[lanes.size() / 2], area + kHighHalves + 16 * index, 16);
  return lanes;
}

template <typename First, typename Second>
void add_products(uint8_t* area, int target, int first, int second) {
  auto sums = read_register<uint32_t>(area, target);
  const auto a = read_register<First>(area, first);
  const auto b = read_register<Second>(area, second);
  for (size_t i = 0; i < a.size(); ++i) sums[i * sizeof(First) / 4] += a[i] * b[i];
  std::memcpy(area + kLowHalves + 16 * target, sums.data(), 16);
  std::memcpy(area + kHighHalves + 16 * target, &sums[4], 16);
}

// VEX.256.66.0F38.W0 50 /r is vpdpbusd, and 52 /r is vpdpwssd. Anything else is a real fault.
void carry_out(int /*signal*/, siginfo_t* fault, void* context) {
  mcontext_t& machine = static_cast<ucontext_t*>(context)->uc_mcontext;
  auto* area = reinterpret_cast<uint8_t*>(machine.fpregs);
  if ((area[kSavedParts] & 4) == 0) std::memset(area + kHighHalves, 0, size_t{16} * 16);
  area[kSavedParts] |= 4;
  const auto* code = static_cast<const uint8_t*>(fault->si_addr);
  const auto is_product = [&] {
    return code[0] == 0xC4 && (code[1] & 0x1F) == 2 && (code[2] & 0x87) == 5 && (code[3] & ~2) == 0x50 &&
           code[4] >= 0xC0;
  };
  if (!is_product()) std::abort();
  for (; is_product(); code += 5, machine.gregs[REG_RIP] += 5) {
    const int target = (code[4] >> 3 & 7) + (~code[1] >> 4 & 8);
    const int second = (code[4] & 7) + (~code[1] >> 2 & 8);
    (code[3] == 0x50 ? add_products<uint8_t, int8_t>
                     : add_products<int16_t, int16_t>)(area, target, ~code[2] >> 3 & 15, second);
  }
}

}  // namespace

bool emulate(std::string_view isa) {
  struct sigaction action = {};
  action.sa_sigaction = carry_out;
  action.sa_flags = SA_SIGINFO;
  return isa == "avxvnni" && __builtin_cpu_supports("avx2") != 0 && sigaction(SIGILL, &action, nullptr) == 0;
}
#else
bool emulate(std::string_view /*isa*/) { return false; }
#endif

}  // namespace stridewise::cpu
