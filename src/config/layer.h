// Building and stacking the layers of a config.
#pragma once

#include <map>
#include <string>
#include <string_view>

#include "config/config.h"

namespace stridewise {

/// Collects one source's `name=value` pairs, where a name is a key, a legacy key or `sweep.KEY`.
class LayerBuilder {
 public:
  explicit LayerBuilder(Origin origin) : origin_(origin) {}

  /// Throws for an unknown name or a bad value. The last value of a name wins.
  void add(std::string_view name, std::string_view typed);

  const Layer& layer() const { return layer_; }

 private:
  Origin origin_;
  Layer layer_;
  std::map<std::string_view, std::string> spellings_;  ///< the name under which each key was given
};

/// A line for each key whose value would change the mathematics.
std::vector<std::string> unsupported_values(const Layer& layer);

/// A line for each axis of the mesh that no back end splits along. Only a command that runs a model minds.
std::vector<std::string> unbuilt_parallelism(const Layer& layer);

/// Throws one InputError for these faults and the two kinds above, so that one edit can mend them all.
[[noreturn]] void refuse_together(std::vector<std::string> faults, const Layer& layer);

Layer layer_of(const Overrides& pairs, Origin origin);

/// Whether `LayerBuilder::add` takes this name.
bool is_known_name(std::string_view name);

/// Lays `upper` over `lower`. A single value in `upper` also ends a sweep over its key in `lower`.
void overlay(Layer& lower, const Layer& upper);

/// The layer's value for a key, or else the default.
std::string_view value_in(const Layer& layer, std::string_view key);

/// Whether the shape comes from a model's files.
bool names_a_model(const Layer& layer);

}  // namespace stridewise
