#include "results/history/xlml_tables.h"

#include <fmt/format.h>
#include <openssl/sha.h>

#include <array>
#include <cmath>
#include <nlohmann/json.hpp>
#include <random>

namespace stridewise {

XlmlRows xlml_rows(const XlmlJob& job, int64_t line, const Json& row) {
  XlmlRows rows{.job = job};
  rows.job.uuid = sha256_text(job.uuid + std::to_string(line));
  for (const auto& item : row.at("metrics").items()) {
    const Json& value = item.value();
    if (value.is_number() && std::isfinite(value.get<double>()))
      rows.metrics.emplace_back(item.key(), value.get<double>());
  }
  for (const auto& item : row.at("dimensions").items()) {
    const Json& value = item.value();
    rows.metadata.emplace_back(item.key(), value.is_string() ? value.get<std::string>() : dump_json(value));
  }
  return rows;
}

std::string sha256_text(std::string_view bytes) {
  std::array<unsigned char, SHA256_DIGEST_LENGTH> digest{};
  SHA256(reinterpret_cast<const unsigned char*>(bytes.data()), bytes.size(), digest.data());
  return fmt::format("{:02x}", fmt::join(digest, ""));
}

std::string random_uuid() {
  std::random_device source;
  const auto bits = [&](int count) { return source() >> (32 - count); };
  return fmt::format("{:08x}-{:04x}-4{:03x}-{:04x}-{:04x}{:08x}", bits(32), bits(16), bits(12),
                     0x8000 | bits(14), bits(16), bits(32));
}

}  // namespace stridewise
