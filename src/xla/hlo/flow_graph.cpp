#include "xla/hlo/flow_graph.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_map>

namespace stridewise::xla {
namespace {

constexpr size_t kLargestGraph = 400'000'000;

enum LabelField { kShapeField, kScopeField, kNameField, kTargetField, kKernelField };

FlowOp op_of_opcode(std::string_view opcode) {
  using enum FlowOp;
  static const std::unordered_map<std::string_view, FlowOp> ops = {{"constant", opaque},
                                                                   {"iota", opaque},
                                                                   {"compare", opaque},
                                                                   {"gather", opaque},
                                                                   {"scatter", opaque},
                                                                   {"sort", opaque},
                                                                   {"topk", opaque},
                                                                   {"rng", opaque},
                                                                   {"rng-bit-generator", opaque},
                                                                   {"is-finite", opaque},
                                                                   {"log", opaque},
                                                                   {"log-plus-one", opaque},
                                                                   {"sign", opaque},
                                                                   {"ragged-dot", opaque},
                                                                   {"parameter", parameter},
                                                                   {"tuple", tuple},
                                                                   {"get-tuple-element", element},
                                                                   {"call", call},
                                                                   {"fusion", call},
                                                                   {"while", call},
                                                                   {"async", call},
                                                                   {"conditional", conditional},
                                                                   {"bitcast", move},
                                                                   {"convert", move},
                                                                   {"copy", move},
                                                                   {"reshape", move},
                                                                   {"transpose", move},
                                                                   {"slice", move},
                                                                   {"dynamic-slice", move},
                                                                   {"reduce-precision", move},
                                                                   {"opt-barrier", move},
                                                                   {"add-dependency", move},
                                                                   {"pad", pad},
                                                                   {"broadcast", broadcast},
                                                                   {"maximum", maximum},
                                                                   {"add", add},
                                                                   {"subtract", subtract},
                                                                   {"multiply", multiply},
                                                                   {"divide", divide},
                                                                   {"exponential", exponential},
                                                                   {"reduce", reduce},
                                                                   {"reduce-window", reduce},
                                                                   {"dot", dot},
                                                                   {"scaled-dot", dot},
                                                                   {"convolution", convolution}};
  const auto found = ops.find(opcode);
  return found == ops.end() ? blend : found->second;
}

FlowOp op_of_target(TargetKind kind) {
  switch (kind) {
    case TargetKind::annotation: return FlowOp::blend;
    case TargetKind::matmul: return FlowOp::gemm;
    case TargetKind::softmax: return FlowOp::softmax;
    default: return FlowOp::opaque;
  }
}

bool has_callees(FlowOp op) {
  return op == FlowOp::call || op == FlowOp::conditional || op == FlowOp::reduce;
}

const HloShape& first_array(const HloShape& shape) {
  return shape.elements.empty() ? shape : first_array(shape.elements.front());
}

float element_count(const HloShape& shape) {
  constexpr double kMostElements = 1e18;  // so that the product of two is still a float
  double count = 1;
  for (const int64_t size : shape.dims)
    count = std::clamp(count * static_cast<double>(size), 1.0, kMostElements);
  return static_cast<float>(count);
}

// A kernel also returns statistics and scratch space, which have fewer axes or are float32.
const HloShape& main_result(const HloShape& shape) {
  if (shape.elements.empty()) return shape;
  return first_array(*std::ranges::max_element(shape.elements, {}, [](const HloShape& element) {
    return std::pair(element.dims.size(), element.type != "f32");
  }));
}

}  // namespace

void FlowGraph::add_instruction(const HloInstruction& instruction) {
  const HloShape& array = first_array(instruction.shape);
  FlowNode node{.rank = static_cast<uint8_t>(array.dims.size()),
                .batched = instruction.batched,
                .elements = element_count(array),
                .edges = static_cast<uint32_t>(edges_.size())};

  // The start of an asynchronous operation stands for all of it, and its other steps pass the result on.
  std::string_view opcode = instruction.opcode;
  const bool is_later_step = opcode.ends_with("-done") || opcode.ends_with("-update");
  if (opcode.ends_with("-start")) opcode.remove_suffix(6);
  node.op = is_later_step ? FlowOp::move : op_of_opcode(opcode);
  // A combined collective gives back each of its operands.
  if (node.op == FlowOp::blend && instruction.operands.size() > 1 && !instruction.shape.elements.empty()) {
    node.op = FlowOp::tuple;
  }

  last_is_kernel_ = false;
  if (opcode == "custom-call") {
    const TargetKind kind = target_kind(instruction.custom_call_target);
    node.op = op_of_target(kind);
    last_is_kernel_ = kind == TargetKind::kernel;
    if (last_is_kernel_) kernels_.push_back({.label = add_label(instruction)});
  }

  if (node.op == FlowOp::parameter) node.detail = instruction.parameter;
  if (node.op == FlowOp::element) node.detail = instruction.tuple_index;
  if (node.op == FlowOp::exponential || node.op == FlowOp::softmax) {
    node.detail = add_label(instruction);
    has_exponential_ = true;
  }
  if (node.op == FlowOp::gemm &&
      instruction.operands.size() >= 2) {  // a library's operands are matrices or stacks
    const auto is_stack = [&](int which) {
      return nodes_[open_.begin + instruction.operands[which]].rank > 2;
    };
    node.batched = is_stack(0) && is_stack(1);
  }
  if (open_.reducer == FlowOp::opaque && (node.op == FlowOp::maximum || node.op == FlowOp::add)) {
    open_.reducer = node.op;
  }
  if (has_callees(node.op)) {
    node.detail = static_cast<int32_t>(instruction.called.size());
    for (const int called : instruction.called) edges_.push_back(called);
  }
  for (const int operand : instruction.operands) edges_.push_back(operand);
  for (const int called : instruction.called) callees_.push_back(called);
  nodes_.push_back(node);
  require_hlo_limit(held_bytes(), kLargestGraph, "bytes of instructions to keep");
}

size_t FlowGraph::held_bytes() const {
  return nodes_.size() * sizeof(FlowNode) + (edges_.size() + callees_.size()) * sizeof(int32_t) +
         computations_.size() * sizeof(FlowComputation) + kernels_.size() * sizeof(KernelRecord) +
         label_text_.size() + label_starts_.size() * sizeof(size_t);
}

void FlowGraph::share_config(int64_t entry) {
  if (last_is_kernel_) kernels_.back().shared_config = entry;
}

void FlowGraph::end_computation(int index, std::string_view /*name*/, int root) {
  open_.end = nodes_.size();
  open_.callees_end = callees_.size();
  open_.root = root;
  if (index >= std::ssize(computations_)) computations_.resize(index + 1);
  computations_[index] = open_;
  open_ = {.begin = open_.end, .callees_begin = open_.callees_end};
  for (; closed_kernels_ < kernels_.size(); ++closed_kernels_) kernels_[closed_kernels_].computation = index;
}

void FlowGraph::finish(const HloOutline& outline) {
  computations_.resize(outline.computations);
  shared_configs_ = outline.shared_configs;
  if (outline.entry >= 0 && outline.damage.empty()) return roots_.push_back(outline.entry);
  std::vector<bool> is_called(computations_.size());
  for (const int called : callees_) is_called[called] = true;
  for (int index = 0; index < outline.computations; ++index) {
    if (!is_called[index]) roots_.push_back(index);
  }
}

uint32_t FlowGraph::first_operand(uint32_t node) const {
  const FlowNode& at = nodes_[node];
  return at.edges + (has_callees(at.op) ? at.detail : 0);
}

int FlowGraph::operand_count(uint32_t node) const {
  const size_t end = node + 1 < nodes_.size() ? nodes_[node + 1].edges : edges_.size();
  return static_cast<int>(end - first_operand(node));
}

int FlowGraph::add_label(const HloInstruction& instruction) {
  const HloShape& result = main_result(instruction.shape);
  const std::string shape = fmt::format("{}[{}]", result.type, fmt::join(result.dims, ","));
  label_starts_.push_back(label_text_.size());
  for (const std::string* field : {&shape, &instruction.op_name, &instruction.name,
                                   &instruction.custom_call_target, &instruction.kernel_name}) {
    // A control character would end the field, or act on a terminal.
    for (const char c : *field) label_text_.push_back(static_cast<unsigned char>(c) < ' ' ? ' ' : c);
    label_text_.push_back('\0');
  }
  return static_cast<int>(label_starts_.size()) - 1;
}

std::vector<std::string> FlowGraph::label_fields(int label) const {
  std::vector<std::string> fields(kKernelField + 1);
  size_t at = label_starts_[label];
  for (std::string& field : fields) {
    for (char c = label_text_[at++]; c != '\0'; c = label_text_[at++]) field += c;
  }
  return fields;
}

AttentionSite FlowGraph::site_of_label(int label) const {
  const std::vector<std::string> fields = label_fields(label);
  return {.shape = fields[kShapeField], .scope = fields[kScopeField], .instruction = fields[kNameField]};
}

KernelCall FlowGraph::call_of(const KernelRecord& kernel) const {
  const std::vector<std::string> fields = label_fields(kernel.label);
  const bool is_shared = kernel.shared_config >= 0 && kernel.shared_config < std::ssize(shared_configs_);
  return {.target = fields[kTargetField],
          .instruction = fields[kNameField],
          .scope = fields[kScopeField],
          .configured_name =
              is_shared ? shared_configs_[kernel.shared_config].kernel_name : fields[kKernelField]};
}

std::vector<bool> FlowGraph::reachable() const {
  std::vector<bool> reached(computations_.size());
  for (std::vector<int> waiting = roots_; !waiting.empty();) {
    const int index = waiting.back();
    waiting.pop_back();
    if (reached[index]) continue;
    reached[index] = true;
    const FlowComputation& caller = computations_[index];
    waiting.insert(waiting.end(), callees_.begin() + caller.callees_begin,
                   callees_.begin() + caller.callees_end);
  }
  return reached;
}

}  // namespace stridewise::xla
