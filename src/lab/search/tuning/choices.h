// What the tuner may change: the built-in keys, and the config's `sweep.KEY=` axes.
#pragma once

#include <string>
#include <vector>

#include "config/config.h"
#include "engine/engine.h"
#include "lab/measure/setup.h"

namespace stridewise {

/// Settings that exclude each other, and so race each other.
struct Choice {
  std::string name;
  std::vector<Overrides> options;

  bool sets(std::string_view key) const;
};

/// `base`, with the keys of `change` replaced or added.
Overrides merged(Overrides base, const Overrides& change);

/// Every option of the first with every option of the second, which changes faster.
Choice crossed(const Choice& first, const Choice& second);

Choice choice_of_key(const std::string& key, const std::vector<std::string>& values);

/// The choice, beginning with the config's own values.
Choice including_start(Choice choice, const Config& config);

/// A choice for each of the config's groups of axes.
std::vector<Choice> given_choices(const Config& config);

/// Whether the choice changes the batch or the lengths.
bool sizes_the_work(const Choice& choice);

/// The 24 orders, those with `dim` or `seq` innermost first, since a short budget may not reach the end.
std::vector<AxisOrder> orders_by_promise();

/// The built-in choices, less those that a given one covers and those that cannot matter to this engine.
struct BuiltInChoices {
  std::vector<Choice> before_caches;
  std::vector<Choice> caches;  ///< the one that holds more tokens first
  std::vector<Choice> after_caches;
};

BuiltInChoices built_in_choices(const BenchSetup& start, const EngineInfo& engine,
                                const std::vector<Choice>& given);

/// Whether the engine lists every key of the choice as having no effect.
bool has_no_effect(const Choice& choice, const EngineInfo& engine);

}  // namespace stridewise
