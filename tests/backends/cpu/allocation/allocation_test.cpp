#include <gtest/gtest.h>

#include <atomic>
#include <cstdlib>
#include <new>

#include "backends/cpu/cpu_backend.h"
#include "model/model.h"
#include "support/files.h"

namespace {
std::atomic<int64_t> allocations = 0;
}

[[gnu::noinline]] void* operator new(size_t bytes) {
  ++allocations;
  if (void* memory = std::malloc(bytes)) return memory;
  throw std::bad_alloc();
}
void* operator new(size_t bytes, const std::nothrow_t& /*tag*/) noexcept { return std::malloc(bytes); }
[[gnu::noinline]] void operator delete(void* memory) noexcept { std::free(memory); }
[[gnu::noinline]] void operator delete(void* memory, size_t /*bytes*/) noexcept { std::free(memory); }

namespace stridewise::cpu {
namespace {

TEST(CpuEngine, AllocatesNothingInAStep) {
  for (const std::string family : {"mixtral", "gemma2"}) {
    const Config config = load_config(std::vector<std::string>{
        "model=" + testing::data_path("tiny-models/" + family).string(), "quantization=int8",
        "quantize_kvcache=true", "kv_quant_dtype=int4", "max_target_length=100",
        "decode_sampling_strategy=nucleus", "decode_sampling_nucleus_p=0.9", "threads=2"});
    const Model model = find_model(config);
    const auto loaded = backend().load(model.architecture, *open_weights(model), weight_settings(config), 2);
    const auto engine = loaded->open(engine_settings(config));
    const auto prefix = engine->make_prefix();
    const std::vector<int32_t> prompt(40, 7);

    const int64_t before = allocations;
    ASSERT_GT(before, 0);
    engine->prefill(prompt, *prefix);
    engine->insert(*prefix, 0);
    engine->insert(*prefix, 3);
    for (int step = 0; step < 5; ++step) engine->generate();
    EXPECT_EQ(allocations, before) << family;
  }
}

}  // namespace
}  // namespace stridewise::cpu
