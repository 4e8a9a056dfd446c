#include "lab/history/xlml_tables.h"
#include "lab/rows/ids.h"

#include <cmath>
#include <nlohmann/json.hpp>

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
    rows.metadata.emplace_back(item.key(), plain_text(value));
  }
  return rows;
}

}  // namespace stridewise
