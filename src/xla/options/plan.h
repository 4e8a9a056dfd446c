// Putting a launch's flags together from the defaults, the groups, the user's variables and the config's
// keys.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "config/config.h"
#include "xla/options/referee.h"
#include "xla/target.h"

namespace stridewise::xla {

/// What the user has in each variable.
using FlagVariables = std::map<Channel, std::string>;

FlagVariables flag_variables_now();

/// Every flag that was asked for, each in the channel that reads it, from the weakest source to the
/// strongest. Warns of what cannot take effect, and throws one InputError with every fault.
SourcedFlags plan_flags(const Config& config, const std::optional<Target>& target,
                        const FlagVariables& variables, Referee& referee);

/// Each flag once, in the place of its first mention and with the strongest source's value.
SourcedFlags winning_flags(const SourcedFlags& flags);

/// Everything that is wrong with the variables and with the config's own flags. Nothing is mended.
Findings check_flags(const Config& config, const std::optional<Target>& target,
                     const FlagVariables& variables, Referee& referee);

struct MendedFlags {
  FlagVariables variables;
  Findings left_out;  ///< faults whose right form cannot be known
};

/// The variables with every flag in the one that reads it, and with misspelt names, malformed words and truth
/// values put right.
MendedFlags mend_flags(const FlagVariables& variables, Referee& referee);

}  // namespace stridewise::xla
