#include "xla/stablehlo/builder.h"

#include <fmt/format.h>

#include <utility>

#include "base/text.h"

namespace stridewise::xla {
namespace {

std::string mlir_element(Type type) {
  const std::string_view name = type_name(type);
  if (type == Type::pred) return "i1";
  if (is_float(type)) return std::string(name);
  return fmt::format("{}{}", name.front() == 'u' ? "ui" : "i", bits_of(type));
}

std::string names_text(const Values& values) {
  return join(values, ", ", [&](const Value& value) { return value.name; });
}

std::string types_text(const Values& values) {
  return join(values, ", ", [&](const Value& value) { return mlir_type(value.shape); });
}

}  // namespace

std::string mlir_type(const Shape& shape) {
  return fmt::format("tensor<{}{}{}>", fmt::join(shape.dims, "x"), shape.dims.empty() ? "" : "x",
                     mlir_element(shape.type));
}

std::string mlir_string(std::string_view text) {
  std::string quoted = "\"";
  for (const char letter : text) {
    const bool plain = letter >= ' ' && letter <= '~' && letter != '"' && letter != '\\';
    quoted += plain ? std::string(1, letter) : fmt::format("\\{:02X}", static_cast<unsigned char>(letter));
  }
  return quoted + '"';
}

std::vector<Shape> shapes_of(const Values& values) {
  std::vector<Shape> shapes;
  for (const Value& value : values) shapes.push_back(value.shape);
  return shapes;
}

Value Builder::fresh(const Shape& shape) { return {this, fmt::format("%{}", next_name_++), shape}; }

Value Builder::argument(const Shape& shape, const Sharding& sharding, int donated_to) {
  arguments_.push_back({fresh(shape), sharding, donated_to});
  return arguments_.back().value;
}

int Builder::result(const Value& value, const Sharding& sharding) {
  results_.push_back({value, sharding});
  return static_cast<int>(results_.size()) - 1;
}

Values Builder::emit(std::string_view operation, const Values& operands, const std::vector<Shape>& results,
                     std::string_view attributes, const std::vector<std::string>& regions) {
  Values values;
  for (const Shape& shape : results) values.push_back(fresh(shape));
  body_ += values.empty() ? "    " : fmt::format("    {} = ", names_text(values));
  body_ += fmt::format("\"stablehlo.{}\"({})", operation, names_text(operands));
  if (!regions.empty()) body_ += fmt::format(" ({})", join(regions, ", "));
  if (!attributes.empty()) body_ += fmt::format(" {{{}}}", attributes);
  body_ += fmt::format(" : ({}) -> ({}) loc({})\n", types_text(operands), types_text(values),
                       mlir_string(scope_ + std::string(operation)));
  return values;
}

std::string Builder::region(const std::vector<Shape>& arguments, const Region& body) {
  Values values;
  std::vector<std::string> declarations;
  for (const Shape& shape : arguments) {
    values.push_back(fresh(shape));
    declarations.push_back(fmt::format("{}: {}", values.back().name, mlir_type(shape)));
  }
  std::string outer = std::exchange(body_, fmt::format("{{\n  ^entry({}):\n", join(declarations, ", ")));
  emit("return", body(values), {});
  return std::exchange(body_, std::move(outer)) + "  }";
}

std::string Builder::finish(std::string_view name, int devices) const {
  const auto declare = [&](const Port& port) {
    std::vector<std::string> attributes;
    if (devices > 1) {
      attributes.push_back("mhlo.sharding = " + mlir_string(sharding_text(port.value.shape, port.sharding)));
    }
    if (port.donated_to >= 0)
      attributes.push_back(fmt::format("tf.aliasing_output = {} : i32", port.donated_to));
    return fmt::format("{} {{{}}}", mlir_type(port.value.shape), join(attributes, ", "));
  };
  std::vector<std::string> arguments;
  arguments.reserve(arguments_.size());
  for (const Port& port : arguments_) arguments.push_back(port.value.name + ": " + declare(port));
  std::vector<std::string> results;
  Values returned;
  for (const Port& port : results_) {
    results.push_back(declare(port));
    returned.push_back(port.value);
  }
  return fmt::format(
      "module @{} attributes {{mhlo.num_partitions = {} : i32, mhlo.num_replicas = 1 : i32}} {{\n"
      "  func.func public @main(\n    {}) -> (\n    {}) {{\n{}    return {} : {}\n  }}\n}}\n",
      name, devices, join(arguments, ",\n    "), join(results, ",\n    "), body_, names_text(returned),
      types_text(returned));
}

Scope::Scope(Builder& builder, std::string_view name)
    : builder_(builder), outer_length_(builder.scope_.size()) {
  builder.scope_.append(name).push_back('/');
}

}  // namespace stridewise::xla
