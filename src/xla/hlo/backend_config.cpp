#include "xla/hlo/backend_config.h"

#include <charconv>

namespace stridewise::xla {
namespace {

constexpr size_t kLongestConfigRun = 512;
constexpr size_t kLargestDigest = size_t{1} << 20;

// proto3 JSON quotes an int64, and hand-written configs may not.
std::optional<int64_t> integer_after(std::string_view text, std::string_view key) {
  const size_t at = text.find(key);
  if (at == std::string_view::npos) return std::nullopt;
  text.remove_prefix(at + key.size());
  return leading_integer(text.substr(text.starts_with('"') ? 1 : 0));
}

std::string kernel_name_in(std::string_view text) {
  for (const std::string_view key : {",name=\"", "{name=\"", R"("name":")"}) {
    const size_t at = text.find(key);
    if (at == std::string_view::npos) continue;
    const std::string_view rest = text.substr(at + key.size());
    return std::string(rest.substr(0, rest.find('"')));
  }
  return "";
}

}  // namespace

std::optional<int64_t> leading_integer(std::string_view text) {
  int64_t value = 0;
  if (std::from_chars(text.data(), text.data() + text.size(), value).ec != std::errc{}) return std::nullopt;
  return value;
}

void ConfigFacts::copy_to(HloInstruction& instruction) const {
  instruction.kernel_name = kernel_name;
  instruction.trip_count = trip_count;
  instruction.estimated_cycles = estimated_cycles;
}

void ConfigDigest::add(std::string_view piece) {
  for (const char c : piece) {
    if (c == ' ' || c == '\\' || c == '\n' || c == '\r') continue;
    since_quote_ = c == '"' ? 0 : since_quote_ + 1;
    if (since_quote_ <= kLongestConfigRun && kept_.size() < kLargestDigest) kept_ += c;
  }
}

ConfigFacts ConfigDigest::finish() {
  ConfigFacts facts{.kernel_name = kernel_name_in(kept_),
                    .trip_count = integer_after(kept_, R"("known_trip_count":{"n":)"),
                    .estimated_cycles = integer_after(kept_, R"("estimated_cycles":)")};
  if (kept_.find(R"("known_trip_count":{})") != std::string::npos) facts.trip_count = 0;
  kept_.clear();
  since_quote_ = 0;
  return facts;
}

}  // namespace stridewise::xla
