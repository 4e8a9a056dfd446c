// What this process may use of the machine. Affinity and container limits are part of every answer.
#pragma once

#include <cstdint>
#include <string>

namespace stridewise {

/// Processors allowed by the affinity mask and the container's CPU quota; at least 1.
int usable_cores();

/// The machine's memory, or the container's limit where that is lower.
int64_t total_memory_bytes();

/// What can be allocated now without swapping or passing a container or address-space limit.
int64_t available_memory_bytes();

/// The largest resident size that this process has had.
int64_t peak_memory_bytes();

std::string processor_name();

}  // namespace stridewise
