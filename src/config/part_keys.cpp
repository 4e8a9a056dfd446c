#include "config/part_keys.h"

#include <map>

#include "base/text.h"

namespace stridewise {
namespace {

/// The setting that gives a model the part.
struct Part {
  std::string_view key;
  std::string_view value;
};

const std::map<std::string, Part, std::less<>>& parts_by_key() {
  static const auto parts = [] {
    std::map<std::string, Part, std::less<>> all;
    const auto add = [&](const Part& part, std::string_view keys) {
      for (const std::string& key : split(keys, ' ')) all[key] = part;
    };
    add({"decoder_block", "deepseek"}, "kv_lora_rank qk_nope_head_dim qk_rope_head_dim v_head_dim mscale");
    add({"decoder_block", "qwen3_5"},
        "gdn_conv_kernel_dim gdn_num_key_heads gdn_num_value_heads gdn_key_head_dim gdn_value_head_dim");
    add({"rope_type", "yarn"},
        "rope_factor original_max_position_embeddings beta_fast beta_slow rope_truncate "
        "rope_attention_scaling");
    return all;
  }();
  return parts;
}

}  // namespace

bool is_part_key(std::string_view name) { return parts_by_key().contains(name); }

bool is_idle(std::string_view name, const ValueOf& value_of) {
  const auto found = parts_by_key().find(name);
  if (found == parts_by_key().end()) return false;
  const bool has_files = !value_of("model").empty() || !value_of("load_parameters_path").empty();
  return has_files || value_of(found->second.key) != found->second.value;
}

}  // namespace stridewise
