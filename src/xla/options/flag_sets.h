// The default flags of each target, and the groups that users add by name.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "xla/options/flag_words.h"
#include "xla/target.h"

namespace stridewise::xla {

/// One flag of a set, and where it applies in each era: `tpu`, `gpu`, `multi` for several slices, or TPU
/// versions.
struct FlagRule {
  std::string name;
  std::string_view value;
  std::string_view now = "tpu gpu";
  std::string_view in_2024 = now;
};

struct FlagGroup {
  std::string_view name;
  std::string_view maxtext_name;  ///< in its xla_flags_library.py; also accepted
  std::string_view purpose;
  std::vector<FlagRule> rules;
  std::string_view scope = "tpu";  ///< where it has an effect, written as for a rule
  std::string_view warning;
};

/// What a set is chosen for.
struct FlagAudience {
  Platform platform = Platform::cpu;
  std::string version;
  bool several_slices = false;
  bool era_2024 = false;
};

bool is_in_scope(std::string_view scope, const FlagAudience& audience);

/// The flags of the rules that apply, in order.
std::vector<Flag> flags_for(std::span<const FlagRule> rules, const FlagAudience& audience);

/// AXLearn's for TPUs and JAX-Toolbox's for GPUs.
std::span<const FlagRule> default_rules();

std::span<const FlagGroup> flag_groups();

/// The groups of these names. Throws InputError for an unknown one, and with every pair that conflicts.
std::vector<const FlagGroup*> choose_groups(std::span<const std::string> names, const FlagAudience& audience);

/// Pairs among these flags that ask for a collective both in fusions and on SparseCore, as "a and b".
std::vector<std::string> excluding_flags(std::span<const Flag> flags);

}  // namespace stridewise::xla
