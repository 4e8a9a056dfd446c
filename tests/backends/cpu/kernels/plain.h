// The plain version of each kernel: loops in double precision, written from the definitions.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <numbers>
#include <span>
#include <vector>

#include "backends/cpu/kernels/kernels.h"
#include "base/numbers.h"

namespace stridewise::cpu::plain {

using Vector = std::vector<double>;

// The arithmetic is static, or the linker would give the optimized plain model a test's unoptimized copy.

static inline double dot(std::span<const double> a, std::span<const double> b) {
  double sum = 0;
  for (size_t i = 0; i < a.size(); ++i) sum += a[i] * b[i];
  return sum;
}

/// A layer norm if there is a bias, else an RMS norm.
static inline Vector normalize(Vector x, const Vector& weight, const Vector& bias, double epsilon) {
  const auto count = static_cast<double>(x.size());
  double mean = 0;
  for (const double value : x) mean += bias.empty() ? 0 : value / count;
  for (double& value : x) value -= mean;
  const double size = std::sqrt(dot(x, x) / count + epsilon);
  for (size_t i = 0; i < x.size(); ++i) x[i] = x[i] / size * weight[i] + (bias.empty() ? 0 : bias[i]);
  return x;
}

static inline Vector rotate(Vector head, const Vector& angles) {
  const size_t half = angles.size();
  for (size_t i = 0; i < half; ++i) {
    const double first = head[i];
    head[i] = first * std::cos(angles[i]) - head[half + i] * std::sin(angles[i]);
    head[half + i] = first * std::sin(angles[i]) + head[half + i] * std::cos(angles[i]);
  }
  return head;
}

static inline double activate(Activation activation, double x) {
  switch (activation) {
    case Activation::silu: return x / (1 + std::exp(-x));
    case Activation::gelu_tanh:
      return x / 2 * (1 + std::tanh(std::sqrt(2 / std::numbers::pi) * (x + 0.044715 * x * x * x)));
    case Activation::gelu_erf: return x / 2 * (1 + std::erf(x / std::numbers::sqrt2));
    case Activation::sigmoid: return 1 / (1 + std::exp(-x));
    case Activation::relu: break;
  }
  return std::max(x, 0.0);
}

static inline double scale_and_cap(double x, const ScoreRule& rule) {
  return rule.cap > 0 ? rule.cap * std::tanh(x * rule.scale / rule.cap) : x * rule.scale;
}

static inline Vector softmax(Vector scores) {
  const double top = *std::ranges::max_element(scores);
  double sum = 0;
  for (double& score : scores) sum += score = std::exp(score - top);
  for (double& score : scores) score /= sum;
  return scores;
}

static inline Vector attend(const Vector& query, std::span<const Vector> keys, std::span<const Vector> values,
                            const ScoreRule& rule) {
  Vector scores;
  for (const Vector& key : keys) scores.push_back(scale_and_cap(dot(query, key), rule));
  const Vector weights = softmax(scores);
  Vector out(query.size());
  for (size_t s = 0; s < values.size(); ++s) {
    for (size_t d = 0; d < out.size(); ++d) out[d] += weights[s] * values[s][d];
  }
  return out;
}

template <typename T>
T element(const uint8_t* array, int64_t index) {
  T value{};
  std::memcpy(&value, array + index * sizeof value, sizeof value);
  return value;
}

/// A code of the first panel, as formats.h describes them.
inline int code(const PackedMatrix& matrix, int row, int column) {
  const uint8_t* codes = matrix.data + matrix.format.body_at(column / 32);
  const int inner = column % 32;
  if (matrix.format.type == WeightFormat::q8) return codes[inner / 4 * 128 + row * 4 + inner % 4] - 128;
  const int byte = codes[inner / 8 * 128 + row * 4 + inner % 4];
  return (inner % 8 < 4 ? byte % 16 : byte / 16) - 8;
}

/// A weight of the first panel.
inline double weight(const PackedMatrix& matrix, int row, int column) {
  const uint8_t* block = matrix.data + matrix.format.header_at(column / 32);
  const int index = column % 32 * 32 + row;
  switch (matrix.format.type) {
    case WeightFormat::f32: return element<float>(block, index);
    case WeightFormat::f16: return f16_to_float(element<uint16_t>(block, index));
    case WeightFormat::bf16: return bf16_to_float(element<uint16_t>(block, index));
    default: break;
  }
  const double offset = matrix.format.has_offsets ? f16_to_float(element<uint16_t>(block, 32 + row)) : 0;
  return double{f16_to_float(element<uint16_t>(block, row))} * code(matrix, row, column) + offset;
}

/// One head of a cache, as formats.h describes it.
inline Vector cached_head(const CachePlane& plane, int slot, int position, int head) {
  const uint8_t* start = plane.at(slot, position, head);
  const double scale = is_quantized(plane.type) ? bf16_to_float(*plane.scale_at(slot, position, head)) : 1;
  Vector values;
  for (int d = 0; d < plane.head_dim; ++d) {
    const int64_t index = d % plane.stored_dims() * plane.strides[kDimAxis];
    switch (plane.type) {
      case CacheType::f32: values.push_back(element<float>(start, index)); break;
      case CacheType::f16: values.push_back(f16_to_float(element<uint16_t>(start, index))); break;
      case CacheType::bf16: values.push_back(bf16_to_float(element<uint16_t>(start, index))); break;
      case CacheType::int8: values.push_back(element<int8_t>(start, index) * scale / 127.5); break;
      case CacheType::int4: {
        const int nibble = d < plane.stored_dims() ? start[index] % 16 : start[index] / 16;
        values.push_back(kInt4Levels[nibble] * scale / 127.5);
      }
    }
  }
  return values;
}

}  // namespace stridewise::cpu::plain
