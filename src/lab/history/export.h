// The history's rows for other programs.
#pragma once

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "lab/history/queries.h"

namespace stridewise {

using TextSink = std::function<void(std::string_view)>;

/// Visits each point's row with its `uuid`, `run_id` and `timestamp`. `history import` reads these.
void export_rows(const Database& database, const std::vector<StoredPoint>& points,
                 const std::function<void(Json)>& visit);

/// An array of those rows, one a line.
void export_json(const Database& database, const std::vector<StoredPoint>& points, const TextSink& write);

/// A line for each point, and a column for each dimension but `config_json_string` and for each metric.
void export_csv(const Database& database, const std::vector<StoredPoint>& points, const TextSink& write);

/// A field that a spreadsheet shows as this text, and never runs as a formula.
std::string csv_field(std::string_view text);

}  // namespace stridewise
