#include "xla/stablehlo/cudnn.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "base/text.h"
#include "xla/stablehlo/layout.h"

namespace stridewise::xla {
namespace {

// cuDNN's results are shaped head before token but laid out token before head, so swapping them is free.
Dims heads_and_tokens_swapped() { return {0, 2, 1, 3}; }

Shape head_major(const Value& x) { return {x.type(), {x.dim(0), x.dim(2), x.dim(1), x.dim(3)}}; }

// `order` has the axes of each array of rank 4 from outermost to innermost; the others are row-major.
std::string layout_text(const Shape& shape, Dims order) {
  if (shape.rank() != 4) {
    order.resize(shape.rank());
    std::iota(order.begin(), order.end(), 0);
  }
  std::ranges::reverse(order);
  return fmt::format("dense<[{}]> : tensor<{}xindex>", fmt::join(order, ", "), shape.rank());
}

// Batch and heads are axes 0 and 2 of an input, and 0 and 1 of the scores.
std::string product_json(std::string_view name, int left_contracted, int right_contracted, int left_heads) {
  return fmt::format(R"("{}_dot_dimension_numbers": {{"lhs_contracting_dimensions": [{}], )"
                     R"("rhs_contracting_dimensions": [{}], "lhs_batch_dimensions": [0, {}], )"
                     R"("rhs_batch_dimensions": [0, 2]}})",
                     name, left_contracted, right_contracted, left_heads);
}

std::string config_json(const CudnnAttention& call, bool backward) {
  const std::vector<std::string> products =
      backward
          ? std::vector{product_json("bmm1_grad_gemm1", 2, 1, 1), product_json("bmm1_grad_gemm2", 3, 1, 1),
                        product_json("bmm2_grad_gemm1", 2, 1, 1), product_json("bmm2_grad_gemm2", 3, 3, 2)}
          : std::vector{product_json("bmm1", 3, 3, 2), product_json("bmm2", 3, 1, 1)};
  const bool padded = !call.lengths.empty();
  const char* mask = call.causal ? (padded ? "PADDING_CAUSAL" : "CAUSAL") : (padded ? "PADDING" : "NO_MASK");
  const Value& query = call.query;
  return fmt::format(
      R"({{"cudnn_fmha_backend_config": {{"algorithm": {{"algo_id": 0, "math_type": "TENSOR_OP_MATH", )"
      R"("tuning_knobs": {{"17": 1, "24": 0}}, "is_cudnn_frontend": true, "workspace_size": "0"}}, )"
      R"("fmha_scale": {}, "intermediate_tensor_shape": {{"element_type": "{}", "dimensions": [{}, {}, {}, {}], )"
      R"("layout": {{"minor_to_major": [3, 2, 1, 0]}}, "is_dynamic_dimension": [false, false, false, false]}}, )"
      R"("is_flash_attention": true, "mask_type": "{}", {}, "dropout_rate": {}, "seed": 42, )"
      R"("sliding_window_length": {}, "max_seg_per_batch": 1}}}})",
      call.scale, query.type() == Type::f16 ? "F16" : "BF16", query.dim(0), query.dim(2), query.dim(1),
      call.key.dim(1), mask, join(products, ", "), call.dropout, call.window);
}

// Adds the lengths to the operands and the workspace to the results.
Values call_cudnn(const CudnnAttention& call, Values operands, std::vector<Shape> results, bool backward) {
  operands.insert(operands.end(), call.lengths.begin(), call.lengths.end());
  results.push_back({Type::u8, {0}});
  std::vector<std::string> operand_layouts;
  operand_layouts.reserve(operands.size());
  for (size_t i = 0; i < operands.size(); ++i)
    operand_layouts.push_back(
        layout_text(operands[i].shape, i == 1 || i == 2 ? call.key_order : Dims{0, 1, 2, 3}));
  std::vector<std::string> result_layouts;
  result_layouts.reserve(results.size());
  for (const Shape& shape : results) result_layouts.push_back(layout_text(shape, heads_and_tokens_swapped()));
  const std::string target = fmt::format("__cudnn$fmha{}Softmax{}{}", call.bias ? "ScaleBias" : "",
                                         call.dropout > 0 ? "Dropout" : "", backward ? "Backward" : "");
  return call.query.builder->emit(
      "custom_call", operands, results,
      fmt::format(
          "call_target_name = {}, api_version = 2 : i32, backend_config = {}, operand_layouts = [{}], "
          "result_layouts = [{}]",
          mlir_string(target), mlir_string(config_json(call, backward)), join(operand_layouts, ", "),
          join(result_layouts, ", ")));
}

Values forward_operands(const CudnnAttention& call) {
  Values operands = {call.query, call.key, call.value};
  if (call.bias) operands.push_back(*call.bias);
  return operands;
}

}  // namespace

Value cudnn_attention(const CudnnAttention& call) {
  return transpose(call_cudnn(call, forward_operands(call), {head_major(call.query)}, false)[0],
                   heads_and_tokens_swapped());
}

Values cudnn_attention_with_log_sums(const CudnnAttention& call) {
  const Value& query = call.query;
  const Shape log_sums{Type::f32, {query.dim(0), query.dim(2), query.dim(1)}};
  const Values results = call_cudnn(call, forward_operands(call), {head_major(query), log_sums}, false);
  return {transpose(results[0], heads_and_tokens_swapped()), results[1]};
}

AttentionGradients cudnn_attention_gradients(const CudnnAttention& call, const Value& output_gradient) {
  const auto token_major = [](const Value& x) { return transpose(x, heads_and_tokens_swapped()); };
  const Value& query = call.query;
  const Values forward = cudnn_attention_with_log_sums(call);
  const Value& output = forward[0];

  Values operands = {query, call.key, call.value, forward[1], output_gradient};
  if (call.bias) operands.push_back(*call.bias);
  operands.push_back(output);
  const Values gradients =
      call_cudnn(call, operands, {head_major(query), head_major(call.key), head_major(call.value)}, true);
  return {output, token_major(gradients[0]), token_major(gradients[1]), token_major(gradients[2])};
}

}  // namespace stridewise::xla
