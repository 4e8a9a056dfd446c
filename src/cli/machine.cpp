#include <algorithm>
#include <nlohmann/json.hpp>

#include "backends/cpu/cpu_backend.h"
#include "base/host.h"
#include "base/text.h"
#include "base/topology.h"
#include "cli/commands.h"
#include "lab/measure/result.h"
#include "lab/measure/roofline.h"

namespace stridewise {

void run_machine(const Config& config, Output& output) {
  const std::vector<std::string> isas = cpu::available_isas();
  const std::string asked_isa = weight_settings(config).isa;
  const std::string isa = asked_isa == "auto" ? isas.front() : asked_isa;
  const int threads = engine_settings(config).threads;
  const int nodes = place_threads(own_cores(), default_threads()).nodes();
  const int64_t available = available_memory_bytes();
  const Json limits =
      limits_json(cpu::measure_limits(isa, threads, std::min(kFullProbeBytes, available / 2)));

  output.print(
      "Processor         {}\n"
      "Usable cores      {}\n"
      "Performance cores {}, on {}\n"
      "Instruction sets  {}\n"
      "Memory            {}, of which {} is available\n\n"
      "Measured with {} on {}:\n"
      "Memory read       {:.1f} GB/s\n"
      "Float32           {:.1f} GFLOP/s\n"
      "Int8              {:.1f} GOP/s\n",
      processor_name(), usable_cores(), own_cores().size(), count_text(nodes, "NUMA node"), join(isas, ", "),
      bytes_text(total_memory_bytes()), bytes_text(available), isa, count_text(threads, "thread"),
      limits["memory_GB_per_second"].get<double>(), limits["float_gigaops_per_second"].get<double>(),
      limits["int8_gigaops_per_second"].get<double>());

  Json document = {{"device", processor_name()},
                   {"cores", usable_cores()},
                   {"performance_cores", own_cores().size()},
                   {"numa_nodes", nodes},
                   {"available_isas", isas},
                   {"total_memory_bytes", total_memory_bytes()},
                   {"available_memory_bytes", available},
                   {"isa", isa},
                   {"threads", threads}};
  document.update(limits);
  output.set_document(std::move(document));
}

}  // namespace stridewise
