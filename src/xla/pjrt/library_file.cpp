#include "xla/pjrt/library_file.h"

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <string>
#include <vector>

namespace stridewise::xla {
namespace {

// Empty if the table does not lie within the file.
template <typename Entry>
std::vector<Entry> read_table(const RandomAccessFile& file, uint64_t offset, uint64_t bytes) {
  if (offset > file.size() || bytes > file.size() - offset) return {};
  std::vector<Entry> table(bytes / sizeof(Entry));
  file.read(offset, table.size() * sizeof(Entry), table.data());
  return table;
}

std::vector<Elf64_Shdr> read_sections(const RandomAccessFile& file) {
  const auto headers = read_table<Elf64_Ehdr>(file, 0, sizeof(Elf64_Ehdr));
  if (headers.empty()) return {};
  const Elf64_Ehdr& header = headers.front();
  if (std::memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64) return {};
  return read_table<Elf64_Shdr>(file, header.e_shoff, header.e_shnum * sizeof(Elf64_Shdr));
}

}  // namespace

bool exports_symbol(const RandomAccessFile& library, std::string_view name) {
  const auto sections = read_sections(library);
  const auto symbols = std::ranges::find(sections, Elf64_Word{SHT_DYNSYM}, &Elf64_Shdr::sh_type);
  if (symbols == sections.end() || symbols->sh_link >= sections.size()) return false;

  const Elf64_Shdr& strings = sections[symbols->sh_link];
  auto names = read_table<char>(library, strings.sh_offset, strings.sh_size);
  names.push_back('\0');
  return std::ranges::any_of(read_table<Elf64_Sym>(library, symbols->sh_offset, symbols->sh_size),
                             [&](const Elf64_Sym& symbol) {
                               return symbol.st_shndx != SHN_UNDEF && symbol.st_name < names.size() &&
                                      name == &names[symbol.st_name];
                             });
}

bool contains_text(const RandomAccessFile& library, std::string_view text) {
  constexpr uint64_t kStep = 1 << 20;
  std::string piece;
  for (uint64_t offset = 0; offset < library.size(); offset += kStep) {
    piece.resize(std::min(kStep + text.size(), library.size() - offset));  // pieces overlap by the text
    library.read(offset, piece.size(), piece.data());
    if (memmem(piece.data(), piece.size(), text.data(), text.size()) != nullptr) return true;
  }
  return false;
}

}  // namespace stridewise::xla
