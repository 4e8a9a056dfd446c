// What this process may use of the machine. Affinity and container limits are part of every answer.
#pragma once

#include <sched.h>

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "base/files.h"

namespace stridewise {

using ProcessorMask = std::array<cpu_set_t, 8>;  ///< one set holds only 1024 processors

/// Those of the affinity mask. It is read once, so that pinning threads later does not shrink the answer.
const std::vector<int>& allowed_processors();

/// Processors allowed by the affinity mask and the container's CPU quota; at least 1.
int usable_cores();

/// The usable processors, counting each core once and leaving out efficiency cores: more threads would only
/// keep the others waiting.
int default_threads();

/// The time that other programs, or the hypervisor, have taken from the usable processors. Only differences
/// mean anything.
double processor_seconds_of_others();

/// The machine's memory, or the container's limit where that is lower.
int64_t total_memory_bytes();

/// What can be allocated now without swapping or passing a container or address-space limit.
int64_t available_memory_bytes();

/// The largest resident size that this process has had.
int64_t peak_memory_bytes();

std::string processor_name();

}  // namespace stridewise
