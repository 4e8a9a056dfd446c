// What makes two rows measurements of the same thing.
#pragma once

#include <array>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "lab/rows/row.h"

namespace stridewise {

/// Keys and values in one spelling. A key at its default is left out, so a row that is older than a key
/// matches one that leaves it alone.
using PointSettings = std::map<std::string, std::string>;

/// Dimensions that say what a build made of the settings. They explain a step, and start no new series.
inline constexpr std::array kWhatRanKeys = {
    "backend",      "isa",       "threads",        "attention_kernel", "matmul_kernel",  "weight_format",
    "cache_format", "fallbacks", "fusion_verdict", "prefill_fusion",   "generate_fusion"};

/// The row's settings and machine: not its run's name, build, paths or time, nor what a build made of them.
PointSettings settings_of_row(const Row& row);

/// The same, but with `auto` where the config left the back end, instruction set or threads to the build.
PointSettings asked_settings_of_row(const Row& row);

/// The value as the config would spell it, or as it is if the config would refuse it.
std::string canonical_setting(const std::string& key, const std::string& value);

/// The value, or the default that its absence stands for.
std::string setting_or_default(const PointSettings& settings, const std::string& key);

/// Whether a point's value for this key is known only once it has run, so that a failed row may lack it.
bool known_only_after_running(const std::string& key);

/// The keys whose values are not the same in all.
std::vector<std::string> varying_keys(std::span<const PointSettings* const> all);

/// `key=value` for each of `keys`.
std::string settings_text(const PointSettings& settings, std::span<const std::string> keys);

}  // namespace stridewise
