#include "inference/targets/cache_copies.h"

#include <algorithm>
#include <initializer_list>
#include <string_view>
#include <utility>

#include "base/text.h"
#include "inference/targets/cycles.h"
#include "inference/targets/physical_layout.h"

namespace stridewise {
namespace {

/// What a value holds of a cache.
struct Holding {
  const CacheArgument* cache = nullptr;
  const xla::HloShape* buffer = nullptr;  ///< in which it was last
  bool rewritten = false;                 ///< since then
  std::vector<Holding> elements;          ///< of a tuple
};

// The compiler prefetches an array whole, or in slices that it then joins.
bool keeps_its_buffer(const xla::HloInstruction& instruction) {
  return instruction.opcode.ends_with("-done") || instruction.custom_call_target == "ConcatBitcast" ||
         is_among(instruction.opcode, {"bitcast", "dynamic-update-slice", "scatter", "opt-barrier",
                                       "slice-start", "async-start"});
}

// Inside a fusion, the TPU's compiler writes a change of tiles as a copy, though no byte moves.
bool only_retiles(const xla::HloComputation& computation, const xla::HloInstruction& instruction) {
  if (instruction.opcode != "copy") return false;
  const xla::HloShape& read = computation.instructions.at(instruction.operands.at(0)).shape;
  return read.minor_to_major == instruction.shape.minor_to_major && read.tiles != instruction.shape.tiles;
}

/// Whether `written` is all of `read`, or a layer of it, brought unchanged into a TPU's vector memory.
bool is_prefetch(const xla::HloShape& read, const xla::HloShape& written) {
  std::vector<int64_t> whole = physical_dims(read);
  std::vector<int64_t> part = physical_dims(written);
  std::erase(whole, 1);
  std::erase(part, 1);
  return written.memory_space != 0 && written.type == read.type && part.size() <= whole.size() &&
         std::equal(part.rbegin(), part.rend(), whole.rbegin());
}

// Scales multiply the scores, which are as many: so only moving a scale leaves a scale.
bool passes_on(const xla::HloInstruction& instruction, const CacheArgument& cache) {
  if (cache.is_scale) {
    return is_among(instruction.opcode, {"copy", "copy-start", "transpose", "reshape", "slice",
                                         "dynamic-slice", "all-gather", "all-to-all"});
  }
  return !is_among(instruction.opcode, {"dot", "convolution", "reduce", "custom-call"});
}

class CopyFinder {
 public:
  explicit CopyFinder(const xla::HloModule& module) : module_(module) {}

  /// `times` is how often the computation runs; 0 inside a fusion, whose values have no buffers.
  Holding follow(const xla::HloComputation& computation, const std::vector<Holding>& arguments,
                 int64_t times) {
    std::vector<Holding> values(computation.instructions.size());
    for (size_t i = 0; i < values.size(); ++i) {
      const xla::HloInstruction& instruction = computation.instructions[i];
      std::vector<Holding> operands;
      operands.reserve(instruction.operands.size());
      for (const int operand : instruction.operands) operands.push_back(values.at(operand));
      if (instruction.parameter < 0) {
        values[i] = result_of(computation, instruction, operands, times);
      } else if (instruction.parameter < std::ssize(arguments)) {
        values[i] = arguments[instruction.parameter];
      }
      if (times > 0) record(values[i], instruction.name, instruction.shape, times);
    }
    return values.at(computation.root);
  }

  const std::vector<CacheCopy>& copies() const { return copies_; }

 private:
  Holding result_of(const xla::HloComputation& computation, const xla::HloInstruction& instruction,
                    const std::vector<Holding>& operands, int64_t times) {
    const auto callee = [&](size_t index) -> const xla::HloComputation& {
      return module_.computations.at(instruction.called.at(index));
    };
    if (instruction.opcode == "tuple") return {.elements = operands};
    if (instruction.opcode == "get-tuple-element") {
      const std::vector<Holding>& elements = operands.at(0).elements;
      return instruction.tuple_index < std::ssize(elements) ? elements[instruction.tuple_index] : Holding{};
    }
    if (instruction.opcode == "fusion") return follow(callee(0), operands, 0);
    if (instruction.opcode == "call") return follow(callee(0), operands, times);
    if (instruction.opcode == "while")
      return follow(callee(0), operands, times * trip_count(module_, computation, instruction).value_or(1));
    if (instruction.opcode == "conditional") {
      Holding result;
      for (size_t i = 1; i < operands.size(); ++i) result = follow(callee(i - 1), {operands[i]}, times);
      return result;
    }
    if (keeps_its_buffer(instruction) || (times == 0 && only_retiles(computation, instruction)))
      return operands.empty() ? Holding{} : operands.front();
    for (const Holding& operand : operands) {
      if (operand.cache != nullptr && passes_on(instruction, *operand.cache))
        return {operand.cache, operand.buffer, true};
    }
    return {};
  }

  void record(Holding& value, const std::string& instruction, const xla::HloShape& shape, int64_t times) {
    for (size_t i = 0; i < std::min(value.elements.size(), shape.elements.size()); ++i)
      record(value.elements[i], instruction, shape.elements[i], times);
    if (value.cache == nullptr) return;
    // Starting an asynchronous operation gives a tuple, whose largest part is the result.
    const xla::HloShape& written =
        shape.elements.empty() ? shape : *std::ranges::max_element(shape.elements, {}, element_count);
    const xla::HloShape* read = std::exchange(value.buffer, &written);
    if (!std::exchange(value.rewritten, false) || is_prefetch(*read, written)) return;
    if (element_count(written) < value.cache->layer_elements) {
      value.cache = nullptr;
      return;
    }
    const std::string text = xla::shape_text(written);
    auto copy = std::ranges::find_if(copies_, [&](const CacheCopy& known) {
      return known.cache == value.cache->name && known.shape == text;
    });
    if (copy == copies_.end()) copy = copies_.insert(copy, {value.cache->name, instruction, text});
    copy->times += times;
    copy->bytes += times * padded_bytes(written);
  }

  const xla::HloModule& module_;
  std::vector<CacheCopy> copies_;
};

}  // namespace

std::vector<CacheCopy> find_cache_copies(const xla::HloModule& module,
                                         const std::map<int, CacheArgument>& caches) {
  std::vector<Holding> arguments;
  for (const auto& [number, cache] : caches) {
    arguments.resize(number);
    arguments.push_back({&cache});
  }
  CopyFinder finder(module);
  finder.follow(module.computations.at(module.entry), arguments, 1);
  return finder.copies();
}

}  // namespace stridewise
