// Messages for files and folders that are not the model they were taken for.
#pragma once

#include <cstdint>
#include <string_view>

#include "base/files.h"

namespace stridewise {

/// Throws if the file is what a failed download leaves: empty, a Git LFS pointer or a web page.
void reject_stand_in(const fs::path& path);

/// Says what the file is, given that it does not begin as the `expected` format does.
[[noreturn]] void reject_format(const ByteSource& file, std::string_view expected);
[[noreturn]] void reject_format(const fs::path& path, std::string_view expected);

[[noreturn]] void reject_cut_short(const ByteSource& file, uint64_t needed_bytes);

/// For a header that contradicts itself.
[[noreturn]] void reject_damaged(const fs::path& path, std::string_view cause);

/// Whether the folder holds an Orbax checkpoint, its steps or a run's `checkpoints` folder.
bool holds_orbax(const fs::path& folder);

[[noreturn]] void reject_orbax(std::string_view name);

[[noreturn]] void reject_pytorch(std::string_view name);

}  // namespace stridewise
