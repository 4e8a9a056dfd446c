// The grid of devices that MaxText's `ici_` keys describe, and which of its axes split what.
#pragma once

#include <string>
#include <vector>

#include "backends/xla/programs.h"

namespace stridewise::xla {

using MeshAxes = std::vector<int>;

/// The axes are data, fsdp, tensor and autoregressive. A length is split along as many of the axes meant for
/// it as divide it, and repeated along the rest.
class Mesh {
 public:
  /// Resolves a -1. Throws InputError unless the axes multiply to the devices.
  explicit Mesh(const ProgramSpec& spec);

  MeshAxes for_slots(int64_t slots) const;   ///< data and fsdp
  MeshAxes for_width(int64_t width) const;   ///< fsdp: the model's width, in weights only
  MeshAxes for_model(int64_t length) const;  ///< tensor and autoregressive: heads, MLP width, vocabulary

  int64_t parts(const MeshAxes& axes) const;
  Sharding sharding(std::vector<MeshAxes> splits) const { return {sizes_, std::move(splits)}; }

  /// A line for each length that is not split as far as was asked.
  std::vector<std::string> replication_notes(const Architecture& architecture, int slots) const;

 private:
  MeshAxes dividing(int64_t length, const MeshAxes& axes) const;

  Dims sizes_;
};

}  // namespace stridewise::xla
