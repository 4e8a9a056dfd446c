// Flags with their origins, and what can be wrong with them.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "xla/options/flag_words.h"

namespace stridewise::xla {

/// From the weakest to the strongest.
enum class FlagSource { defaults, group, variable, key };

struct SourcedFlag {
  Flag flag;
  Channel channel = Channel::xla;
  FlagSource source = FlagSource::variable;
  std::string origin;  ///< "default for v6e", "group host_offload", "XLA_FLAGS", "key"
};

using SourcedFlags = std::vector<SourcedFlag>;

/// The flags of one channel.
std::vector<Flag> flags_in(const SourcedFlags& flags, Channel channel);

enum class Problem {
  // Faults: the process would end, or a flag would be lost.
  bad_value,
  removed,
  misspelt,
  unknown,
  malformed,
  dropped,
  unreadable,
  wrong_variable,
  blank,
  // Warnings.
  no_effect,
  deprecated,
  unverified,
};

std::string_view problem_name(Problem problem);

struct Finding {
  Problem problem{};
  std::string origin;
  std::string word;  ///< what was given
  std::string message;
  std::optional<Flag> meant;  ///< where there can be no doubt of it

  bool is_fault() const { return problem < Problem::no_effect; }
  /// "XLA_FLAGS: --name=1: message", on one line.
  std::string text() const;
};

using Findings = std::vector<Finding>;

Finding finding_about(const SourcedFlag& given, Problem problem, std::string message);

/// Line ends and other control characters as `\n` or `\x1b`.
std::string on_one_line(std::string_view text);

}  // namespace stridewise::xla
