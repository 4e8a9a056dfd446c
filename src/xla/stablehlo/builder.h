// Writes a StableHLO module as text. Every value carries its shape, so a mistake is caught where it is made.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "xla/shape.h"

namespace stridewise::xla {

class Builder;

struct Value {
  Builder* builder = nullptr;
  std::string name;  ///< "%7"
  Shape shape;

  Type type() const { return shape.type; }
  const Dims& dims() const { return shape.dims; }
  int rank() const { return shape.rank(); }
  /// A negative axis counts from the end, here and in every operation.
  int axis(int index) const { return index < 0 ? index + rank() : index; }
  int64_t dim(int index) const { return shape.dims.at(axis(index)); }
};

using Values = std::vector<Value>;

/// The body of a loop, a reduction or a comparison. It may use values from outside.
using Region = std::function<Values(const Values&)>;

/// One function, `main`. It must outlive its values.
class Builder {
 public:
  Builder() = default;
  Builder(const Builder&) = delete;
  Builder& operator=(const Builder&) = delete;

  /// With `donated_to`, that result takes over the argument's memory.
  Value argument(const Shape& shape, const Sharding& sharding = {}, int donated_to = -1);
  /// Returns the result's index.
  int result(const Value& value, const Sharding& sharding = {});

  /// Adds `stablehlo.OPERATION` in MLIR's generic syntax. `regions` come from `region`.
  Values emit(std::string_view operation, const Values& operands, const std::vector<Shape>& results,
              std::string_view attributes = "", const std::vector<std::string>& regions = {});
  std::string region(const std::vector<Shape>& arguments, const Region& body);

  /// The module, to be partitioned over `devices`.
  std::string finish(std::string_view name, int devices = 1) const;

 private:
  friend class Scope;

  struct Port {
    Value value;
    Sharding sharding;
    int donated_to = -1;
  };

  Value fresh(const Shape& shape);

  std::vector<Port> arguments_;
  std::vector<Port> results_;
  std::string body_;
  std::string scope_;
  int next_name_ = 0;
};

/// While it lives, operations get `name/` in their `op_name`, which traces and dumps show.
class Scope {
 public:
  Scope(Builder& builder, std::string_view name);
  ~Scope() { builder_.scope_.resize(outer_length_); }
  Scope(const Scope&) = delete;
  Scope& operator=(const Scope&) = delete;

 private:
  Builder& builder_;
  size_t outer_length_;
};

std::string mlir_type(const Shape& shape);       ///< "tensor<8x128xbf16>"
std::string mlir_string(std::string_view text);  ///< quoted and escaped
std::vector<Shape> shapes_of(const Values& values);

}  // namespace stridewise::xla
