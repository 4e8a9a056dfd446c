// What `tune` may change in a server, and where it starts.
#pragma once

#include "lab/search/tuning/choices.h"

namespace stridewise::load {

struct ServerChoices {
  Overrides start;  ///< a value for every key of the choices
  std::vector<Choice> choices;
};

/// The config's axes, which start at the config's own value or else at their first. Our own server also has
/// built-in ones, for each key that was not given as an argument.
ServerChoices server_choices(const Config& config);

}  // namespace stridewise::load
