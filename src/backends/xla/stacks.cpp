#include "backends/xla/stacks.h"

#include <algorithm>
#include <numeric>

#include "model/tensors.h"

namespace stridewise::xla {
namespace {

constexpr int kLongestPeriod = 16;

// For each layer, the first that can share its place in a loop. A loop carries no recurrent state, and passes
// nothing but the residual from one layer to another.
std::vector<int> first_alike(const ProgramSpec& spec) {
  const Architecture& model = spec.architecture;
  std::vector<int> firsts(model.depth());
  std::iota(firsts.begin(), firsts.end(), 0);
  const auto reads_another = [](const LayerSpec& layer) { return layer.attention.cache_owner >= 0; };
  if (!spec.weights.scan_layers || model.side_width > 0 || std::ranges::any_of(model.layers, reads_another))
    return firsts;

  std::vector<std::vector<MatrixQuantization>> quantizations(model.depth());
  for (const TensorId& id : spec.weights.rules.empty() ? std::vector<TensorId>() : tensors_of(model)) {
    if (is_in_layer(id.role) && id.part == 0)
      quantizations[id.layer].push_back(quantization_of(spec.weights, id));
  }
  for (int layer = 0; layer < model.depth(); ++layer) {
    if (model.layers[layer].is_recurrent()) continue;
    int& first = firsts[layer] = 0;
    while (model.layers[first] != model.layers[layer] || quantizations[first] != quantizations[layer])
      ++first;
  }
  return firsts;
}

// The run from `first` on that spares the program the most layers.
LayerRun best_run(const std::vector<int>& kinds, int first) {
  LayerRun best = {first};
  const auto start = kinds.begin() + first;
  for (int period = 1; period <= kLongestPeriod && first + period < std::ssize(kinds); ++period) {
    const auto end = std::mismatch(start + period, kinds.end(), start).first;
    const auto turns = static_cast<int>((end - start) / period);
    if ((turns - 1) * period > (best.turns - 1) * best.period) best = {first, period, turns};
  }
  return best;
}

}  // namespace

std::vector<LayerRun> layer_runs(const ProgramSpec& spec) {
  const std::vector<int> kinds = first_alike(spec);
  std::vector<LayerRun> runs;
  for (int first = 0; first < std::ssize(kinds); first += runs.back().period * runs.back().turns)
    runs.push_back(best_run(kinds, first));
  return runs;
}

bool has_layer_loop(const ProgramSpec& spec) {
  return std::ranges::any_of(layer_runs(spec), &LayerRun::is_loop);
}

std::vector<LayerStack> layer_stacks(const ProgramSpec& spec) {
  std::vector<LayerStack> stacks;
  for (const LayerRun& run : layer_runs(spec)) {
    for (int place = 0; place < run.period; ++place) stacks.push_back({run.first + place, run.turns});
  }
  return stacks;
}

std::vector<LayerStack> stack_of_each_layer(const ProgramSpec& spec) {
  std::vector<LayerStack> stacks;
  for (const LayerRun& run : layer_runs(spec)) {
    for (int i = 0; i < run.period * run.turns; ++i)
      stacks.push_back({run.first + i % run.period, run.turns});
  }
  return stacks;
}

}  // namespace stridewise::xla
