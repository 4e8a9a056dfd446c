#include "model/hf_quantization.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"
#include "model/hf_fields.h"

namespace stridewise {
namespace {

std::string lower_text(const HfFields& fields, std::string_view key) {
  return fields.has(key) ? to_lower(fields.text(key)) : "";
}

HfQuantization unsupported(const HfFields& fields, const std::string& what,
                           std::optional<ElementType> sized_as) {
  return {.type = sized_as,
          .refusal = fmt::format(
              "{}: {} is not supported; use the model in FP8, MXFP4, AWQ or GPTQ, as a GGUF file, or "
              "unquantized with quantization=int8 or int4",
              fields.source(), what)};
}

HfQuantization fp8_weights(const HfFields& fields, std::string_view block_key) {
  HfQuantization quantization = {.type = ElementType::fp8};
  if (!fields.has(block_key)) return quantization;
  const std::vector<double> block = fields.numbers(block_key);
  if (block.size() != 2 || std::ranges::min(block) < 1 || std::ranges::max(block) > kWidestMlp)
    fields.mistyped(block_key, "two sizes");
  quantization.block = {static_cast<int64_t>(block[0]), static_cast<int64_t>(block[1])};
  return quantization;
}

HfQuantization integer_weights(const HfFields& fields, std::string_view bits_key, WordPacking packing) {
  const int64_t bits = fields.size(bits_key).value;
  if (bits != 4 && (packing == WordPacking::awq || (bits != 2 && bits != 8)))
    return unsupported(fields, fmt::format("{} = {}", bits_key, bits),
                       bits < 4 ? ElementType::int4_g128 : ElementType::recoded);
  const int64_t group = fields.size_or(fields.first_of({"q_group_size", "group_size"}), -1).value;
  const bool is_reordered = fields.value("desc_act") == true && group > 0;
  const ElementType type = bits > 4 || is_reordered         ? ElementType::recoded
                           : group <= 0 || group % 128 == 0 ? ElementType::int4_g128
                                                            : ElementType::int4_g32;
  return {.type = type, .packing = packing, .bits = static_cast<int>(bits)};
}

// llm-compressor's and Model Optimizer's form.
HfQuantization grouped_weights(const HfFields& fields) {
  const Json& groups = fields.value("config_groups");
  if (!groups.is_object() || groups.empty()) {
    const std::string algorithm = lower_text(fields, "quant_algo");
    if (algorithm == "fp8") return {.type = ElementType::fp8};
    return unsupported(fields, "quant_algo = " + algorithm,
                       algorithm == "nvfp4" ? std::optional(ElementType::nvfp4) : std::nullopt);
  }
  const HfFields weights = fields.object("config_groups").object(groups.begin().key()).object("weights");
  for (const char* key : {"transform_config", "sparsity_config"}) {
    if (!fields.value(key).empty()) return unsupported(fields, key, std::nullopt);
  }
  if (!std::ranges::all_of(groups, [&](const Json& group) {
        return field_of(group, "weights") == field_of(groups.front(), "weights");
      }))
    return unsupported(fields, "a mixture of config_groups", std::nullopt);
  if (lower_text(weights, "type") == "float")
    return weights.value("num_bits") == 8 ? fp8_weights(weights, "block_structure")
                                          : unsupported(fields, "NVFP4", ElementType::nvfp4);
  if (lower_text(fields, "format") != "pack-quantized")
    return unsupported(fields, "format = " + lower_text(fields, "format"), ElementType::recoded);
  return integer_weights(weights, "num_bits", WordPacking::along_rows);
}

HfQuantization weights_of_method(const HfFields& fields) {
  const std::string method = lower_text(fields, "quant_method");
  const std::string format = lower_text(fields, fields.first_of({"checkpoint_format", "format", "version"}));
  if (method == "fp8" || method == "fbgemm_fp8") return fp8_weights(fields, "weight_block_size");
  if (method == "mxfp4") return {.type = ElementType::mxfp4, .only_experts = true};
  if (method == "compressed-tensors" || method == "modelopt") return grouped_weights(fields);
  if (method == "awq" && is_among(format, {"", "gemm"}))
    return integer_weights(fields, fields.first_of({"w_bit", "bits"}), WordPacking::awq);
  if (method == "gptq" && is_among(format, {"", "gptq", "gptq_v2"})) {
    HfQuantization quantization = integer_weights(fields, "bits", WordPacking::gptq);
    quantization.zero_shift = format == "gptq_v2" ? 0 : 1;
    return quantization;
  }
  if (method == "awq" || method == "gptq")
    return unsupported(fields, fmt::format("{} as {}", method, format), ElementType::int4_g128);
  std::optional<ElementType> sized_as;
  if (fields.value("load_in_4bit") == true) sized_as = ElementType::nf4;
  if (fields.value("load_in_8bit") == true) sized_as = ElementType::recoded;
  return unsupported(fields, fmt::format("quant_method = {:?}", method), sized_as);
}

}  // namespace

HfQuantization read_hf_quantization(const HfFields& config) {
  const std::string_view key = config.first_of({"compression_config", "quantization_config"});
  if (config.value(key).empty()) return {};
  const HfFields fields = config.object(key);
  HfQuantization quantization = weights_of_method(fields);
  const Json& spared = fields.value(fields.first_of({"ignore", "ignored_layers", "modules_to_not_convert"}));
  quantization.spares_attention = std::ranges::any_of(spared, [](const Json& module) {
    const std::string name = plain_text(module);
    return (name.ends_with("self_attn") || name.ends_with("self_attn*") || name.ends_with("q_proj")) &&
           name.find("vis") == std::string::npos && name.find("mtp") == std::string::npos;
  });
  return quantization;
}

}  // namespace stridewise
