// What differs from layer to layer in a config.json: mixers, windows, heads and experts.
#pragma once

#include "model/hf_fields.h"

namespace stridewise {

/// A config.json's text model, with its family's defaults filled in.
struct HfModel {
  const Family& family;
  HfFields fields;

  bool takes(std::string_view key) const { return family.takes(key); }
};

/// Starts from layers that are all alike.
void set_hf_layers(const HfModel& stated, Architecture& model);

}  // namespace stridewise
