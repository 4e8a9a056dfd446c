#include "backends/xla/weights.h"

#include "backends/xla/storage.h"
#include "base/numbers.h"
#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

// x is [heads?, tokens, inputs] and w [heads?, outputs, inputs].
Value matrix_product(const Value& x, const Value& w, Type sums) {
  return einsum(w.rank() == 3 ? "eti,eoi->eto" : "ti,oi->to", x, w, sums);
}

// The same in floats. The CPU plugin takes two to three times as long when its second factor is transposed,
// so there the matrix comes first. The barriers keep its compiler from folding the transposes back in.
Value float_product(const Value& x, const Value& w, Platform platform) {
  if (platform != Platform::cpu || w.rank() == 3 || x.dim(0) == 1) return matrix_product(x, w, Type::f32);
  const Value columns = barrier(transpose(x, {1, 0}));
  return transpose(barrier(einsum("oi,it->ot", w, columns, Type::f32)), {1, 0});
}

// Splits the last axis into [tiles, tile], filling the last tile with zeros.
Value in_tiles(Value x, int64_t tile) {
  Dims dims = x.dims();
  dims.back() = round_up(x.dim(-1), tile) - x.dim(-1);
  if (dims.back() > 0) x = concatenate({x, constant(*x.builder, 0, {x.type(), dims})}, -1);
  dims.back() = x.dim(-1) / tile;
  dims.push_back(tile);
  return reshape(x, dims);
}

struct Int8Rows {
  Value codes;
  Value scales;  ///< f32, with a last axis of 1
};

Int8Rows quantize_rows(const Value& x) {
  const Value wide = convert(x, Type::f32);
  const Value largest = reduce_max(abs(wide), {-1});
  const Value scales = where(largest > 0, largest / code_range(8), 1);
  return {convert(minimum(maximum(round_to_even(wide / scales), -127), 127), Type::s8), scales};
}

// Scales are f32 [heads?, tiles, outputs], here and below.
Value integer_product(const Value& x, const Value& codes, const Value& scales, int64_t tile) {
  const Value w = convert(codes, Type::s8);
  if (scales.dim(-2) == 1) {
    const Int8Rows input = quantize_rows(x);
    return convert(matrix_product(input.codes, w, Type::s32), Type::f32) * input.scales * scales;
  }
  const Int8Rows input = quantize_rows(in_tiles(x, tile));
  const Value sums =
      einsum(w.rank() == 3 ? "etni,eoni->etno" : "tni,oni->tno", input.codes, in_tiles(w, tile), Type::s32);
  return squeeze(reduce_sum(convert(sums, Type::f32) * input.scales * unsqueeze(scales, -3), {-2}), -2);
}

Value weight_only_product(const Value& x, const Value& codes, const Value& scales, int64_t tile) {
  const Value w = convert(codes, x.type());
  if (scales.dim(-2) == 1) return matrix_product(x, w, Type::f32) * scales;
  const Value by_row = transpose(scales, w.rank() == 3 ? Dims{0, 2, 1} : Dims{1, 0});
  const Value scaled = in_tiles(w, tile) * unsqueeze(convert(by_row, x.type()), -1);
  Dims padded = w.dims();
  padded.back() = -1;
  return matrix_product(x, slice(reshape(scaled, padded), -1, 0, w.dim(-1)), Type::f32);
}

}  // namespace

Weights::Weights(const std::vector<WeightArray>& arrays, std::span<const Value> arguments, Platform platform)
    : platform_(platform) {
  auto argument = arguments.begin();
  for (const WeightArray& array : arrays) {
    Tensor& tensor = tensors_[array.tensors.front()];
    tensor = {*argument++, std::nullopt, array.tile, array.quantization.activation_bits};
    if (array.scales) tensor.scales = *argument++;
  }
}

std::optional<Value> Weights::find(Role role, const Layer& layer, bool bias) const {
  const auto found = tensors_.find({role, layer.number, 0, bias});
  if (found == tensors_.end()) return std::nullopt;
  return from_storage(layer.part_of(found->second.values));
}

Value Weights::get(Role role, const Layer& layer) const {
  return from_storage(layer.part_of(tensors_.at({role, layer.number}).values));
}

Value Weights::look_up(Role table, const Value& indices) const {
  return convert(from_storage(take(tensors_.at({table}).values, indices)), Type::f32);
}

Value Weights::project(const Value& x, Role role, const Layer& layer) const {
  const Tensor& tensor = tensors_.at({role, layer.number});
  const Value w = get(role, layer);
  Value product;
  if (tensor.scales) {
    const Value scales = convert(from_storage(layer.part_of(*tensor.scales)), Type::f32);
    product = tensor.activation_bits != 0 ? integer_product(x, w, scales, tensor.tile)
                                          : weight_only_product(x, w, scales, tensor.tile);
  } else {
    product = float_product(x, convert(w, x.type()), platform_);
  }
  const std::optional<Value> bias = find(role, layer, /*bias=*/true);
  return bias ? product + convert(*bias, Type::f32) : product;
}

}  // namespace stridewise::xla
