#include "xla/pjrt/gpu_traits.h"

#include <algorithm>
#include <cstdlib>
#include <string>

#include "xla/pjrt/surroundings.h"

namespace stridewise::xla {
namespace {

// From `message { major: 9 minor: 22 }` in a proto's text, which leaves out a field that is 0.
std::optional<int> version_field(std::string_view proto, std::string_view message, std::string_view field) {
  const size_t start = proto.find(message);
  if (start == std::string_view::npos) return std::nullopt;
  const std::string fields(proto.substr(start, proto.find('}', start) - start));
  const size_t at = fields.find(field);
  return at == std::string::npos ? 0 : static_cast<int>(std::strtol(&fields[at + field.size()], nullptr, 10));
}

}  // namespace

std::optional<GpuTraits> gpu_traits(const Target& target) {
  const auto version = [&](std::string_view message, int major, int minor) -> std::optional<int> {
    const std::optional<int> first = version_field(target.gpu_config, message, "major:");
    if (first.value_or(0) == 0) return std::nullopt;
    return *first * major + version_field(target.gpu_config, message, "minor:").value_or(0) * minor;
  };
  const std::optional<int> capability = version("cuda_compute_capability", 10, 1);
  if (!capability) return std::nullopt;
  return GpuTraits{*capability, version("dnn_version_info", 10000, 100)};
}

int parse_capability(std::string_view capability) {
  const std::string text(capability);
  char* rest = nullptr;
  const auto major = std::strtol(text.c_str(), &rest, 10);
  const auto minor = *rest == '.' ? std::strtol(rest + 1, nullptr, 10) : 0;
  return static_cast<int>(10 * std::clamp(major, 0L, 99L) + std::clamp(minor, 0L, 9L));
}

GpuTraits attached_gpu_traits(std::string_view capability) {
  return {parse_capability(capability), loaded_cudnn_version()};
}

}  // namespace stridewise::xla
