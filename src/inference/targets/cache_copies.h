// Copies of a cache that the compiler put into a program, found by following each cache from its argument.
#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <vector>

#include "xla/hlo/module.h"

namespace stridewise {

struct CacheArgument {
  std::string name;            ///< the same in every layer
  int64_t layer_elements = 0;  ///< of one layer, on one device
  bool is_scale = false;
};

/// All instructions that write the same copy of the same cache.
struct CacheCopy {
  std::string cache;
  std::string instruction;  ///< the first of them, to look up in a dump
  std::string shape;
  int64_t times = 0;  ///< in one run of the program
  int64_t bytes = 0;  ///< of all those, padding included
};

/// A copy is a whole layer of a cache, or more, written to a new buffer: transposed, widened or as it is.
/// An update in place is none, nor is a prefetch into a TPU's vector memory. `caches` is by argument number.
std::vector<CacheCopy> find_cache_copies(const xla::HloModule& module,
                                         const std::map<int, CacheArgument>& caches);

}  // namespace stridewise
