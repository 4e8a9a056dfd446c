#include "xla/options/catalogue.h"

#include <algorithm>
#include <cctype>
#include <vector>

#include "base/text.h"

namespace stridewise::xla {
namespace {

const FlagSpec* find_in(Channel channel, std::string_view name) {
  const std::span<const FlagSpec> specs = catalogue(channel);
  const auto found = std::ranges::find(specs, name, &FlagSpec::name);
  return found == specs.end() ? nullptr : &*found;
}

bool starts_with_any(std::string_view name, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return name.starts_with(prefix); });
}

bool within_edits(std::string_view a, std::string_view b, int edits) {
  const size_t same = std::ranges::mismatch(a, b).in1 - a.begin();
  a.remove_prefix(same);
  b.remove_prefix(same);
  if (a.empty() || b.empty()) return std::ssize(a) + std::ssize(b) <= edits;
  return edits > 0 && (within_edits(a.substr(1), b.substr(1), edits - 1) ||
                       within_edits(a.substr(1), b, edits - 1) || within_edits(a, b.substr(1), edits - 1));
}

/// Real flags come in families that differ only in a digit, as `2d` and `3d`, or in `cpu`, `gpu` and `tpu`.
std::string family_of(std::string name) {
  std::erase_if(name, [](unsigned char letter) { return std::isdigit(letter) != 0; });
  if (starts_with_any(name, {"xla_cpu_", "xla_gpu_", "xla_tpu_"})) name.erase(4, 4);
  return name;
}

}  // namespace

std::span<const FlagSpec> catalogue(Channel channel) {
  return channel == Channel::libtpu ? libtpu_catalogue() : xla_catalogue();
}

const FlagSpec* find_flag(std::string_view name) {
  const FlagSpec* spec = find_in(Channel::libtpu, name);
  return spec != nullptr ? spec : find_in(Channel::xla, name);
}

std::optional<Channel> likely_channel(std::string_view name) {
  for (const Channel channel : kChannels) {
    if (find_in(channel, name) != nullptr) return channel;
  }
  if (starts_with_any(name, {"xla_tpu_", "xla_jf_", "xla_sc_", "xla_mosaic_", "megascale_", "tpu_"}))
    return Channel::libtpu;
  if (starts_with_any(name, {"xla_gpu_", "xla_cpu_", "xla_dump_", "xla_llvm_"})) return Channel::xla;
  return std::nullopt;
}

bool acts_on(Platform platform, std::string_view name, Channel channel) {
  if (channel == Channel::libtpu) return platform == Platform::tpu;
  if (name.starts_with("xla_gpu_")) return platform == Platform::cuda;
  return !name.starts_with("xla_cpu_") || platform == Platform::cpu;
}

std::string nearest_flag(std::string_view name) {
  std::vector<std::string> names;
  for (const Channel channel : kChannels) {
    for (const FlagSpec& spec : catalogue(channel)) names.emplace_back(spec.name);
  }
  return nearest(to_lower(name), names);
}

std::optional<std::string> misspelt_flag(std::string_view name) {
  constexpr int kMostSlips = 2;
  std::string plain = to_lower(name);
  std::ranges::replace(plain, '-', '_');
  const std::string meant = nearest_flag(plain);
  if (meant == name) return std::nullopt;
  const bool slipped = within_edits(plain, meant, kMostSlips) && family_of(plain) != family_of(meant);
  return plain == meant || slipped ? std::optional(meant) : std::nullopt;
}

}  // namespace stridewise::xla
