// libFuzzer over the target that STRIDEWISE_FUZZ_TARGET names. Without one, it lists the targets and writes
// their seeds into a folder each, below the working folder.
#include <fmt/core.h>

#include <cstdlib>

#include "base/files.h"
#include "base/process.h"
#include "fuzz/targets/targets.h"

namespace {

using stridewise::testing::FuzzTarget;

FuzzTarget chosen;

}  // namespace

extern "C" int LLVMFuzzerInitialize(int* /*count*/, char*** /*words*/) {
  const std::string name = stridewise::environment_value("STRIDEWISE_FUZZ_TARGET");
  for (const FuzzTarget& target : stridewise::testing::fuzz_targets()) {
    if (target.name == name) chosen = target;
    if (!name.empty()) continue;
    fmt::print("{}\n", target.name);
    for (size_t i = 0; i < target.seeds.size(); ++i)
      stridewise::write_file(fmt::format("{}/seed-{}", target.name, i), target.seeds[i]);
  }
  if (!chosen.name.empty()) return 0;
  if (!name.empty()) fmt::print(stderr, "there is no fuzz target {}\n", name);
  std::exit(name.empty() ? 0 : 2);
}

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  stridewise::testing::feed(chosen, {reinterpret_cast<const char*>(data), size});
  return 0;
}
