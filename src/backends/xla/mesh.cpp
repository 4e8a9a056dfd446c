#include "backends/xla/mesh.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"

namespace stridewise::xla {
namespace {

constexpr std::array kMeshKeys = {"ici_data_parallelism", "ici_fsdp_parallelism", "ici_tensor_parallelism",
                                  "ici_autoregressive_parallelism"};

const MeshAxes kSlotAxes = {0, 1};
const MeshAxes kWidthAxes = {1};
const MeshAxes kModelAxes = {2, 3};

std::string mesh_keys_text(const Dims& sizes, const MeshAxes& axes) {
  return join(axes, " ", [&](int axis) { return fmt::format("{}={}", kMeshKeys.at(axis), sizes[axis]); });
}

}  // namespace

Mesh::Mesh(const ProgramSpec& spec) {
  const Parallelism along = spread_over(spec.weights.parallelism, spec.devices);
  sizes_ = {along.data, along.fsdp, along.tensor, along.autoregressive};
}

MeshAxes Mesh::for_slots(int64_t slots) const { return dividing(slots, kSlotAxes); }
MeshAxes Mesh::for_width(int64_t width) const { return dividing(width, kWidthAxes); }
MeshAxes Mesh::for_model(int64_t length) const { return dividing(length, kModelAxes); }

int64_t Mesh::parts(const MeshAxes& axes) const { return sharding({axes}).parts(0); }

MeshAxes Mesh::dividing(int64_t length, const MeshAxes& axes) const {
  if (length % parts(axes) == 0) return axes;
  MeshAxes best;
  for (const int axis : axes) {
    if (length % sizes_[axis] == 0 && sizes_[axis] > parts(best)) best = {axis};
  }
  return best;
}

std::vector<std::string> Mesh::replication_notes(const Architecture& architecture, int slots) const {
  std::vector<std::string> notes;
  const auto check = [&](std::string_view what, int64_t length, MeshAxes axes) {
    const int64_t copies = parts(axes) / parts(dividing(length, axes));
    if (copies == 1) return;
    std::erase_if(axes, [&](int axis) { return sizes_[axis] == 1; });
    const std::string line = fmt::format("{} does not divide the {} ({}): replicated on {} devices",
                                         mesh_keys_text(sizes_, axes), what, length, copies);
    if (std::ranges::count(notes, line) == 0) notes.push_back(line);
  };
  for (const LayerSpec& layer : architecture.layers) {
    check("KV heads", layer.attention.kv_heads, kModelAxes);
    check("query heads", layer.attention.query_heads, kModelAxes);
    check("MLP width", layer.mlp_width, kModelAxes);
    check("MLP width", layer.experts.width, kModelAxes);
  }
  check("vocabulary", architecture.vocab, kModelAxes);
  check("model width", architecture.width, kWidthAxes);
  check("slots", slots, kSlotAxes);
  return notes;
}

}  // namespace stridewise::xla
