// The tensors that weight files hold, under the files' own names.
#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "base/files.h"
#include "model/gguf_file.h"
#include "model/model_files.h"
#include "model/weight_source.h"

namespace stridewise {

struct StoredTensor {
  std::shared_ptr<const ByteSource> file;
  uint64_t offset = 0;
  std::vector<int64_t> shape;       ///< outermost first
  std::optional<ElementType> type;  ///< empty for a type that cannot be read
  std::string type_label;           ///< the file's name for the type
};

using StoredTensors = std::map<std::string, StoredTensor, std::less<>>;

/// From model.safetensors or all of its shards. Each tensor is checked to lie within its file.
StoredTensors safetensors_of(const ModelFiles& files, Lookup lookup);

/// From the GGUF file `first` and, if it is split, its other parts; checked likewise.
StoredTensors gguf_tensors_of(const ModelFiles& files, const GgufFile& first, Fetch fetch);

}  // namespace stridewise
