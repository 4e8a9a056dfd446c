// The tensors of a GGUF file, which may be split into NAME-00001-of-0000N.gguf and its siblings.
#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/text.h"
#include "model/diagnosis.h"
#include "model/element_types.h"
#include "model/stored_tensors.h"

namespace stridewise {
namespace {

/// Indexed by ggml's type number.
constexpr std::array<std::string_view, 44> kGgmlTypeNames = {
    "F32",      "F16",      "Q4_0",    "Q4_1",   "Q4_2",       "Q4_3",       "Q5_0",       "Q5_1",
    "Q8_0",     "Q8_1",     "Q2_K",    "Q3_K",   "Q4_K",       "Q5_K",       "Q6_K",       "Q8_K",
    "IQ2_XXS",  "IQ2_XS",   "IQ3_XXS", "IQ1_S",  "IQ4_NL",     "IQ3_S",      "IQ2_S",      "IQ4_XS",
    "I8",       "I16",      "I32",     "I64",    "F64",        "IQ1_M",      "BF16",       "Q4_0_4_4",
    "Q4_0_4_8", "Q4_0_8_8", "TQ1_0",   "TQ2_0",  "IQ4_NL_4_4", "IQ4_NL_4_8", "IQ4_NL_8_8", "MXFP4",
    "NVFP4",    "Q1_0",     "Q2_0",    "F8_E4M3"};

void add_gguf_part(const GgufFile& part, StoredTensors& tensors) {
  const auto& file = part.source();
  uint64_t needed = 0;
  for (const GgufTensor& entry : part.tensors()) {
    const std::string label = entry.type < kGgmlTypeNames.size() ? std::string(kGgmlTypeNames[entry.type])
                                                                 : fmt::format("number {}", entry.type);
    const std::optional<ElementType> type = type_named(to_lower(label));
    if (type) {
      if (entry.shape.back() % packing_of(*type).values != 0) {
        reject_damaged(part.path(), fmt::format("the rows of {} are not whole {} blocks", entry.name, label));
      }
      needed = std::max(needed, entry.offset + stored_bytes(*type, entry.shape));
    }
    if (!tensors.emplace(entry.name, StoredTensor{file, entry.offset, entry.shape, type, label}).second) {
      reject_damaged(part.path(), fmt::format("tensor {} occurs twice", entry.name));
    }
  }
  if (needed > file->size()) reject_cut_short(*file, needed);
}

}  // namespace

StoredTensors gguf_tensors_of(const ModelFiles& files, const GgufFile& first, Fetch fetch) {
  const int64_t parts = first.integer("split.count").value_or(1);
  const auto ending = [parts](int64_t part) { return fmt::format("-{:05}-of-{:05}.gguf", part, parts); };
  if (parts > 1 && !files.gguf.ends_with(ending(1))) {
    throw InputError("{} is one of {} parts; name the first, which must end in {}", files.name, parts,
                     ending(1));
  }
  StoredTensors tensors;
  add_gguf_part(first, tensors);
  for (int64_t part = 2; part <= parts; ++part) {
    const std::string name = files.gguf.substr(0, files.gguf.size() - ending(1).size()) + ending(part);
    const auto source = open_file(files, name, fetch);
    if (!source) {
      throw InputError(
          "{}: part {} is missing, so the weights are incomplete; download it into the same folder",
          files.name, name);
    }
    add_gguf_part(GgufFile(source), tensors);
  }
  return tensors;
}

}  // namespace stridewise
