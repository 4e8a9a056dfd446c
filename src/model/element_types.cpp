#include "model/element_types.h"

#include <algorithm>

#include "base/numbers.h"

namespace stridewise {
namespace {

using Levels = std::array<int8_t, 16>;
constexpr Levels kIq4Levels = {-127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113};
constexpr Levels kOddLevels = {1, 3, 5, 7, 9, 11, 13, 15, -1, -3, -5, -7, -9, -11, -13, -15};
constexpr Levels kTwiceE2m1Levels = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

struct TypeFacts {
  std::string_view name;
  Packing packing;
  BlockForm form;
};

/// In the order of ElementType.
constexpr auto kTypeFacts = std::to_array<TypeFacts>({
    {"f32", {1, 4}},
    {"f16", {1, 2}},
    {"bf16", {1, 2}},
    {"q8_0", {32, 34}, {8}},
    {"q4_0", {32, 18}, {4}},
    {"q4_1", {32, 20}, {4, true}},
    {"q5_0", {32, 22}, {5}},
    {"q5_1", {32, 24}, {5, true}},
    {"q2_k", {256, 84}, {2, true, 2, 8}},
    {"q3_k", {256, 110}, {3, false, 2, 8}},
    {"q4_k", {256, 144}, {4, true, 1, 8}},
    {"q5_k", {256, 176}, {5, true, 1, 8}},
    {"q6_k", {256, 210}, {6, false, 2, 8}},
    {"iq4_nl", {32, 18}, {.bits = 4, .levels = kIq4Levels.data()}},
    {"iq4_xs", {256, 136}, {.bits = 4, .levels = kIq4Levels.data()}},
    {"iq3_s", {256, 110}, {.bits = 4, .levels = kOddLevels.data()}},
    {"mxfp4", {32, 17}, {.bits = 4, .levels = kTwiceE2m1Levels.data()}},
    {"int4_g32", {32, 19}, {4, true}},
    {"int4_g128", {128, 67}, {4, true, 0, 4}},
    {"fp8", {1, 1}},
    {"recoded", {1, 1}},
    {"iq1_s", {256, 50}},
    {"iq1_m", {256, 56}},
    {"iq2_xxs", {256, 66}},
    {"iq2_xs", {256, 74}},
    {"iq2_s", {256, 82}},
    {"iq3_xxs", {256, 98}},
    {"tq1_0", {256, 54}},
    {"tq2_0", {256, 66}},
    {"q1_0", {128, 18}},
    {"q2_0", {64, 18}},
    {"q8_1", {32, 36}},
    {"q8_k", {256, 292}},
    {"nvfp4", {64, 36}},
    {"f8_e4m3", {1, 1}},
    {"nf4", {64, 36}},
});
static_assert(kTypeFacts.size() == static_cast<size_t>(ElementType::nf4) + 1);

}  // namespace

std::string_view type_name(ElementType type) { return kTypeFacts[static_cast<size_t>(type)].name; }

std::optional<ElementType> type_named(std::string_view name) {
  const auto* found = std::ranges::find(kTypeFacts, name, &TypeFacts::name);
  if (found == kTypeFacts.end()) return std::nullopt;
  return static_cast<ElementType>(found - kTypeFacts.begin());
}

Packing packing_of(ElementType type) { return kTypeFacts[static_cast<size_t>(type)].packing; }

BlockForm block_form(ElementType type) { return kTypeFacts[static_cast<size_t>(type)].form; }

int64_t stored_bytes(ElementType type, std::span<const int64_t> shape) {
  int64_t count = 1;
  for (const int64_t size : shape) count = saturating_product({count, size});
  return packing_of(type).bytes_for(count);
}

void dequantize(const BlockForm& form, const WeightBlock& block, float* out) {
  constexpr int kHalf = WeightBlock::kSize / 2;
  std::array<int8_t, WeightBlock::kSize> levels = block.codes;
  for (int i = 0; form.levels != nullptr && i < WeightBlock::kSize; ++i)
    levels[i] = form.levels[levels[i] + 8];
  for (int half = 0; half < 2; ++half) {
    const float scale = block.scale * static_cast<float>(block.steps[half]);
    const float offset = block.offset * static_cast<float>(block.lifts[half]);
    for (int i = half * kHalf; i < (half + 1) * kHalf; ++i)
      out[i] = scale * static_cast<float>(levels[i]) + offset;
  }
}

}  // namespace stridewise
