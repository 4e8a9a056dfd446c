#include "xla/fusion/comparison.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/progress.h"

namespace stridewise::xla {
namespace {

// For the 16-bit types, about five times the rounding of one number: weights and results are each rounded.
double tolerance_for(Type type) { return type == Type::bf16 ? 2e-2 : type == Type::f16 ? 3e-3 : 1e-4; }

void append_pointers(const DeviceArrays& arrays, std::vector<const DeviceArray*>& pointers) {
  for (const auto& array : arrays) pointers.push_back(array.get());
}

}  // namespace

void AttentionComparison::merge(const AttentionComparison& other) {
  steps = std::max(steps, other.steps);
  tolerance = other.tolerance;
  distances.resize(other.distances.size());
  for (size_t i = 0; i < distances.size(); ++i) {
    distances[i] = std::isnan(other.distances[i]) ? std::numeric_limits<double>::infinity()
                                                  : std::max(distances[i], other.distances[i]);
  }
}

std::string_view AttentionComparison::mismatch() const {
  const auto worst = std::ranges::max_element(distances);
  return worst == distances.end() || *worst <= tolerance
             ? ""
             : kAttentionResultNames.at(worst - distances.begin());
}

AttentionComparison compare_with_unfused(Client& client, Executable& attention, const ProbedAttention& spec,
                                         int steps, const CompileOptions& options) {
  const auto make_inputs = client.compile(random_inputs_program(spec, client.devices()), options);
  const auto measure = client.compile(distances_program(spec, client.devices()), options);
  const std::vector<ArraySpec> result_specs = attention_results(spec);
  const ArraySpec distances_spec{{Type::f32, {std::ssize(result_specs)}}};

  AttentionComparison comparison;
  Progress progress("comparing", steps);
  for (int32_t step = 0; step < steps; ++step) {
    const std::unique_ptr<DeviceArray> seed = client.upload(&step, {{Type::s32}});
    const DeviceArrays inputs =
        make_inputs->run(std::vector<const DeviceArray*>{seed.get()}, attention_inputs(spec));
    std::vector<const DeviceArray*> arguments;
    append_pointers(inputs, arguments);
    const DeviceArrays results = attention.run(arguments, result_specs);
    append_pointers(results, arguments);
    std::vector<float> distances(result_specs.size());
    measure->run(arguments, {&distances_spec, 1}).front()->read(distances.data());
    comparison.merge({step + 1, tolerance_for(spec.type), {distances.begin(), distances.end()}});
    progress.update(step + 1);
  }
  return comparison;
}

}  // namespace stridewise::xla
