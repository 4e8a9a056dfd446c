#include "model/gguf_rope.h"

#include "base/text.h"
#include "model/diagnosis.h"
#include "model/rope.h"

namespace stridewise {
namespace {

// Empty if the file has no such tensor.
std::vector<float> divided_by_tensor(const Rope& rope, const StoredTensors& tensors,
                                     const std::string& name) {
  const auto found = tensors.find(name);
  if (found == tensors.end()) return {};
  const StoredTensor& stored = found->second;
  if (stored.type != ElementType::f32 || stored.shape != std::vector<int64_t>{rope.pairs()})
    reject_damaged(stored.file->path(), name + " is not one F32 for each pair of a head");
  std::vector<float> divisors(rope.frequencies.size());
  stored.file->read(stored.offset, divisors.size() * sizeof(float), divisors.data());
  return divided_frequencies(rope, std::vector<double>(divisors.begin(), divisors.end()), name,
                             stored.file->path().string());
}

// Returns the factor for the scores.
float apply_gguf_yarn(GgufFields& fields, const Family& family, float factor, Rope& rope) {
  apply_yarn_scaling(rope,
                     {factor, fields.positive_or("rope.scaling.yarn_beta_fast", 32),
                      fields.positive_or("rope.scaling.yarn_beta_slow", 1),
                      fields.size_or("rope.scaling.yarn_truncate", family.clamps_swiglu ? 0 : 1).value != 0});
  // This is transformers' `mscale_all_dim`, which equals its `mscale`. For latent attention it is a tenth of
  // that.
  const float all_dims = fields.positive_or("rope.scaling.yarn_log_multiplier", 0);
  rope.amplitude *=
      fields.positive_or("rope.scaling.yarn_attn_factor", all_dims > 0 ? 1 : yarn_amplitude(factor));
  const float sharpening =
      family.layer.mixer == Mixer::latent_attention ? yarn_amplitude(factor, 10 * all_dims) : 1;
  return sharpening * sharpening;
}

Rope scaled_rope(GgufFields& fields, const StoredTensors& tensors, const Architecture& model, int channels,
                 float& score_factor) {
  const std::string type = fields.text_or("rope.scaling.type", "linear");
  if (!is_among(type, {"none", "linear", "yarn", "longrope"})) {
    throw InputError(
        "{}: rope.scaling.type = \"{}\" is not supported; the types are none, linear, yarn and longrope",
        fields.source(), type);
  }
  if (type == "yarn" && !fields.has("rope.scaling.factor"))
    throw InputError("{}: its yarn has no rope.scaling.factor; convert the model again", fields.source());
  const float factor = fields.positive_or("rope.scaling.factor", fields.positive_or("rope.scale_linear", 1));
  Rope rope = plain_rope(channels, fields.positive_or("rope.freq_base", 10000), type == "linear" ? factor : 1,
                         fields.source());
  rope.amplitude = fields.positive_or("rope.scaling.attn_factor", 1);
  rope.query_growth = fields.positive_or("attention.temperature_scale", 0);
  rope.long_frequencies = divided_by_tensor(rope, tensors, "rope_factors_long.weight");
  const NamedSize original = fields.size_or("rope.scaling.original_context_length", model.trained_context);
  if (type == "yarn" || rope.query_growth > 0 || !rope.long_frequencies.empty())
    rope.original_context = checked_size(original, 2, kMostPositions, fields.source());
  if (type == "yarn") score_factor = apply_gguf_yarn(fields, family_of(model), factor, rope);
  for (const char* name : {"rope_factors_short.weight", "rope_freqs.weight"}) {
    if (tensors.contains(name)) rope.frequencies = divided_by_tensor(rope, tensors, name);
  }
  rope.llama3 = tensors.contains("rope_freqs.weight") && rope.frequencies.back() > 0;
  return rope;
}

}  // namespace

void set_gguf_ropes(GgufFields& fields, const StoredTensors& tensors, Architecture& model) {
  const Family& family = family_of(model);
  const bool has_gaps = family.takes("no_rope_layer_interval");
  fields.has("rope.dimension_sections");  // all sections have the same position in a text
  std::map<std::pair<bool, int>, std::pair<int, float>>
      by_kind;  // each is made once, as its tensors may be far away
  for (int index = 0; index < model.depth(); ++index) {
    LayerSpec& layer = model.layers[index];
    AttentionSpec& attention = layer.attention;
    if (layer.is_recurrent() || fields.size_in_layer("attention.rope_pattern", index,
                                                     has_gaps && is_full_in_pattern(index, 4) ? 0 : 1)
                                        .value == 0)
      continue;
    const bool has_own = attention.window > 0 && family.window_theta > 0;
    const int head = layer.mixer == Mixer::latent_attention ? layer.latent.rotary_dim : attention.head_dim;
    const char* count = has_own ? "rope.dimension_count_swa" : "rope.dimension_count";
    if (!family.takes("partial_rotary_factor")) fields.expect(count, head);
    const int channels = checked_size(fields.size_or(count, head), 2, head, fields.source());
    const auto [made, is_new] = by_kind.try_emplace({has_own, channels}, 0, 1.0F);
    auto& [rope, score_factor] = made->second;
    if (is_new) {
      rope = add_rope(
          model, has_own ? plain_rope(channels, fields.positive_or("rope.freq_base_swa", family.window_theta),
                                      1, fields.source())
                         : scaled_rope(fields, tensors, model, channels, score_factor));
    }
    attention.rope = rope;
    attention.query_scale *= score_factor;
  }
}

}  // namespace stridewise
