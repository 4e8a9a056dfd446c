// The types in which weights and caches are stored.
//
// XLA's CPU compiler cannot slice or update an array of bf16 or int4 without widening all of it first. There,
// bf16 is stored as its bits and int4 as int8.
#pragma once

#include "xla/stablehlo/elementwise.h"
#include "xla/target.h"

namespace stridewise::xla {

constexpr Type storage_type(Platform platform, Type type) {
  if (platform != Platform::cpu) return type;
  return type == Type::bf16 ? Type::u16 : type == Type::s4 ? Type::s8 : type;
}

inline Value to_storage(const Value& x, Type storage) {
  return storage == Type::u16 ? bitcast(convert(x, Type::bf16), storage) : convert(x, storage);
}

inline Value from_storage(const Value& x) { return x.type() == Type::u16 ? bitcast(x, Type::bf16) : x; }

}  // namespace stridewise::xla
