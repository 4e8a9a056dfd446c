// Reading the config.json that transformers 4 or 5 saves.
#pragma once

#include "base/files.h"
#include "model/architecture.h"
#include "model/weight_source.h"

namespace stridewise {

struct HfConfig {
  Architecture architecture;
  ElementType stated_type = ElementType::f32;
};

/// Honours every field that changes the arithmetic, or refuses it by name.
HfConfig read_hf_config(const fs::path& path);

}  // namespace stridewise
