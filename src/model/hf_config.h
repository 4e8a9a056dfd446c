// Reading the config.json that transformers 4 or 5 saves.
#pragma once

#include <string>

#include "base/files.h"
#include "base/json.h"
#include "model/architecture.h"
#include "model/hf_quantization.h"

namespace stridewise {

struct HfConfig {
  Architecture architecture;
  ElementType stated_type = ElementType::f32;
  HfQuantization quantization;
};

/// Honours every field that changes the arithmetic, or refuses it by name. A model for images too gives its
/// text model.
HfConfig read_hf_config(const fs::path& path);
HfConfig hf_config_of(const Json& stated, const std::string& source);

}  // namespace stridewise
