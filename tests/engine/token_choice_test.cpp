#include "engine/token_choice.h"

#include <gmock/gmock.h>

#include <cmath>

namespace stridewise::testing {
namespace {

std::vector<double> shares_under(const ChoiceRules& rules) {
  const std::vector<float> logits = {std::log(0.1F), std::log(0.2F), std::log(0.3F), std::log(0.4F)};
  TokenChooser chooser(rules, {}, 4);
  std::vector<double> shares(4);
  for (int draw = 0; draw < 10'000; ++draw) shares.at(chooser.choose(logits, nullptr)) += 1e-4;
  return shares;
}

auto are_about(const std::vector<double>& shares) {
  return ::testing::Pointwise(::testing::DoubleNear(0.02), shares);
}

TEST(TokenChoice, CutsComeAfterTheTemperature) {
  // Half the temperature squares the shares: 1, 4, 9 and 16 of 30.
  EXPECT_THAT(shares_under({.temperature = 0.5}), are_about({1 / 30.0, 4 / 30.0, 9 / 30.0, 16 / 30.0}));
  EXPECT_THAT(shares_under({.temperature = 0.5, .top_p = 0.8}), are_about({0, 0, 0.36, 0.64}));
  EXPECT_THAT(shares_under({.temperature = 0.5, .min_p = 0.3}), are_about({0, 0, 0.36, 0.64}));
  EXPECT_THAT(shares_under({.temperature = 1, .top_k = 3}), are_about({0, 2 / 9.0, 3 / 9.0, 4 / 9.0}));
}

TEST(TokenChoice, PenaltiesAndBiasMoveTheGreedyChoice) {
  const auto chosen_under = [](const ChoiceRules& rules) {
    TokenChooser chooser(rules, std::vector<int32_t>{0}, 3);
    std::vector<int32_t> tokens(4);
    for (int32_t& token : tokens) token = chooser.choose(std::vector<float>{3, 1.8, -1}, nullptr);
    return tokens;
  };
  EXPECT_THAT(chosen_under({.frequency_penalty = 1}), ::testing::ElementsAre(0, 0, 1, 0));
  EXPECT_THAT(chosen_under({.presence_penalty = 1.5}), ::testing::ElementsAre(0, 1, 0, 0));
  EXPECT_THAT(chosen_under({.repetition_penalty = 2}), ::testing::ElementsAre(1, 0, 0, 0));
  EXPECT_THAT(chosen_under({.bias = {{2, 5}}}), ::testing::ElementsAre(2, 2, 2, 2));
}

}  // namespace
}  // namespace stridewise::testing
