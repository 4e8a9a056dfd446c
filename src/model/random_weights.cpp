#include "model/random_weights.h"

#include <array>
#include <cmath>
#include <cstring>
#include <utility>

#include "base/error.h"
#include "base/numbers.h"

namespace stridewise {
namespace {

/// A weight is centre + step * (byte - 127.5), for a random byte. With a step that is a power of two, the
/// second term is exact in bf16, which has 8 significant bits.
struct Spread {
  float centre = 0;
  float step = 0;
};

constexpr float kCodeDeviation = 73.9F;  // of a uniform byte

class RandomWeights final : public WeightSource {
 public:
  RandomWeights(Architecture architecture, ElementType type, uint64_t seed)
      : architecture_(std::move(architecture)), type_(type), seed_(mix_bits(seed)) {}

  ElementType type(const TensorId& /*id*/) const override { return type_; }
  bool is_random() const override { return true; }

  void read_rows(const TensorId& id, int64_t first, int64_t count, float* out) const override {
    const int64_t columns = shape_of(architecture_, id).columns;
    uint64_t stream = seed_;
    for (const int part : {static_cast<int>(id.role), id.layer, id.part, static_cast<int>(id.bias)}) {
      stream = mix_bits(stream + static_cast<uint64_t>(part));
    }
    const Spread spread = spread_of(id, columns);
    for (int64_t row = 0; row < count; ++row) {
      fill_row(mix_bits(stream + static_cast<uint64_t>(first + row)), spread, columns, out + row * columns);
    }
    if (spread.centre == 0) return;
    for (int64_t i = 0; i < count * columns; ++i) out[i] = bf16_to_float(float_to_bf16(out[i]));
  }

  void read_blocks(const TensorId& id, int64_t /*first*/, int64_t /*count*/,
                   WeightBlock* /*out*/) const override {
    throw RunError("{} holds random floats, not blocks", tensor_text(id));
  }

 private:
  static Spread spread_of(const TensorId& id, int64_t columns) {
    if (id.bias) return {0, 0x1p-10F};
    if (id.role == Role::convolution) return {0, 0x1p-7F};
    if (id.role == Role::choice_bias) return {0, 0x1p-12F};
    if (id.role == Role::decay_rate) return {-0.125F, 0x1p-11F};
    if (is_vector(id)) return {1, 0x1p-10F};  // rounded to bf16 afterwards
    const float step = 1 / (kCodeDeviation * std::sqrt(static_cast<float>(columns)));
    return {0, std::exp2(std::round(std::log2(step)))};
  }

  /// Works in pieces of a fixed size, which compilers turn into vector code.
  static void fill_row(uint64_t counter, Spread spread, int64_t columns, float* out) {
    constexpr int kPiece = 64;
    const float lowest = spread.centre - 127.5F * spread.step;
    std::array<uint8_t, kPiece> codes{};
    std::array<float, kPiece> weights{};
    for (int64_t start = 0; start < columns; start += kPiece) {
      for (int i = 0; i < kPiece; i += 8) {
        const uint64_t bits = mix_bits(counter++);
        std::memcpy(&codes[i], &bits, sizeof bits);
      }
      for (int i = 0; i < kPiece; ++i) weights[i] = lowest + spread.step * static_cast<float>(codes[i]);
      if (columns - start >= kPiece) {
        std::memcpy(out + start, weights.data(), sizeof weights);
      } else {
        std::memcpy(out + start, weights.data(), static_cast<size_t>(columns - start) * sizeof(float));
      }
    }
  }

  Architecture architecture_;
  ElementType type_;
  uint64_t seed_;
};

}  // namespace

std::unique_ptr<WeightSource> random_weights(const Architecture& architecture, ElementType type,
                                             uint64_t seed) {
  return std::make_unique<RandomWeights>(architecture, type, seed);
}

}  // namespace stridewise
