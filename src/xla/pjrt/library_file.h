// Looking into a shared library without loading it, which would run its code.
#pragma once

#include <string_view>

#include "base/files.h"

namespace stridewise::xla {

/// False also for a file that is no 64-bit ELF library, or one that is cut short.
bool exports_symbol(const RandomAccessFile& library, std::string_view name);

bool contains_text(const RandomAccessFile& library, std::string_view text);

}  // namespace stridewise::xla
