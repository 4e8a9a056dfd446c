// The few facts that are kept of an instruction's backend_config, which may hold megabytes of kernel code.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "xla/hlo/module.h"

namespace stridewise::xla {

struct ConfigFacts {
  std::string kernel_name;
  std::optional<int64_t> trip_count;
  std::optional<int64_t> estimated_cycles;

  void copy_to(HloInstruction& instruction) const;
};

/// Takes a config in pieces, as JSON, an MLIR dictionary or either of them quoted, and forgets long strings.
class ConfigDigest {
 public:
  void add(std::string_view piece);
  /// Also makes the digest ready for the next config.
  ConfigFacts finish();

 private:
  std::string kept_;  // without spaces and backslashes
  size_t since_quote_ = 0;
};

/// The integer that `text` starts with.
std::optional<int64_t> leading_integer(std::string_view text);

}  // namespace stridewise::xla
