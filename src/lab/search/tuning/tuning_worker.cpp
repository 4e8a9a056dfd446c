#include "lab/search/tuning/tuning_worker.h"

#include <nlohmann/json.hpp>

#include "lab/search/aborts.h"
#include "lab/search/tuning/tuning_run.h"

namespace stridewise {

Json tune_surviving_aborts(const Config& config) {
  const double began = now_seconds();
  return run_surviving_aborts([&](const Aborts& aborts) {
    Machine machine;
    machine.open = [&, open = machine.open](const BenchSetup& setup) {
      aborts.begin(setup.config.to_yaml());
      return open(setup);
    };
    return run_tuning(config, machine, began);
  });
}

}  // namespace stridewise
