#include "backends/xla/attention_kernels.h"

#include <fmt/core.h>

#include <algorithm>

#include "backends/xla/arrays.h"

namespace stridewise::xla {
namespace {

// The limits are those that JAX checks. Windows came with 9.2.
std::optional<std::string> gpu_obstacle(const GpuTraits& gpu) {
  if (gpu.capability < kAmpere)
    return fmt::format("needs compute capability 8.0, and this GPU has {:.1f}", gpu.capability / 10.0);
  const int oldest = gpu.capability == 103 ? 91100 : 90200;
  if (gpu.cudnn.value_or(oldest) >= oldest) return std::nullopt;
  const auto text = [](int version) { return fmt::format("{}.{}", version / 10000, version / 100 % 100); };
  return fmt::format("needs cuDNN {} or later, and {} was found", text(oldest),
                     gpu.cudnn == 0 ? "none" : text(gpu.cudnn.value_or(0)));
}

bool wants_cudnn(const ProgramSpec& spec) {
  return spec.engine.attention == AttentionChoice::cudnn_flash_te ||
         (spec.engine.attention == AttentionChoice::autoselected && !cudnn_obstacle(spec));
}

}  // namespace

AttentionKernel prompt_kernel(const ProgramSpec& spec, int length) {
  if (spec.engine.attention == AttentionChoice::flash) return AttentionKernel::blockwise;
  if (wants_cudnn(spec) && length > 1) return AttentionKernel::cudnn;  // it refuses one query with one key
  const bool is_long =
      spec.engine.attention == AttentionChoice::autoselected && length > kLongestDotProductPrompt;
  return is_long ? AttentionKernel::blockwise : AttentionKernel::dot_product;
}

AttentionKernel step_kernel(const ProgramSpec& spec) {
  return wants_cudnn(spec) && !cudnn_step_obstacle(spec) ? AttentionKernel::cudnn : prompt_kernel(spec, 1);
}

std::optional<std::string> cudnn_obstacle(const ProgramSpec& spec) {
  if (spec.platform != Platform::cuda)
    return fmt::format("needs a CUDA GPU, and this is a {}", spec.platform == Platform::tpu ? "TPU" : "CPU");
  if (std::optional<std::string> obstacle = spec.gpu ? gpu_obstacle(*spec.gpu) : std::nullopt)
    return obstacle;
  const int largest_head = spec.gpu ? sure_cudnn_head(spec.gpu->capability) : kLargestCudnnHead;
  for (const LayerSpec& layer : spec.architecture.layers) {
    const AttentionSpec& attention = layer.attention;
    if (layer.is_recurrent()) continue;
    if (attention.cap > 0) return "cannot cap attention scores, as this model does";
    if (attention.head_dim % 8 != 0 || attention.head_dim > largest_head) {
      return fmt::format("needs a head_dim that is a multiple of 8 up to {}, and this model's is {}",
                         largest_head, attention.head_dim);
    }
  }
  if (spec.engine.dtype == ElementType::f32)
    return "cannot run in dtype=float32, only in bfloat16 or float16";
  return std::nullopt;
}

std::optional<std::string> cudnn_step_obstacle(const ProgramSpec& spec) {
  const EngineSettings& settings = spec.engine;
  const Type type = array_type(settings.dtype);
  if (array_type(settings.key_type) != type || array_type(settings.value_type) != type)
    return "it cannot read a quantized cache";
  if (settings.prefill_order.back() != kDimAxis || settings.ar_order.back() != kDimAxis)
    return "it needs both cache orders to end in 3, the head's dimension";
  if (settings.prefill_orders().are_apart() || settings.ar_orders().are_apart())
    return "it needs keys and values in the same order";
  if (settings.prefill_capacity < 2 || ring_lengths(spec).front() < 2)
    return "it needs room for two tokens in each cache";
  return std::nullopt;
}

}  // namespace stridewise::xla
