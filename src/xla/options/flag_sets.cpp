#include "xla/options/flag_sets.h"

#include <algorithm>

#include "base/error.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

const FlagGroup& group_named(const std::string& name) {
  std::vector<std::string> names;
  for (const FlagGroup& group : flag_groups()) {
    if (to_lower(name) == group.name || to_lower(name) == to_lower(group.maxtext_name)) return group;
    names.emplace_back(group.name);
  }
  throw InputError("flag_groups: there is no group {}; did you mean {}? `stridewise flags --list` shows them",
                   name, nearest(to_lower(name), names));
}

bool switches_on(std::span<const Flag> flags, const std::string& name) {
  return std::ranges::any_of(flags, [&](const Flag& flag) {
    const std::string value = to_lower(flag.value.value_or("true"));
    return flag.name == name && (value == "true" || value == "enabled");
  });
}

/// Why two groups cannot both hold; empty if they can.
std::string disagreement(std::span<const Flag> first, std::span<const Flag> second) {
  for (const Flag& flag : first) {
    const auto other = std::ranges::find(second, flag.name, &Flag::name);
    if (other == second.end() || other->value == flag.value) continue;
    return fmt::format("{} is {} in one and {} in the other", flag.name, flag.value.value_or(""),
                       other->value.value_or(""));
  }
  // MaxText's group for both collectives asks for all-reduce on the TensorCore without the flag that fuses
  // it.
  const auto both_ways = [](std::span<const Flag> tensor_core, std::span<const Flag> sparse_core) {
    return switches_on(tensor_core, "xla_enable_async_all_reduce") &&
           switches_on(sparse_core, "xla_tpu_enable_sparse_core_collective_offload_all_reduce");
  };
  return both_ways(first, second) || both_ways(second, first)
             ? "all-reduce cannot be both fused and offloaded"
             : "";
}

}  // namespace

bool is_in_scope(std::string_view scope, const FlagAudience& audience) {
  return std::ranges::any_of(split(scope, ' '), [&](const std::string& word) {
    if (audience.platform != Platform::tpu) return word == "gpu" && audience.platform == Platform::cuda;
    return word == "tpu" || (word == "multi" && audience.several_slices) ||
           (!word.empty() && word == audience.version);
  });
}

std::vector<Flag> flags_for(std::span<const FlagRule> rules, const FlagAudience& audience) {
  std::vector<Flag> flags;
  for (const FlagRule& rule : rules) {
    if (is_in_scope(audience.era_2024 ? rule.in_2024 : rule.now, audience))
      flags.push_back({rule.name, std::string(rule.value)});
  }
  return flags;
}

std::vector<const FlagGroup*> choose_groups(std::span<const std::string> names,
                                            const FlagAudience& audience) {
  std::vector<const FlagGroup*> groups;
  std::vector<std::string> conflicts;
  for (const std::string& name : names) {
    const FlagGroup& group = group_named(name);
    if (std::ranges::count(groups, &group) > 0) continue;
    for (const FlagGroup* earlier : groups) {
      const std::string why =
          disagreement(flags_for(earlier->rules, audience), flags_for(group.rules, audience));
      if (!why.empty())
        conflicts.push_back(fmt::format("{} conflicts with {} ({})", earlier->name, group.name, why));
    }
    groups.push_back(&group);
  }
  if (!conflicts.empty()) throw InputError("flag_groups: {}; keep one of each pair", join(conflicts, "; "));
  return groups;
}

std::vector<std::string> excluding_flags(std::span<const Flag> flags) {
  std::vector<std::string> pairs;
  for (const std::string collective : {"all_gather", "all_reduce", "reduce_scatter"}) {
    const std::string fused = "xla_tpu_enable_async_collective_fusion_fuse_" + collective;
    const std::string offloaded = "xla_tpu_enable_sparse_core_collective_offload_" + collective;
    if (switches_on(flags, fused) && switches_on(flags, offloaded))
      pairs.push_back(fmt::format("{} and {}", fused, offloaded));
  }
  return pairs;
}

}  // namespace stridewise::xla
