// Rows that a test spells out as JSON.
#pragma once

#include <nlohmann/json.hpp>
#include <vector>

#include "lab/rows/row_json.h"

namespace stridewise::testing {

inline Row typed_row(const Json& row) { return row_from_json(row).value(); }

inline std::vector<Row> typed_rows(const std::vector<Json>& rows) {
  std::vector<Row> typed;
  typed.reserve(rows.size());
  for (const Json& row : rows) typed.push_back(typed_row(row));
  return typed;
}

}  // namespace stridewise::testing
