// cuDNN's limits are those that JAX checks in jax/_src/cudnn/fused_attention_stablehlo.py, and MaxText's keys
// those of its layers/attention_op.py.
#include "xla/fusion/advice.h"

#include <fmt/format.h>

#include <algorithm>

#include "xla/pjrt/gpu_traits.h"

namespace stridewise::xla {
namespace {

int capability_in_name(std::string_view name) {
  constexpr std::string_view kMark = ".sm_";
  const size_t at = name.find(kMark);
  return at == std::string_view::npos ? 0 : parse_capability(name.substr(at + kMark.size()));
}

bool is_in_flax(const AttentionSite& site) {
  const std::string& library = site.provenance.library.file;
  const fs::path file = library.empty() ? site.provenance.source.file : library;
  return file.filename() == "attention.py" && file.string().find("flax/") != std::string::npos;
}

void add_cause(Advice& advice, const char* cause, std::string sentence) {
  advice.causes.emplace_back(cause);
  advice.sentences.push_back(std::move(sentence));
}

void advise_for_cuda(const AttentionSite& site, int capability, Advice& advice) {
  const AttentionTraits& traits = site.traits;
  if (capability > 0 && capability < kAmpere) {
    return add_cause(advice, "old_gpu",
                     "cuDNN's attention needs compute capability 8.0, which this GPU lacks: use an A100, an "
                     "L4 or a later one.");
  }
  if (traits.wide) {
    add_cause(
        advice, "float32",
        "Queries or keys are float32, which cuDNN does not take: cast q, k and v to bfloat16 or float16 "
        "(dtype=bfloat16 in MaxText or Stridewise).");
  }
  const int head = traits.head_size;
  const bool is_before_hopper = capability > 0 && capability < kHopper;
  const int largest = is_before_hopper ? sure_cudnn_head(capability) : kLargestCudnnHead;
  if (head > largest) {
    add_cause(
        advice, "head_size",
        fmt::format("The head size is {}, and cuDNN takes at most {}{}: use more and smaller heads, or a "
                    "Pallas kernel such as "
                    "jax.experimental.pallas.ops.gpu.attention.mha (attention=flash in MaxText).",
                    head, largest, is_before_hopper ? " on this GPU" : ""));
  } else if (head % 8 != 0) {
    add_cause(
        advice, "head_size",
        fmt::format(
            "The head size is {0}, and cuDNN needs a multiple of 8: pad q, k and v with zeros to {1}, pass "
            "scale={0}**-0.5 and cut the result back, or choose head_dim={1}.",
            head, (head + 7) / 8 * 8));
  } else if (head > sure_cudnn_head(capability)) {
    advice.sentences.push_back(fmt::format(
        "With a head size of {}, cuDNN needs an H100 or H200; on later GPUs, only some versions take it.",
        head));
  }
  if (traits.capped) {
    add_cause(advice, "capped_scores",
              "The scores are capped by a tanh, which cuDNN cannot do: call "
              "tokamax.dot_product_attention(q, k, v, logits_soft_cap=CAP), or do without the cap.");
  }
  if (traits.capped || head > largest) return;

  advice.sentences.emplace_back(
      traits.by_jax_nn && !is_in_flax(site)
          ? R"(Pass implementation="cudnn" to jax.nn.dot_product_attention, whose default is never fused.)"
          : R"(Call jax.nn.dot_product_attention(q, k, v, implementation="cudnn") in place of the two products and the softmax, which XLA does not fuse.)");
  if (traits.single_query) {
    add_cause(
        advice, "single_query",
        "For a step of decoding, give the cache's lengths as key_value_seq_lengths, and not is_causal.");
    advice.sentences.emplace_back(
        "In MaxText, set attention=cudnn_flash_jax; in Stridewise, attention=cudnn_flash_te.");
  } else {
    advice.sentences.emplace_back("In MaxText or Stridewise, set attention=cudnn_flash_te.");
  }
}

void advise_for_tpu(const AttentionSite& site, Advice& advice) {
  const AttentionTraits& traits = site.traits;
  if (traits.single_query) {
    add_cause(advice, "single_query",
              "For a step of decoding on a TPU, call the Pallas kernel paged_attention or "
              "ragged_paged_attention of "
              "jax.experimental.pallas.ops.tpu. In MaxText, set use_ragged_attention=true.");
  } else {
    advice.sentences.push_back(
        fmt::format("On a TPU, {} not fused: call a Pallas kernel of jax.experimental.pallas.ops.tpu, "
                    "splash_attention.make_splash_mha or flash_attention.flash_attention, on sequences "
                    "padded to a multiple of 128. "
                    "In MaxText, set attention=flash.",
                    traits.by_jax_nn ? "jax.nn.dot_product_attention is" : "two products and a softmax are"));
  }
  if (traits.capped) {
    add_cause(
        advice, "capped_scores",
        "Splash and paged attention cap the scores if given attn_logits_soft_cap; flash_attention cannot.");
  }
}

}  // namespace

Hardware hardware_of(const Target& target) {
  return {platform_name(target.platform), gpu_traits(target).value_or(GpuTraits{}).capability};
}

// `module_0007.jit_step.sm_9.0a_gpu_after_optimizations.txt`
Hardware hardware_of(const fs::path& file, const ModuleCensus& module) {
  const std::string name = file.filename();
  const auto has = [&](std::string_view part) { return name.find(part) != std::string::npos; };
  if (has(".cpu_after_optimizations")) return {"cpu"};
  if (has("gpu_after_optimizations"))
    return has(".gfx") ? Hardware{"rocm"} : Hardware{"cuda", capability_in_name(name)};
  if (module.attention.accelerator) return {platform_name(*module.attention.accelerator)};
  return {module.optimized && module.attention.has_attention() ? "cpu" : ""};
}

Advice advise(const AttentionSite& unfused, const Hardware& hardware) {
  const std::string_view platform = hardware.platform;
  Advice advice{.causes = {unfused.traits.by_jax_nn ? "xla_implementation" : "plain_softmax"}};
  if (platform == "cpu") {
    add_cause(advice, "cpu",
              "A CPU has no fused kernel: give the program's StableHLO and target=h100 to check it for a "
              "GPU, where the rest applies.");
  }
  if (platform.empty())
    advice.sentences.emplace_back("The module does not show its platform. For an NVIDIA GPU:");
  if (platform == "rocm") {
    advice.sentences.emplace_back(
        "On an AMD GPU, call Transformer Engine's DotProductAttention with NVTE_FUSED_ATTN=1, in bfloat16 or "
        "float16. In MaxText, set attention=cudnn_flash_te.");
  } else if (platform != "tpu") {
    advise_for_cuda(unfused, hardware.capability, advice);
  }
  if (platform == "tpu" || platform.empty()) advise_for_tpu(unfused, advice);
  if (is_in_flax(unfused)) {
    advice.sentences.emplace_back(
        "Flax's own attention is not fused: give the layer an attention_fn that makes the call.");
  }
  return advice;
}

}  // namespace stridewise::xla
