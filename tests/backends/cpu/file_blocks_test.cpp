// Each GGUF type from its bytes to its products, against the weights that gguf-py decodes from the same
// bytes.
#include <gmock/gmock.h>

#include <cstring>

#include "backends/cpu/cpu_backend.h"
#include "backends/cpu/linear.h"
#include "backends/cpu/packing.h"
#include "model/decoding.h"
#include "support/files.h"

namespace stridewise::cpu {
namespace {

constexpr int kFileRows = 3;
constexpr int kFileColumns = 512;

// Its rows repeat the fixture's.
struct FileBlocks final : WeightSource {
  explicit FileBlocks(ElementType type)
      : stored(type),
        bytes(read_bytes(testing::data_path(fmt::format("gguf/blocks/{}.bin", type_name(type))))) {
    std::memcpy(expected.data(), &bytes[packing_of(type).bytes_for(std::ssize(expected))],
                expected.size() * sizeof(float));
  }

  const uint8_t* row(int64_t index) const {
    return reinterpret_cast<const uint8_t*>(bytes.data()) +
           packing_of(stored).bytes_for(index % kFileRows * kFileColumns);
  }
  std::span<const float> expected_row(int index) const {
    return std::span(expected).subspan(size_t{1} * (index % kFileRows) * kFileColumns, kFileColumns);
  }
  ElementType type(const TensorId& /*id*/) const override { return stored; }
  void read_rows(const TensorId& /*id*/, int64_t first, int64_t count, float* out) const override {
    for (int64_t i = 0; i < count; ++i)
      decode_floats(stored, row(first + i), kFileColumns, out + i * kFileColumns);
  }
  void read_blocks(const TensorId& /*id*/, int64_t first, int64_t count, WeightBlock* out) const override {
    for (int64_t i = 0; i < count; ++i)
      decode_blocks(stored, row(first + i), kFileColumns, out + i * kFileColumns / WeightBlock::kSize);
  }

  ElementType stored;
  std::string bytes;
  std::vector<float> expected = std::vector<float>(size_t{kFileRows} * kFileColumns);
};

// Each block of the input is whole numbers that reach 127 where its neighbour is 0, so rounding loses
// nothing.
std::vector<float> exact_input(int token) {
  std::vector<float> input(kFileColumns);
  for (int i = 0; i < kFileColumns; ++i)
    input[i] = i % kBlockColumns == 0   ? 127
               : i % kBlockColumns == 1 ? 0
                                        : static_cast<float>(mix_bits(i + 1000 * token) % 121) - 60;
  return input;
}

void expect_products(const FileBlocks& source, const Kernels& kernels, const PackedMatrix& matrix,
                     int tokens) {
  Arena arena(1 << 20, false);
  ThreadPool pool(1);
  const Architecture none;
  const Runtime runtime = {none, kernels, pool};
  const Linear linear = {matrix};
  const Activations input = input_for(runtime, take_activations(arena, tokens, kFileColumns), {&linear});
  for (int token = 0; token < tokens; ++token)
    set_input(runtime, exact_input(token).data(), kFileColumns, input, token);
  const FloatRows out = take_rows(arena, tokens, kPanelRows);
  project(runtime, input, tokens, {{linear, out}});
  for (int token = 0; token < tokens; ++token) {
    const std::vector<float> x = exact_input(token);
    for (int row = 0; row < kPanelRows; ++row) {
      double sum = 0;
      double squares = 0;
      for (int i = 0; i < kFileColumns; ++i) {
        const double term = double{x[i]} * source.expected_row(row)[i];
        sum += term;
        squares += term * term;
      }
      ASSERT_NEAR(out.row(token)[row], sum, 2e-3 * std::sqrt(squares))
          << "row " << row << " of " << tokens << " tokens";
    }
  }
}

TEST(FileBlocks, DecodeAsGgufPyDoesAndMultiplyAtAboutTheirOwnSize) {
  for (const ElementType type : {ElementType::q2_k, ElementType::q3_k, ElementType::q4_k, ElementType::q5_k,
                                 ElementType::q5_0, ElementType::q5_1, ElementType::q6_k, ElementType::iq4_nl,
                                 ElementType::iq4_xs, ElementType::iq3_s, ElementType::mxfp4}) {
    const FileBlocks source(type);
    std::vector<float> decoded(source.expected.size());
    source.read_rows({}, 0, kFileRows, decoded.data());
    ASSERT_THAT(decoded, ::testing::Pointwise(::testing::FloatNear(1e-5F), source.expected))
        << type_name(type);

    for (const Kernels* kernels : available_kernels()) {
      SCOPED_TRACE(fmt::format("{} on {}", type_name(type), kernels->isa));
      const MatrixPlan plan = {own_format(block_form(type)), true};
      PackedMatrix matrix = {plan.format, nullptr, 1, kFileColumns / kBlockColumns};
      const auto file_bytes =
          static_cast<double>(packing_of(type).bytes_for(int64_t{kPanelRows} * kFileColumns));
      EXPECT_LE(matrix.panel_bytes() / file_bytes, type == ElementType::iq3_s ? 1.31 : 1.06);
      Arena arena(matrix.panel_bytes(), false);
      matrix.data = arena.take<uint8_t>({matrix.panel_bytes()});
      PackingScratch scratch;
      pack_panel(*kernels, {source, {Role::up}, {kPanelRows, kFileColumns}, plan, matrix}, 0, scratch);

      std::vector<float> row(kFileColumns);
      unpack_row(*kernels, matrix, 20, row.data());
      EXPECT_THAT(row, ::testing::Pointwise(::testing::FloatNear(2e-3F * std::ranges::max(source.expected)),
                                            source.expected_row(20)));
      for (const int tokens : {1, 4, 13}) expect_products(source, *kernels, matrix, tokens);
    }
  }
}

}  // namespace
}  // namespace stridewise::cpu
