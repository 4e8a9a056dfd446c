// Made-up results, and a history of their own to put them in.
#pragma once

#include <fmt/core.h>
#include <gmock/gmock.h>

#include <cmath>
#include <cstdint>
#include <nlohmann/json.hpp>
#include <numbers>
#include <string>
#include <vector>

#include "base/numbers.h"
#include "lab/history/database.h"
#include "support/program.h"
#include "support/rows.h"

namespace stridewise::testing {

using ::testing::HasSubstr;
using ::testing::Not;

/// Normal noise that is the same with every standard library.
class Noise {
 public:
  explicit Noise(uint64_t seed) : counter_(mix_bits(seed)) {}

  /// A factor around 1.
  double operator()(double spread) {
    const double radius = std::sqrt(-2 * std::log(uniform()));
    return 1 + spread * radius * std::cos(2 * std::numbers::pi * uniform());
  }

 private:
  double uniform() { return (static_cast<double>(mix_bits(counter_++) >> 12) + 0.5) * 0x1p-52; }

  uint64_t counter_;
};

inline constexpr const char* kStep = "autoregressive_step_in_ms";
inline constexpr const char* kThroughput = "autoregressive_total_throughput_tokens_per_second";

inline Json step_row(double step_in_ms, const Json& more_dimensions = Json::object()) {
  Json dimensions = {{"model_name", "llama2-7b"}, {"per_device_batch_size", "24.0"}, {"oom", "False"}};
  dimensions.update(more_dimensions);
  return {{"metrics", {{kStep, step_in_ms}, {kThroughput, 24'000 / step_in_ms}}}, {"dimensions", dimensions}};
}

inline std::string json_lines(const std::vector<Json>& rows) {
  std::string lines;
  for (const Json& row : rows) lines += row.dump() + '\n';
  return lines;
}

class WithHistory : public ::testing::Test {
 protected:
  ProgramOptions options() const { return {{{"STRIDEWISE_HISTORY", file}}, folder.path()}; }
  ProgramResult run(const Arguments& arguments) const { return run_program(arguments, options()); }
  Json answer(const Arguments& arguments) const { return run_json(arguments, options()); }

  Json import_text(const std::string& text) const {
    return answer({"history", "import", folder.write("imported.jsonl", text)});
  }

  /// The first value that a query gives.
  std::string sql(const std::string& query) const {
    const Database database(file);
    Statement statement = database.prepare(query);
    return statement.next() ? statement.text(0) : "no row";
  }

  ScratchFolder folder;
  std::string file = folder.path() / "data" / "history.sqlite";
};

}  // namespace stridewise::testing
