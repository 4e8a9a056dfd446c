#include "backends/cpu/experts.h"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>
#include <span>
#include <tuple>

#include "backends/cpu/node_shares.h"

namespace stridewise::cpu {
namespace {

constexpr float kRuledOut = -std::numeric_limits<float>::infinity();

void logits_to_scores(const Kernels& kernels, const ExpertSpec& spec, std::span<float> scores) {
  if (spec.sigmoid_scores) return kernels.activate(Activation::sigmoid, scores.data(), nullptr, spec.count);
  const float top = std::ranges::max(scores);
  float sum = 0;
  for (float& score : scores) sum += score = std::exp(score - top);
  kernels.scale_and_cap(scores.data(), {.scale = 1 / sum}, spec.count);
}

// `room` holds a float for each group.
void rule_out_groups(const ExpertSpec& spec, std::span<float> ranks, float* room) {
  const int size = spec.count / spec.groups;
  for (int group = 0; group < spec.groups; ++group) {
    float best = kRuledOut;
    float second = kRuledOut;
    for (const float rank : ranks.subspan(size_t{1} * group * size, size)) {
      second = std::max(second, std::min(rank, best));
      best = std::max(best, rank);
    }
    room[group] = best + second;
  }
  for (int dropped = spec.chosen_groups; dropped < spec.groups; ++dropped) {
    float* worst = std::min_element(room, room + spec.groups);
    std::ranges::fill(ranks.subspan((worst - room) * size, size), kRuledOut);
    *worst = -kRuledOut;
  }
}

void choose_experts(const Runtime& runtime, const LayerWeights& layer, int token, std::span<float> scores,
                    std::span<ExpertChoice> choices, float* scratch) {
  const ExpertSpec& spec = runtime.spec().experts;
  const Kernels& kernels = runtime.kernels;
  if (spec.own_norms)
    kernels.scale_and_cap(
        scores.data(), {.scale = 1 / std::sqrt(static_cast<float>(runtime.architecture.width))}, spec.count);
  logits_to_scores(kernels, spec, scores);
  const std::span<float> ranks(scratch, spec.count);
  std::ranges::copy(scores, scratch);
  if (spec.choice_bias) kernels.add_scaled(scratch, layer.vector(Role::choice_bias).weight, 1, spec.count);
  if (spec.chosen_groups < spec.groups) rule_out_groups(spec, ranks, scratch + spec.count);

  float sum = 1e-20F;
  for (ExpertChoice& choice : choices) {
    const auto expert = static_cast<int>(std::ranges::max_element(ranks) - ranks.begin());
    choice = {expert, token, scores[expert]};
    sum += choice.share;
    ranks[expert] = kRuledOut;
  }
  for (ExpertChoice& choice : choices) {
    choice.share *= spec.shares_sum_to_one ? spec.scale / sum : spec.scale;
    if (spec.own_norms) choice.share *= layer.vector(Role::expert_scales).weight[choice.expert];
  }
}

void copy_token(const Activations& from, const Activations& to) {
  if (to.floats != nullptr) std::copy_n(from.floats, to.blocks * kBlockColumns, to.floats);
  if (to.quantized != nullptr) std::copy_n(from.quantized, to.blocks, to.quantized);
}

// One job for each of the two products, with a task for each panel of each group's expert.
void run_wave(const Runtime& runtime, const LayerWeights& layer, const Activations& input,
              std::span<const ExpertGroup> groups, const ExpertBuffers& buffers, FloatRows out) {
  const MlpWeights& like = layer.experts.front();
  const std::span<const ExpertChoice> choices(groups.front().choices,
                                              groups.back().first_row + groups.back().count);
  const Activations inputs = input_for(runtime, buffers.inputs, {&like.gate, &like.up});
  const Activations hidden = input_for(runtime, buffers.hidden, {&like.down});
  const auto for_each_group_panel = [&](int panels, const auto& body) {
    runtime.pool.run(static_cast<int>(groups.size()) * panels, [&](int task, int thread) {
      const auto [index, panel] =
          find_panel(runtime.pool.placement(), static_cast<int>(groups.size()), panels, task);
      const ExpertGroup& group = groups[index];
      body(layer.experts[group.choices->expert],
           PanelTask{panel, group.first_row, group.count, runtime.scratch.row(thread)});
    });
  };

  // A few rows are not worth a second thread, here and at the end.
  constexpr int kFewRows = 32;
  const int rows = static_cast<int>(choices.size());
  runtime.pool.run(ceil_div(rows, kFewRows), [&](int task, int) {
    for (int row = task * kFewRows; row < std::min(rows, (task + 1) * kFewRows); ++row)
      copy_token(input.from_token(choices[row].token), inputs.from_token(row));
  });
  for_each_group_panel(expand_panels(like), [&](const MlpWeights& mlp, const PanelTask& task) {
    expand_panel(runtime, mlp, inputs, task, hidden);
  });
  for_each_group_panel(like.down.matrix.panels, [&](const MlpWeights& mlp, const PanelTask& task) {
    project_panel(runtime, hidden, task, {mlp.down, buffers.outputs});
  });

  const int width = runtime.architecture.width;
  const int strip = rows <= kFewRows ? width : 512;
  runtime.pool.run(ceil_div(width, strip), [&](int task, int) {
    const int first = task * strip;
    for (int row = 0; row < rows; ++row) {
      runtime.kernels.add_scaled(out.row(choices[row].token) + first, buffers.outputs.row(row) + first,
                                 choices[row].share, std::min(strip, width - first));
    }
  });
}

}  // namespace

ExpertBuffers take_expert_buffers(Arena& arena, const Architecture& architecture, int64_t tokens) {
  const int count = architecture.most([](const LayerSpec& layer) { return layer.experts.count; });
  if (count == 0) return {};
  const int64_t choices =
      tokens * architecture.most([](const LayerSpec& layer) { return layer.experts.chosen; });
  const int rows = static_cast<int>(std::min<int64_t>(choices, 2 * kMostTokensPerTask));
  return {.logits = take_rows(arena, tokens, count),
          .choices = arena.take<ExpertChoice>({choices}),
          .groups = arena.take<ExpertGroup>({rows}),
          .wave_rows = rows,
          .inputs = take_activations(arena, rows, architecture.width),
          .hidden = take_activations(
              arena, rows, architecture.most([](const LayerSpec& layer) { return layer.experts.width; })),
          .outputs = take_rows(arena, rows, architecture.width)};
}

void route_tokens(const Runtime& runtime, const LayerWeights& layer, const Activations& input, int tokens,
                  const ExpertBuffers& buffers) {
  const ExpertSpec& spec = runtime.spec().experts;
  const TraceScope scope(runtime, "router");
  const std::span<ExpertChoice> choices(buffers.choices, size_t{1} * tokens * spec.chosen);
  project(runtime, input, tokens, {{layer[Role::router], buffers.logits}});
  for_each_token(runtime, tokens, [&](int token, float* scratch) {
    choose_experts(runtime, layer, token, {buffers.logits.row(token), static_cast<size_t>(spec.count)},
                   choices.subspan(size_t{1} * token * spec.chosen, spec.chosen), scratch);
  });
  std::ranges::sort(choices, {},
                    [](const ExpertChoice& choice) { return std::pair(choice.expert, choice.token); });
}

void add_experts(const Runtime& runtime, const LayerWeights& layer, const Activations& input, int tokens,
                 const ExpertBuffers& buffers, FloatRows out) {
  const TraceScope scope(runtime, "experts");
  const ExpertChoice* end = buffers.choices + int64_t{tokens} * runtime.spec().experts.chosen;
  size_t groups = 0;
  int rows = 0;
  for (const ExpertChoice* next = buffers.choices; next != end;) {
    const auto left = static_cast<int>(
        std::find_if(next, end, [&](const ExpertChoice& choice) { return choice.expert != next->expert; }) -
        next);
    const int count = ceil_div(left, ceil_div(left, kMostTokensPerTask));
    if (rows + count > buffers.wave_rows) {
      run_wave(runtime, layer, input, {buffers.groups, std::exchange(groups, 0)}, buffers, out);
      rows = 0;
    }
    buffers.groups[groups++] = {next, count, rows};
    rows += count;
    next += count;
  }
  run_wave(runtime, layer, input, {buffers.groups, groups}, buffers, out);
}

}  // namespace stridewise::cpu
