// The StableHLO programs of an engine. Writing one needs no plugin, no device and no weights.
#pragma once

#include <string>
#include <vector>

#include "engine/settings.h"
#include "model/architecture.h"
#include "xla/pjrt/client.h"

namespace stridewise::xla {

/// Everything that the programs' text depends on.
struct ProgramSpec {
  Architecture architecture;
  ElementType stored_type = ElementType::f32;  ///< of the model's file
  WeightSettings weights;
  EngineSettings engine;
  Platform platform = Platform::cpu;
  int devices = 1;
};

enum class ArgumentKind { weight, cache, cache_scale, other };

struct ProgramArgument {
  std::string name;  ///< for caches `prefill_key`, `prefill_value`, `ar_key` or `ar_value`, then the layer
  ArgumentKind kind = ArgumentKind::other;
  ArraySpec array;
};

struct Program {
  std::string name;  ///< the module's
  std::string text;
  std::vector<ProgramArgument> arguments;
  std::vector<ArraySpec> results;
};

/// For a prompt padded to `length` tokens.
Program prefill_program(const ProgramSpec& spec, int length);
Program insert_program(const ProgramSpec& spec, int length);
Program generate_program(const ProgramSpec& spec);

/// The lines for `EngineInfo::notes`: what could not be split as asked. Throws InputError for a spec that
/// cannot run at all.
std::vector<std::string> check_spec(const ProgramSpec& spec);

}  // namespace stridewise::xla
