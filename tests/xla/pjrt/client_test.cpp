#include "xla/pjrt/client.h"

#include <gmock/gmock.h>

#include <numeric>
#include <protozero/pbf_reader.hpp>

#include "base/error.h"
#include "programs.h"
#include "support/files.h"
#include "support/plugins.h"
#include "xla/pjrt/package_folders.h"
#include "xla/pjrt/shards.h"

// One test asks for more memory than there is, which AddressSanitizer would take for a bug.
// NOLINTNEXTLINE(bugprone-reserved-identifier)
extern "C" const char* __asan_default_options() { return "allocator_may_return_null=1"; }

namespace stridewise::xla {
namespace {

using testing::doubling_program;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using testing::unary_program;

class CpuClient : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_PLUGIN(Platform::cpu); }

  static std::shared_ptr<Client> open(int devices) {
    return open_client(require_plugin(Platform::cpu), {.cpu_devices = devices});
  }
};

template <typename T>
std::vector<T> read_values(const DeviceArray& array, size_t count) {
  std::vector<T> values(count);
  array.read(values.data());
  return values;
}

DeviceArrays run_on(Executable& executable, const DeviceArray& argument,
                    const std::vector<ArraySpec>& results) {
  return executable.run(std::vector{&argument}, results);
}

TEST_F(CpuClient, RunsAShardedProgramOnItsOwnResults) {
  for (const int devices : {1, 2, 4}) {
    const auto client = open(devices);
    ASSERT_EQ(client->devices(), devices);
    const ArraySpec rows{{Type::f32, {4, 8}}, {{devices}, {{0}, {}}}};
    const std::vector<ArraySpec> specs = {rows, {{Type::f32, {8}}}};
    std::vector<float> values(32);
    std::iota(values.begin(), values.end(), 0.0F);

    const auto executable = client->compile(doubling_program(devices), {});
    const auto once = run_on(*executable, *client->upload(values.data(), rows), specs);
    const auto twice = run_on(*executable, *once[0], specs);

    for (float& value : values) value *= 4;
    EXPECT_EQ(read_values<float>(*twice[0], 32), values);
    // Column c holds c, c + 8, c + 16 and c + 24, each times 4.
    EXPECT_THAT(read_values<float>(*twice[1], 8),
                ::testing::ElementsAre(192, 208, 224, 240, 256, 272, 288, 304));
    EXPECT_THROW(read_values<float>(*once[0], 32), RunError) << "it was donated";
    EXPECT_THROW(run_on(*executable, *once[0], specs), RunError);
  }
}

TEST_F(CpuClient, ReadsBackWhatWasUploadedUnderEverySharding) {
  const auto client = open(4);
  const std::vector<Sharding> shardings = {{},
                                           {{4}, {{0}, {}, {}}},
                                           {{4}, {{}, {}, {0}}},
                                           {{2, 2}, {{1}, {}, {0}}},
                                           {{2, 2}, {{}, {1}, {}}},
                                           {{2, 2}, {{}, {}, {1, 0}}}};
  for (const Type type : {Type::s4, Type::s8, Type::bf16, Type::u32, Type::s64}) {
    const Shape shape{type, {4, 6, 12}};
    std::vector<int8_t> bytes(host_bytes(shape));
    for (size_t i = 0; i < bytes.size(); ++i)
      bytes[i] = static_cast<int8_t>(type == Type::s4 ? i * i % 251 % 16 - 8 : i % 251);
    for (const Sharding& sharding : shardings) {
      EXPECT_EQ(read_values<int8_t>(*client->upload(bytes.data(), {shape, sharding}), bytes.size()), bytes)
          << shape_text(shape) << sharding_text(shape, sharding);
    }
  }
}

TEST_F(CpuClient, CarriesScalarsAndEmptyArrays) {
  const auto client = open(2);
  const int32_t value = -7;
  EXPECT_EQ(read_values<int32_t>(*client->upload(&value, {{Type::s32, {}}}), 1).front(), -7);
  EXPECT_NO_THROW(client->upload(&value, {{Type::s32, {0, 3}}})->read(nullptr));
}

TEST_F(CpuClient, FourBitValuesMeanTheSameOnBothSides) {
  const auto client = open(1);
  const std::vector<int8_t> codes = {-8, -1, 0, 7, 3};
  const std::vector<int32_t> numbers(codes.begin(), codes.end());
  const ArraySpec narrow{{Type::s4, {5}}};
  const ArraySpec wide{{Type::s32, {5}}};

  const auto widened = run_on(*client->compile(unary_program("convert", "5xi4", "5xi32"), {}),
                              *client->upload(codes.data(), narrow), {wide});
  EXPECT_EQ(read_values<int32_t>(*widened[0], 5), numbers);
  const auto narrowed =
      run_on(*client->compile(unary_program("convert", "5xi32", "5xi4"), {}), *widened[0], {narrow});
  EXPECT_EQ(read_values<int8_t>(*narrowed[0], 5), codes);
}

TEST_F(CpuClient, ReportsOneDevicesMemoryAndTheOptimizedModule) {
  const auto client = open(2);
  const auto executable = client->compile(doubling_program(2, 64), {});
  EXPECT_EQ(executable->memory().arguments, 32 * 8 * 4);
  EXPECT_EQ(executable->memory().aliased, 32 * 8 * 4);

  const std::string module = executable->optimized_module();
  protozero::pbf_reader fields(module);
  ASSERT_TRUE(fields.next(1));
  EXPECT_THAT(fields.get_string(), ::testing::StartsWith("doubling"));
  EXPECT_THAT(module, HasSubstr("all-reduce"));

  EXPECT_EQ(client->device_kind(), "cpu");
  EXPECT_EQ(client->memory_limit(), std::nullopt);
  EXPECT_FALSE(client->start_profile());
}

TEST_F(CpuClient, PassesOptionsOfEveryType) {
  const testing::ScratchFolder dump;
  const auto client = open(1);
  client->compile(doubling_program(1), {{"xla_dump_to", dump.path().string()},
                                        {"xla_dump_hlo_as_text", true},
                                        {"xla_cpu_enable_fast_math", false},
                                        {"xla_backend_optimization_level", int64_t{0}},
                                        {"xla_gpu_auto_spmd_partitioning_memory_budget_ratio", 1.5}});
  EXPECT_FALSE(entries_starting(dump.path(), "module_").empty());
  EXPECT_THAT(
      [&] {
        client->compile(doubling_program(1), {{"xla_bogus", true}});
      },
      ThrowsMessage<RunError>(HasSubstr("xla_bogus")));
}

TEST_F(CpuClient, KeepsTheCompilersOwnWords) {
  EXPECT_THAT([] { open(1)->compile(unary_program("no_such_op", "f32", "f32"), {}); },
              ThrowsMessage<RunError>(HasSubstr("no_such_op")));
}

TEST_F(CpuClient, AResultLargerThanAnyMemoryIsOutOfMemory) {
  const auto client = open(1);
  const float one = 1;
  const auto executable = client->compile(R"(
func.func public @main(%x: tensor<f32>) -> tensor<1048576x1073741824xf32> {
  %y = stablehlo.broadcast_in_dim %x, dims = [] : (tensor<f32>) -> tensor<1048576x1073741824xf32>
  return %y : tensor<1048576x1073741824xf32>
})",
                                          {});
  EXPECT_THROW(run_on(*executable, *client->upload(&one, {}), {{{Type::f32, {1 << 20, 1 << 30}}}}),
               OutOfMemory);
}

TEST_F(CpuClient, RefusesTheWrongNumberOfResults) {
  const auto client = open(1);
  EXPECT_THROW(client->compile(doubling_program(1), {})->run({}, {}), std::logic_error);
}

}  // namespace
}  // namespace stridewise::xla
