#include <nlohmann/json.hpp>

#include "api/boundary.h"
#include "lab/measure/bench.h"
#include "lab/rows/build.h"

namespace stridewise::api {

std::string version() { return std::string(build_name()); }

BenchResult bench(const Settings& settings) {
  return guarded([&] {
    const Benchmark measured = run_benchmark(one_point(load_config(settings)));
    const Row& row = measured.row;
    std::map<std::string, double> metrics;
    for (const Metric& metric : row.metrics) metrics[metric.name] = metric.value;
    return BenchResult{metrics, {row.dimensions.begin(), row.dimensions.end()}, dump_json(measured.document)};
  });
}

}  // namespace stridewise::api
