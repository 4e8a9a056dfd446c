// What decides which of cuDNN's calls a GPU can make.
#pragma once

#include <optional>
#include <string_view>

#include "xla/target.h"

namespace stridewise::xla {

inline constexpr int kAmpere = 80;
inline constexpr int kHopper = 90;
inline constexpr int kLargestCudnnHead = 256;

/// The largest head that every version of cuDNN takes. After Hopper, only some take a larger one.
constexpr int sure_cudnn_head(int capability) { return capability == kHopper ? kLargestCudnnHead : 128; }

struct GpuTraits {
  int capability = 0;        ///< 90 for compute capability 9.0
  std::optional<int> cudnn;  ///< 91100 for version 9.11.0; 0 if it is missing, and empty if unknown
};

/// From the target's description; empty if that is no NVIDIA GPU's.
std::optional<GpuTraits> gpu_traits(const Target& target);

/// 90 for a text that starts with "9.0".
int parse_capability(std::string_view capability);

/// For a device with this `compute_capability`, such as "9.0", and the cuDNN that the process has loaded.
GpuTraits attached_gpu_traits(std::string_view capability);

}  // namespace stridewise::xla
