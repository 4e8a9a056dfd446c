// One packed panel and its input, for tests of the matrix kernels.
#pragma once

#include "plain.h"

namespace stridewise::cpu {

struct TestPanel {
  /// `weights` is [column][row].
  TestPanel(const Kernels& kernels, const MatrixFormat& format, const std::vector<float>& weights,
            const PackOptions& options = {})
      : bytes(weights.size() / 1024 * format.block_bytes()),
        matrix{format, bytes.data(), 1, static_cast<int>(weights.size() / 1024)} {
    for (int block = 0; block < matrix.blocks; block += format.bodies)
      packed &= kernels.pack_blocks(&weights[block * 1024], format, options, &bytes[format.header_at(block)]);
  }

  std::vector<uint8_t> bytes;
  PackedMatrix matrix;
  bool packed = true;
};

struct TestInput {
  /// `values` is [token][column]. The limit is the weakest that the format allows on this instruction set.
  TestInput(const Kernels& kernels, const PackedMatrix& matrix, std::vector<float> source)
      : floats(source.size()),
        blocks(source.size() / 32),
        activations{floats.data(), blocks.data(), matrix.blocks} {
    if (kernels.narrow_sums && matrix.format.type == WeightFormat::q8) {
      activations.limit = matrix.format.norm_limited ? ActivationLimit::norms : ActivationLimit::pairs;
    }
    activations.rotated_blocks = matrix.format.rotated_blocks();
    kernels.store_activations({source.data(), matrix.blocks * int64_t{32}},
                              static_cast<int>(blocks.size()) / matrix.blocks, 0, matrix.blocks, activations);
  }

  double dequantized(size_t index) const {
    return double{blocks[index / 32].scale} * blocks[index / 32].codes[index % 32];
  }

  std::vector<float> floats;
  std::vector<ActivationBlock> blocks;
  Activations activations;
};

}  // namespace stridewise::cpu
