// The precision and the pool of a model whose cache lies in pages.
#pragma once

#include "inference/session.h"

namespace stridewise {

inline constexpr int kPageTokens = 128;
inline constexpr int kUsualPages = 2048 / kPageTokens;  ///< of a sequence

/// Whether the config leaves the key to us.
bool is_open(const Config& config, std::string_view key);

/// The fastest precision and layout on the CPU, as far as the config leaves them open.
Overrides fast_cpu_settings(const Config& config);

/// A pool of so many pages. It has near pages for every sequence and a few more, from which prefixes resume.
PoolShape pool_of(const Architecture& architecture, const EngineSettings& settings, int pages);

/// What that pool takes when all of it is in use.
int64_t pool_bytes(const Architecture& architecture, const EngineSettings& settings, int pages);

}  // namespace stridewise
