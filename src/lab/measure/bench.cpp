#include "lab/measure/bench.h"

#include "lab/measure/bench_text.h"
#include "lab/measure/result.h"

namespace stridewise {

Benchmark run_benchmark(const Config& config) {
  Lab lab;
  const BenchSetup setup = lab.prepare(config);
  Benchmark result{outcome_of(setup, lab.measure(setup, setup.plan.with_quality))};
  const Measurement& measurement = result.outcome.measurement.value();
  warn_of_large_loss(measurement, "these settings");

  result.groups = result_groups(setup, measurement);
  result.row = point_row(lone_point(config), setup, result.outcome);
  result.document = result_document(setup, measurement, result.row.dimensions);
  return result;
}

}  // namespace stridewise
