#include "backends/cpu/linear.h"

#include <numeric>
#include "backends/cpu/node_shares.h"

namespace stridewise::cpu {
namespace {

// A group's inputs are read again for each panel, so they should stay in L2 while the weights pass through.
constexpr int kGroupInputBytes = 640 << 10;

// Two panels at once take fewer loads. With fewer tokens than this, small tasks matter more.
constexpr int kFewestTokensForPairs = 48;

// A task is a panel with a group of tokens. Where it can, each thread gets a group of its own, the one that
// it has in every other job: then activations never cross between cores. More groups make up for few panels.
template <typename Body>
void for_each_panel(const Runtime& runtime, int panels, const Activations& input, int tokens,
                    const Body& body) {
  const int threads = runtime.pool.threads();
  const int for_locality = tokens >= 48 * threads ? threads : 1;
  const int for_balance = std::min(ceil_div(4 * threads, panels), tokens / 12);
  const int most_tokens = std::clamp(
      kGroupInputBytes / std::max(input.blocks * int{sizeof(ActivationBlock)}, 1), 48, kMostTokensPerTask);
  const int groups = round_up(std::max(for_balance, ceil_div(tokens, most_tokens)), for_locality);
  const int group_tokens = ceil_div(tokens, groups);
  const int filled_groups = ceil_div(tokens, group_tokens);
  runtime.pool.run(filled_groups * panels, [&](int task, int thread) {
    const auto [group, panel] = find_panel(runtime.pool.placement(), filled_groups, panels, task);
    const int first = group * group_tokens;
    body(PanelTask{panel, first, std::min(group_tokens, tokens - first), runtime.scratch.row(thread)});
  });
}

void multiply(const Kernels& kernels, const Linear& linear, const Activations& input, const PanelTask& task,
              const PanelOutputs& to) {
  kernels.product_for(linear.matrix.format)(linear.matrix, task.panel, input.from_token(task.first_token),
                                            task.tokens, to);
}

void add_bias(const Kernels& kernels, const Linear& linear, const PanelTask& task, FloatRows out) {
  for (int token = 0; linear.bias != nullptr && token < task.tokens; ++token)
    kernels.add_scaled(out.row(token), linear.bias + task.panel * kPanelRows, 1, task.panels * kPanelRows);
}

void apply_panel(const Kernels& kernels, const Linear& linear, const Activations& input,
                 const PanelTask& task, FloatRows out, bool accumulate) {
  multiply(kernels, linear, input, task, {out, accumulate, task.panels});
  add_bias(kernels, linear, task, out);
}

// Each panel of `up` follows that of `gate` in memory, so in one format they are multiplied as a pair.
void apply_gate_and_up(const Kernels& kernels, const MlpWeights& mlp, const Activations& input,
                       const PanelTask& task, FloatRows gates, FloatRows ups) {
  if (mlp.gate.matrix.format == mlp.up.matrix.format && mlp.gate.matrix.gap > 0) {
    multiply(kernels, mlp.gate, input, task, {gates, false, 2, ups.data - gates.data});
  } else {
    multiply(kernels, mlp.gate, input, task, {gates});
    multiply(kernels, mlp.up, input, task, {ups});
  }
  add_bias(kernels, mlp.gate, task, gates);
  add_bias(kernels, mlp.up, task, ups);
}

// Another core last read what a task is about to write. Taking those lines now hides the wait behind the
// product.
void claim_for_writing(const void* begin, int bytes) {
  const auto* first = static_cast<const char*>(begin);
  for (const char* line : {first, first + bytes - 1}) {
#if defined(__x86_64__)
    asm("prefetchw %0" : : "m"(*line));  // the builtin makes this only for processors known at compile time
#else
    __builtin_prefetch(line, 1);
#endif
  }
}

ActivationLimit limit_for(const MatrixFormat& format) {
  if (format.norm_limited) return ActivationLimit::norms;
  return format.type == WeightFormat::q8 || format.type == WeightFormat::q4_levels ? ActivationLimit::pairs
                                                                                   : ActivationLimit::none;
}

}  // namespace

Activations take_activations(Arena& arena, int64_t tokens, int width) {
  const int blocks = ceil_div(width, kBlockColumns);
  return {arena.take<float>({tokens, padded(width)}), arena.take<ActivationBlock>({tokens, blocks}), blocks};
}

Activations input_for(const Runtime& runtime, const Activations& room,
                      std::initializer_list<const Linear*> readers) {
  Activations input;
  for (const Linear* reader : readers) {
    const PackedMatrix& matrix = reader->matrix;
    if (matrix.data == nullptr) continue;
    input.blocks = matrix.blocks;
    if (!matrix.format.integer) {
      input.floats = room.floats;
      continue;
    }
    input.quantized = room.quantized;
    input.rotated_blocks = matrix.format.rotated_blocks();
    if (runtime.kernels.narrow_sums) input.limit = std::max(input.limit, limit_for(matrix.format));
  }
  return input;
}

void set_input(const Runtime& runtime, float* row, int width, const Activations& input, int token) {
  std::fill(row + width, row + padded(width), 0.0F);
  runtime.kernels.store_activations({row}, 1, 0, input.blocks, input.from_token(token));
}

void project_panel(const Runtime& runtime, const Activations& input, const PanelTask& task,
                   const Projection& projection) {
  const FloatRows out = projection.out.from_row(task.first_token).from_column(task.panel * kPanelRows);
  if (task.tokens == 1) claim_for_writing(out.data, kPanelRows * sizeof(float));
  apply_panel(runtime.kernels, projection.linear, input, task, out, projection.accumulate);
}

void project(const Runtime& runtime, const Activations& input, int tokens,
             std::initializer_list<Projection> projections) {
  const auto step = [&](const PackedMatrix& matrix) {
    return tokens >= kFewestTokensForPairs && matrix.gap == 0 ? 2 : 1;
  };
  std::array<int, 4> all_sizes{};
  const std::span<int> sizes = std::span(all_sizes).first(projections.size());
  std::ranges::transform(projections, sizes.begin(), [&](const Projection& one) {
    return ceil_div(one.linear.matrix.panels, step(one.linear.matrix));
  });
  for_each_panel(runtime, std::reduce(sizes.begin(), sizes.end()), input, tokens, [&](PanelTask task) {
    const auto [index, place] = find_panel(runtime.pool.placement(), sizes, task.panel);
    const Projection& projection = projections.begin()[index];
    const PackedMatrix& matrix = projection.linear.matrix;
    task.panel = place * step(matrix);
    task.panels = std::min(step(matrix), matrix.panels - task.panel);
    project_panel(runtime, input, task, projection);
  });
}

void project_heads(const Runtime& runtime, std::span<const Linear> heads, const HeadRows& in, int tokens,
                   const HeadRows& out) {
  const int groups = ceil_div(tokens, kHeadTokens);
  runtime.pool.run(static_cast<int>(heads.size()) * groups, [&](int task, int thread) {
    const int head = task / groups;
    const int first = task % groups * kHeadTokens;
    const int count = std::min(kHeadTokens, tokens - first);
    const FloatRows results = {runtime.scratch.row(thread), kPanelRows};
    float* row = results.row(kHeadTokens);
    float* room = row + padded(in.width);  // one matrix reads one form, so the two can lie in one place
    const Activations input =
        input_for(runtime, {room, reinterpret_cast<ActivationBlock*>(room)}, {&heads[head]});
    for (int token = 0; token < count; ++token) {
      std::copy_n(in.rows.row(first + token) + int64_t{head} * in.stride, in.width, row);
      set_input(runtime, row, in.width, input, token);
    }
    for (int column = 0; column < out.width; column += kPanelRows) {
      apply_panel(runtime.kernels, heads[head], input, {column / kPanelRows, 0, count}, results, false);
      for (int token = 0; token < count; ++token) {
        std::copy_n(results.row(token), std::min(kPanelRows, out.width - column),
                    out.rows.row(first + token) + int64_t{head} * out.stride + column);
      }
    }
  });
}

void expand_panel(const Runtime& runtime, const MlpWeights& mlp, const Activations& input,
                  const PanelTask& task, const Activations& hidden) {
  const Kernels& kernels = runtime.kernels;
  const Architecture& architecture = runtime.architecture;
  const bool gated = architecture.gated_mlp;
  const int blocks = std::max(hidden.rotated_blocks, 1);
  const int first_block = task.panel * blocks;
  if (task.tokens == 1 && hidden.quantized != nullptr) {
    claim_for_writing(hidden.from_token(task.first_token).quantized + first_block,
                      blocks * int{sizeof(ActivationBlock)});
  }
  const FloatRows values = {task.scratch, int64_t{blocks} * kPanelRows};
  const FloatRows factors = values.from_row(task.tokens);
  for (int block = 0; block < blocks; ++block) {
    const PanelTask part = {first_block + block, task.first_token, task.tokens};
    const int column = block * kPanelRows;
    if (gated) {
      apply_gate_and_up(kernels, mlp, input, part, values.from_column(column), factors.from_column(column));
    } else {
      apply_panel(kernels, mlp.up, input, part, values.from_column(column), false);
    }
  }
  if (architecture.swiglu_limit > 0) {
    kernels.clamped_swiglu(values.data, factors.data, architecture.swiglu_limit, architecture.swiglu_alpha,
                           task.tokens * blocks * kPanelRows);
  } else {
    kernels.activate(architecture.activation, values.data, gated ? factors.data : nullptr,
                     task.tokens * blocks * kPanelRows);
  }
  kernels.store_activations(values, task.tokens, first_block, blocks, hidden.from_token(task.first_token));
}

void expand(const Runtime& runtime, const MlpWeights& mlp, const Activations& input, int tokens,
            const Activations& hidden) {
  for_each_panel(runtime, expand_panels(mlp), input, tokens,
                 [&](const PanelTask& task) { expand_panel(runtime, mlp, input, task, hidden); });
}

}  // namespace stridewise::cpu
