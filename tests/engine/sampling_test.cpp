#include "engine/sampling.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <functional>
#include <limits>
#include <numeric>
#include <random>

namespace stridewise {
namespace {

constexpr float kNan = std::numeric_limits<float>::quiet_NaN();
constexpr float kInfinity = std::numeric_limits<float>::infinity();

std::vector<float> logits_of(std::vector<float> probabilities) {
  for (float& value : probabilities) value = std::log(value) + 40;
  return probabilities;
}

std::vector<int> draw_counts(const SamplingSettings& settings, const std::vector<float>& logits, int draws) {
  Sampler sampler(settings, static_cast<int>(logits.size()));
  std::vector<int> counts(logits.size());
  for (int i = 0; i < draws; ++i) ++counts.at(sampler.sample(logits, i % 7, i / 7));
  return counts;
}

/// Each count is within five standard deviations of its share of `weights`; a weight of 0 is never drawn.
void expect_drawn_as(const SamplingSettings& settings, const std::vector<float>& logits,
                     const std::vector<double>& weights, int draws = 10000) {
  const std::vector<int> counts = draw_counts(settings, logits, draws);
  const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
  for (size_t token = 0; token < weights.size(); ++token) {
    const double share = weights[token] / total;
    EXPECT_NEAR(counts[token], share * draws, 5 * std::sqrt(draws * share * (1 - share)))
        << "token " << token;
  }
}

TEST(Sampling, GreedyTakesTheFirstLargestAtAnyPlace) {
  for (const int size : {1, 7, 256, 523}) {
    for (int place = 0; place < size; ++place) {
      std::vector<float> logits(size, -3);
      logits[size / 3] = kNan;
      logits[place] = logits.back() = -2;
      ASSERT_EQ(argmax(logits), place);
    }
  }
}

TEST(Sampling, WeightedFollowsTheSoftmaxAtItsTemperature) {
  const auto logits = logits_of({0.1F, 0.4F, 0, 0.2F, 0.3F});
  expect_drawn_as({SamplingStrategy::weighted}, logits, {1, 4, 0, 2, 3});
  expect_drawn_as({SamplingStrategy::weighted, 0.5F}, logits, {1, 16, 0, 4, 9});
  expect_drawn_as({SamplingStrategy::weighted, 0}, logits, {0, 1, 0, 0, 0});
}

TEST(Sampling, TopKKeepsExactlyK) {
  const auto logits = logits_of({0.1F, 0.2F, 0.1F, 0.2F, 0.4F});
  expect_drawn_as({.strategy = SamplingStrategy::topk, .top_k = 2}, logits, {0, 2, 0, 0, 4});
  expect_drawn_as({.strategy = SamplingStrategy::topk, .top_k = 99}, logits, {1, 2, 1, 2, 4});
}

TEST(Sampling, NucleusIsMeasuredAtTemperatureOneAndKeepsTies) {
  const auto logits = logits_of({0.05F, 0.2F, 0.15F, 0.2F, 0.4F});
  expect_drawn_as({SamplingStrategy::nucleus, 0.5F, 0.5F}, logits, {0, 4, 0, 4, 16}, 2000);
  expect_drawn_as({SamplingStrategy::nucleus, 1, 0}, logits, {0, 0, 0, 0, 1}, 100);
  expect_drawn_as({SamplingStrategy::nucleus, 1, 1}, logits, {1, 4, 3, 4, 8});
}

TEST(Sampling, CompositeMeasuresTheNucleusWithinTheTopK) {
  // The best two have 0.7 of the whole, but 0.78 of the best three.
  expect_drawn_as({SamplingStrategy::composite, 1, 0.75F, 3}, logits_of({0.1F, 0.4F, 0.2F, 0.3F}),
                  {0, 4, 0, 3}, 2000);
}

TEST(Sampling, ManyLogitsAreCutWhereASortWouldCutThem) {
  std::mt19937 random(1);
  std::vector<float> logits(1001);
  for (float& logit : logits) logit = std::uniform_real_distribution<float>(0, 0.2F)(random);
  std::vector<float> sorted = logits;
  std::ranges::sort(sorted, std::greater());
  const auto mass_of_best = [&](int count) {
    return std::accumulate(sorted.begin(), sorted.begin() + count, 0.0,
                           [](double sum, float logit) { return sum + std::exp(logit); });
  };
  constexpr int kKept = 20;
  const auto p = static_cast<float>((mass_of_best(kKept) - 0.5) / mass_of_best(1001));
  for (const SamplingStrategy strategy : {SamplingStrategy::topk, SamplingStrategy::nucleus}) {
    const std::vector<int> counts = draw_counts({strategy, 1, p, kKept}, logits, 400);
    for (size_t token = 0; token < logits.size(); ++token) {
      EXPECT_EQ(counts[token] > 0, logits[token] >= sorted[kKept - 1]) << "token " << token;
    }
  }
}

TEST(Sampling, NanAndInfinityGiveAValidToken) {
  for (const SamplingStrategy strategy :
       {SamplingStrategy::greedy, SamplingStrategy::weighted, SamplingStrategy::nucleus,
        SamplingStrategy::topk, SamplingStrategy::composite}) {
    const SamplingSettings settings{strategy, 1, 0.9F, 2};
    expect_drawn_as(settings, {kNan, -kInfinity, 1, kNan, kNan}, {0, 0, 1, 0, 0}, 50);
    expect_drawn_as(settings, {1, kInfinity, 2}, {0, 1, 0}, 50);
    expect_drawn_as(settings, {kNan, kNan, kNan}, {1, 0, 0}, 50);
  }
}

TEST(Sampling, ADrawDependsOnSeedRequestAndPositionAlone) {
  const std::vector<float> flat(5000);
  Sampler sampler({SamplingStrategy::weighted}, 5000);
  const int32_t token = sampler.sample(flat, 1, 2);
  EXPECT_NE(sampler.sample(flat, 2, 1), token);
  EXPECT_NE(sampler.sample(flat, 1, 3), token);
  EXPECT_EQ(sampler.sample(flat, 1, 2), token);
  EXPECT_NE(Sampler({.strategy = SamplingStrategy::weighted, .seed = 1}, 5000).sample(flat, 1, 2), token);
}

}  // namespace
}  // namespace stridewise
