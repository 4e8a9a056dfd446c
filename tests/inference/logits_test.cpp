#include "inference/logits.h"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <random>
#include <vector>

namespace stridewise {
namespace {

std::vector<float> normal_logits(size_t count, float spread, unsigned seed) {
  std::mt19937 generator(seed);
  std::normal_distribution<float> normal(0, spread);
  std::vector<float> logits(count);
  for (float& logit : logits) logit = normal(generator);
  return logits;
}

std::vector<double> plain_log_softmax(const std::vector<float>& logits) {
  double sum = 0;
  for (const double logit : logits) sum += std::exp(logit);
  std::vector<double> logprobs(logits.begin(), logits.end());
  for (double& logprob : logprobs) logprob -= std::log(sum);
  return logprobs;
}

TEST(Logits, MatchTheDefinitionsAtAnyVocabularySize) {
  for (const size_t vocab : {1, 2, 3, 5, 63, 64, 65, 151937}) {
    SCOPED_TRACE(vocab);
    const std::vector<float> reference = normal_logits(vocab, 4, 1);
    std::vector<float> changed = normal_logits(vocab, 0.1F, 2);
    for (size_t i = 0; i < vocab; ++i) changed[i] += reference[i];
    const std::vector<double> p = plain_log_softmax(reference);
    const std::vector<double> q = plain_log_softmax(changed);
    double kl = 0;
    for (size_t i = 0; i < vocab; ++i) kl += std::exp(p[i]) * (p[i] - q[i]);

    const auto last = static_cast<int32_t>(vocab - 1);
    LogitDistance distance;
    distance.add(reference, changed, last);
    EXPECT_NEAR(log_probability(reference, last), p.back(), 2e-6);
    EXPECT_NEAR(distance.mean_kl(), kl, 2e-6);
    EXPECT_NEAR(distance.mean_logprob_change(), std::abs(p.back() - q.back()), 2e-6);
    EXPECT_EQ(top_token(reference), std::ranges::max_element(p) - p.begin());
  }
}

TEST(Logits, ManySmallTermsCountBesideOneLargeOne) {
  std::vector<float> logits(150001, 982);
  logits[0] = 1000;
  EXPECT_NEAR(log_probability(logits, 0), -std::log1p(150000 * std::exp(-18.0)), 2e-6);
}

TEST(Logits, AShiftChangesNoProbability) {
  LogitDistance distance;
  distance.add(std::vector<float>{1, 2, 3}, std::vector<float>{11, 12, 13});
  EXPECT_NEAR(distance.mean_kl(), 0, 1e-6);
  EXPECT_NEAR(distance.mean_logprob_change(), 0, 1e-6);
}

TEST(Logits, DistancesAreMeansOverPositions) {
  const std::vector<float> three_to_one = {std::log(3.0F), 0};
  const std::vector<float> one_to_three = {0, std::log(3.0F)};
  LogitDistance distance;
  distance.add(three_to_one, one_to_three);
  LogitDistance same;
  same.add(three_to_one, three_to_one);
  EXPECT_EQ(same.mean_kl(), 0);

  distance.add(three_to_one, three_to_one);
  EXPECT_EQ(distance.positions(), 2);
  EXPECT_EQ(distance.top_token_agreement(), 0.5);
  EXPECT_NEAR(distance.mean_kl(), std::log(3.0) / 4, 1e-6);
  EXPECT_NEAR(distance.mean_logprob_change(), std::log(3.0) / 2, 1e-6);
}

TEST(Logits, ANaNIsNeverHidden) {
  const std::vector<float> clean = {3, 2, 1, 0, 0};
  const std::vector<float> broken = {3, 2, NAN, 0, 0};
  LogitDistance distance;
  distance.add(clean, broken);
  distance.add(clean, clean);
  EXPECT_TRUE(std::isnan(log_probability(broken, 0)));
  EXPECT_TRUE(std::isnan(distance.mean_kl()));
  EXPECT_TRUE(std::isnan(distance.mean_logprob_change()));
}

}  // namespace
}  // namespace stridewise
