// The one reader and the one writer of `{"metrics": {numbers}, "dimensions": {strings}}`.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lab/rows/row.h"

namespace stridewise {

/// A row, or bench's result object, whoever wrote it; nothing if it is neither. A flat list of numbers keeps
/// its names, and groups of numbers get today's. Dimensions are spelled as Python prints them.
std::optional<Row> row_from_json(const Json& document);

/// The finite numbers of nested groups, each named by its path in lower case, joined by `_`.
std::vector<Metric> metrics_of_groups(const Json& groups);

Json row_json(const Row& row);

/// An array.
Json rows_json(std::span<const Row> rows);

/// A line for each.
std::string rows_text(std::span<const Row> rows);

}  // namespace stridewise
