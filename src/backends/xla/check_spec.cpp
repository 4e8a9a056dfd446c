// What the programs cannot do at all, and what they do otherwise than was asked.
#include <algorithm>

#include "backends/xla/attention.h"
#include "backends/xla/mesh.h"
#include "backends/xla/programs.h"
#include "backends/xla/storage.h"
#include "base/error.h"
#include "engine/cache_sizes.h"

namespace stridewise::xla {
namespace {

void check_cudnn(const ProgramSpec& spec) {
  const Architecture& model = spec.architecture;
  const auto refuse = [](const std::string& cause) {
    throw InputError("attention=cudnn_flash_te {}; use attention=dot_product or flash", cause);
  };
  if (spec.platform != Platform::cuda)
    refuse(fmt::format("needs a CUDA GPU, and this is a {}", spec.platform == Platform::tpu ? "TPU" : "CPU"));
  for (const LayerSpec& layer : model.layers) {
    const AttentionSpec& attention = layer.attention;
    if (attention.cap > 0) refuse("cannot cap attention scores, as this model does");
    if (attention.sinks) refuse("has no attention sinks, as this model has");
    if (attention.head_dim % 8 != 0 || attention.head_dim > 256)
      refuse(fmt::format("needs a head_dim that is a multiple of 8 up to 256, and this model's is {}",
                         attention.head_dim));
  }
  if (spec.engine.dtype == ElementType::f32)
    throw InputError("attention=cudnn_flash_te cannot run in dtype=float32; use dtype=bfloat16 or float16");
}

}  // namespace

std::vector<std::string> check_spec(const ProgramSpec& spec) {
  std::vector<std::string> notes = Mesh(spec).replication_notes(spec.architecture, spec.engine.slots);
  if (spec.engine.attention == AttentionChoice::cudnn_flash_te) {
    check_cudnn(spec);
    if (const std::optional<std::string> obstacle = cudnn_step_obstacle(spec.engine))
      notes.push_back("cuDNN fuses only the prefill's attention, and steps use dot_product: " + *obstacle);
  }
  if (spec.weights.scan_layers && spec.architecture.depth() > 1 && !has_layer_loop(spec)) {
    ProgramSpec unquantized = spec;
    unquantized.weights.rules.clear();
    notes.push_back(std::string("the layers are unrolled despite scan_layers: ") +
                    (has_layer_loop(unquantized) ? "quant_cfg_path quantizes them differently"
                                                 : "this model's are of several kinds"));
  }
  std::ranges::move(cache_notes(spec.architecture, spec.engine), std::back_inserter(notes));
  const auto four_bits = [](const QuantizationRule& rule) { return rule.quantization.weight_bits == 4; };
  if (storage_type(spec.platform, Type::s4) != Type::s4 &&
      (spec.engine.key_type == CacheType::int4 || spec.engine.value_type == CacheType::int4 ||
       std::ranges::any_of(spec.weights.rules, four_bits)))
    notes.emplace_back("on XLA's CPU plugin a 4-bit value takes a byte, though sizes count half of one");
  if (!is_float(spec.stored_type) && !spec.weights.weight_dtype) {
    notes.push_back(
        fmt::format("the file's {} weights are decoded: what `quantization` leaves out is held in bf16",
                    stridewise::type_name(spec.stored_type)));
  }
  return notes;
}

}  // namespace stridewise::xla
