#include <nlohmann/json.hpp>

#include "api/boundary.h"
#include "lab/measure/bench.h"
#include "lab/rows/build.h"

namespace stridewise::api {

std::string version() { return std::string(build_name()); }

BenchResult bench(const Settings& settings) {
  return guarded([&] {
    const Benchmark measured = run_benchmark(one_point(load_config(settings)));
    return BenchResult{measured.row["metrics"].get<std::map<std::string, double>>(),
                       measured.row["dimensions"].get<std::map<std::string, std::string>>(),
                       dump_json(measured.document)};
  });
}

}  // namespace stridewise::api
