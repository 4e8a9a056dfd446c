#include "model/hf_rope.h"

#include <algorithm>
#include <cmath>

#include "base/text.h"
#include "model/rope.h"

namespace stridewise {
namespace {

constexpr std::string_view kOriginalContext = "original_max_position_embeddings";
constexpr std::string_view kPartial = "partial_rotary_factor";

// The parameters of one kind of layer, with its `rope_theta`.
HfFields rope_fields(const HfFields& fields, const Family& family, bool is_windowed) {
  const bool has_own = is_windowed && family.window_theta > 0;
  Json merged = Json::object();
  std::string_view source = "rope_parameters";
  for (const std::string_view key : {"rope_parameters", "rope_scaling"}) {
    const HfFields stated = fields.object(key);
    const Json* part = &fields.value(key);
    if (std::ranges::any_of(*part, &Json::is_object)) {
      if (family.window_theta == 0) fields.refuse(key, "all layers of this family share one RoPE");
      const std::string_view kind = is_windowed ? "sliding_attention" : "full_attention";
      if (stated.has(kind) && !stated.value(kind).is_object()) stated.mistyped(kind, "an object");
      part = &stated.value(kind);
    } else if (has_own) {
      continue;
    }
    if (part->empty()) continue;
    const Json theta = field_of(merged, "rope_theta");
    merged = *part;
    if (field_of(merged, "rope_theta").is_null()) merged["rope_theta"] = theta;
    source = key;
  }
  const std::string_view theta =
      has_own ? fields.first_of({"rope_local_base_freq", "rope_theta"}) : "rope_theta";
  if (field_of(merged, "rope_theta").is_null()) merged["rope_theta"] = fields.positive(theta);
  return {merged, fmt::format("{}: {}", fields.source(), source)};
}

void apply_hf_yarn(const HfFields& stated, float factor, Rope& rope, LayerSpec& layer) {
  apply_yarn_scaling(rope, {factor, stated.nonzero_or("beta_fast", 32), stated.nonzero_or("beta_slow", 1),
                            !stated.has("truncate") || stated.flag("truncate")});
  const float weight = stated.nonzero_or("mscale", 0);
  const float all_dims = stated.nonzero_or("mscale_all_dim", 0);
  const bool has_both = weight > 0 && all_dims > 0;
  rope.amplitude = stated.positive_or(
      "attention_factor",
      has_both ? yarn_amplitude(factor, weight) / yarn_amplitude(factor, all_dims) : yarn_amplitude(factor));
  if (layer.mixer == Mixer::latent_attention)
    layer.attention.query_scale *= yarn_amplitude(factor, all_dims) * yarn_amplitude(factor, all_dims);
}

void apply_long_rope(const HfFields& stated, float factor, Rope& rope) {
  rope.long_frequencies =
      divided_frequencies(rope, stated.numbers("long_factor"), "long_factor", stated.source());
  rope.frequencies =
      divided_frequencies(rope, stated.numbers("short_factor"), "short_factor", stated.source());
  const float growth = std::log(std::max(factor, 1.0F)) / std::log(static_cast<float>(rope.original_context));
  rope.amplitude = stated.positive_or("attention_factor", std::sqrt(1 + growth));
}

std::string rope_type(const HfFields& stated) {
  const std::string_view key = stated.first_of({"rope_type", "type"});
  if (!stated.has(key) && stated.has("factor"))
    stated.mistyped("rope_type", "linear, llama3, yarn or longrope");
  std::string type = stated.has(key) ? stated.text(key) : "default";
  if (type == "su" || (type == "yarn" && stated.has("long_factor"))) return "longrope";  // its earlier names
  if (!is_among(type, {"default", "linear", "llama3", "yarn", "longrope", "proportional"}))
    stated.refuse(key, "the types are default, linear, llama3, yarn, longrope and proportional");
  return type;
}

Rope hf_rope(const HfFields& fields, const HfFields& stated, bool may_be_partial, int context,
             LayerSpec& layer) {
  const std::string type = rope_type(stated);
  const bool is_proportional = type == "proportional";
  const HfFields& share_holder = stated.has(kPartial) ? stated : fields;
  const double share = share_holder.has(kPartial) && share_holder.positive(kPartial) > 0
                           ? share_holder.value(kPartial).get<double>()
                           : 1;
  if (share > 1 || (share != 1 && !may_be_partial && !is_proportional))
    share_holder.refuse(kPartial, "this family turns the whole head");
  const int head =
      layer.mixer == Mixer::latent_attention ? layer.latent.rotary_dim : layer.attention.head_dim;
  const auto turned = static_cast<int>(head * share);
  const float slowdown = type == "linear"  ? stated.positive("factor")
                         : is_proportional ? stated.positive_or("factor", 1)
                                           : 1;
  Rope rope =
      plain_rope(is_proportional ? head : turned, stated.positive("rope_theta"), slowdown, fields.source());
  if (is_proportional) std::fill(rope.frequencies.begin() + turned / 2, rope.frequencies.end(), 0.0F);

  const NamedSize original =
      fields.size_or(kOriginalContext, stated.size_or(kOriginalContext, context).value);
  rope.query_growth = stated.nonzero_or("llama_4_scaling_beta", 0);
  if (type == "llama3") {
    apply_llama3_scaling(rope, {stated.positive("factor"), stated.positive("low_freq_factor"),
                                stated.positive("high_freq_factor"), static_cast<float>(original.value)});
  }
  if (type != "yarn" && type != "longrope" && rope.query_growth == 0) return rope;
  rope.original_context = checked_size(original, 2, kMostPositions, fields.source());
  const float factor = stated.positive_or(
      "factor", static_cast<float>(std::max(context, 1)) / static_cast<float>(rope.original_context));
  if (type == "yarn") apply_hf_yarn(stated, factor, rope, layer);
  if (type == "longrope") apply_long_rope(stated, factor, rope);
  return rope;
}

}  // namespace

void set_hf_ropes(const HfFields& fields, const Family& family, Architecture& model) {
  fields.has(kPartial);  // which files repeat beside RoPE's own
  for (LayerSpec& layer : model.layers) {
    if (layer.is_recurrent()) continue;
    const HfFields stated = rope_fields(fields, family, layer.attention.window > 0);
    layer.attention.rope =
        add_rope(model, hf_rope(fields, stated, family.takes(kPartial), model.trained_context, layer));
    stated.warn_of_unread_fields();
  }
}

}  // namespace stridewise
