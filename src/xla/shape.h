// Arrays as XLA sees them: an element type, dimensions, and how they are split over devices.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise::xla {

enum class Type { pred, s4, s8, s32, s64, u8, u16, u32, u64, f16, bf16, f32 };

int bits_of(Type type);
std::string_view type_name(Type type);  ///< as HLO spells it: "s8", "bf16"

constexpr bool is_float(Type type) { return type == Type::f16 || type == Type::bf16 || type == Type::f32; }

using Dims = std::vector<int64_t>;

struct Shape {
  Type type = Type::f32;
  Dims dims;

  int rank() const { return static_cast<int>(dims.size()); }
  int64_t elements() const;
  /// Without padding; a 4-bit element counts as half a byte.
  int64_t bytes() const { return (elements() * bits_of(type) + 7) / 8; }

  bool operator==(const Shape&) const = default;
};

std::string shape_text(const Shape& shape);  ///< "bf16[8,128]"

/// Devices 0 to n - 1 form a row-major grid, the mesh. Each array axis is cut into equal parts along some of
/// the mesh's axes; along the others the array is repeated. The default is a whole copy on every device.
struct Sharding {
  Dims mesh;
  std::vector<std::vector<int>> splits;  ///< for each array axis, mesh axes from major to minor; may be empty

  int64_t parts(int axis) const;

  bool operator==(const Sharding&) const = default;
};

/// The piece that each device holds.
Shape shard_shape(const Shape& shape, const Sharding& sharding);

/// Where one device's piece starts in the whole array.
Dims shard_origin(const Shape& shape, const Sharding& sharding, int device);

/// The value of `mhlo.sharding`: "{replicated}", "{devices=[1,4]0,1,2,3}".
std::string sharding_text(const Shape& shape, const Sharding& sharding);

}  // namespace stridewise::xla
