// An engine draws what the host's Sampler would, whose distributions have tests of their own.
#include "engine/sampling.h"

#include <gmock/gmock.h>

#include <set>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"

namespace stridewise::testing {
namespace {

RUN_ON_EACH_BACKEND(Draws);

TEST_P(Draws, DependOnlyOnTheSeedTheRequestAndThePosition) {
  constexpr int kSteps = 12;
  const Scenario scenario(odd_llama(), 3, kSteps, backend());
  const auto model = scenario.load();
  EngineSettings settings = scenario.settings(3);
  settings.sampling = {SamplingStrategy::composite, 1.5F, 0.9F, 20, 77};
  Sampler sampler(settings.sampling, scenario.architecture.vocab);
  const auto engine = model->open(settings);
  const auto prefix = engine->make_prefix();
  const std::vector<int> slot_of_request = {2, 0};
  for (int request = 0; request < 2; ++request) {
    engine->prefill(std::vector{4, 8, 15}, *prefix);
    engine->insert(*prefix, slot_of_request[request]);
    EXPECT_EQ(prefix->first_token(), sampler.sample(prefix->logits(), request, 3));
  }
  std::set<int32_t> seen;
  for (int step = 0; step < kSteps; ++step) {
    const std::span<const int32_t> tokens = engine->generate();
    for (int request = 0; request < 2; ++request) {
      const int slot = slot_of_request[request];
      EXPECT_EQ(tokens[slot], sampler.sample(engine->logits(slot), request, 4 + step));
      seen.insert(tokens[slot]);
    }
  }
  EXPECT_GT(seen.size(), kSteps);
}

}  // namespace
}  // namespace stridewise::testing
