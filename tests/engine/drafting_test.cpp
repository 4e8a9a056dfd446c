// Lookup, and the choice of a draft's length. All times are made up.
#include <gmock/gmock.h>

#include <random>

#include "engine/speculator.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;

double rate_of(const std::vector<Chances>& sequences, const std::vector<int>& lengths, const StepCost& cost) {
  double tokens = 0;
  double time = cost.plain + cost.per_round * std::ranges::max(lengths);
  for (size_t i = 0; i < sequences.size(); ++i) {
    double chance = 1;
    for (int depth = 0; depth < lengths[i]; chance *= sequences[i][depth++]) tokens += chance;
    tokens += chance;
    time += cost.per_token * lengths[i];
  }
  return tokens / time;
}

TEST(DraftLengths, AreTheBestOfAll) {
  std::mt19937 random;
  const auto between = [&](double low, double high) {
    return std::uniform_real_distribution(low, high)(random);
  };
  for (int trial = 0; trial < 200; ++trial) {
    std::vector<Chances> sequences(2, Chances(4));
    for (Chances& chances : sequences) std::ranges::generate(chances, [&] { return between(0.65, 1); });
    const StepCost cost = {1, between(0.01, 0.5), trial % 2 * between(0, 0.6)};
    double best = 0;
    for (int both = 0; both < 25; ++both)
      best = std::max(best, rate_of(sequences, {both / 5, both % 5}, cost));
    EXPECT_NEAR(rate_of(sequences, draft_lengths(sequences, cost, 8), cost), best, 1e-9) << trial;
  }
}

TEST(DraftLengths, GiveTheRoomToTheLikeliestAndNoneToLongShots) {
  const std::vector<Chances> sequences = {Chances(9, 0.1), Chances(9, 0.99), Chances(9, 0.6)};
  EXPECT_THAT(draft_lengths(sequences, {1, 0.001}, 10), ElementsAre(0, 9, 1));
}

TEST(StepTimes, LearnsWhatATokenCostsThroughDriftAndADisturbance) {
  StepTimes times;
  for (int step = 0; step < 300; ++step) {
    const int drafted = step % 3 * 4;
    times.add_step(1, drafted, 0.010 + step * 1e-5 + drafted * 0.002 + (step == 200 ? 1 : 0));
  }
  EXPECT_NEAR(times.cost(1, 0).per_token, 0.002, 0.0002);
  EXPECT_NEAR(times.cost(1, 0).plain, 0.013, 0.002);
}

TEST(StepTimes, ADraftModelThatWasSlowIsTriedAgainLater) {
  StepTimes times;
  const std::vector<Chances> one = {Chances(8, 0.8)};
  const auto length = [&] { return draft_lengths(one, times.cost(1, 0.3), 8).front(); };
  EXPECT_GT(length(), 1);
  for (int step = 0; step < 5; ++step) {
    times.add_step(1, 0, 0.01);
    times.add_round(1, 0.015);
  }
  EXPECT_EQ(length(), 0);
  for (int step = 0; step < 150; ++step) times.add_step(1, 0, 0.01);
  EXPECT_GT(length(), 0);
}

TEST(Lookup, CopiesWhatFollowedALongestMatch) {
  std::mt19937 random;
  const std::unique_ptr<Drafter> drafter = make_lookup_drafter();
  std::vector<int32_t> text = {0, 1, 2, 3};
  drafter->add(7, text);
  const auto match_at = [&](size_t end) {
    return std::mismatch(text.rend() - static_cast<ptrdiff_t>(end), text.rend(), text.rbegin()).second -
           text.rbegin();
  };
  while (text.size() < 400) {
    drafter->append(7, text.emplace_back(random() % 4));
    std::map<ptrdiff_t, std::set<int32_t>> followers;  // by the length of the match
    for (size_t end = 1; end < text.size(); ++end) followers[match_at(end)].insert(text[end]);
    const DraftWish wish = {7, 1};
    ASSERT_THAT(followers.rbegin()->second, ::testing::Contains(drafter->draft({&wish, 1}).tokens[0][0]))
        << text.size();
  }
}

TEST(Lookup, GoesOnRoundALoopAndGuessesNothingAfterANewToken) {
  const std::unique_ptr<Drafter> drafter = make_lookup_drafter();
  drafter->add(0, std::vector{9, 1, 2, 3, 1, 2});
  const DraftWish wish = {0, 7};
  EXPECT_THAT(drafter->draft({&wish, 1}).tokens[0], ElementsAre(3, 1, 2, 3, 1, 2, 3));
  drafter->append(0, 4);
  EXPECT_THAT(drafter->chances(wish), ElementsAre());
}

// The time for each token of a text, where a step costs 1 and each drafted token 0.05.
double time_to_make(Speculator& speculator, std::span<const int32_t> text) {
  double time = 0;
  for (size_t made = 0; made < text.size();) {
    const std::vector<int32_t> draft =
        speculator.draft({{0, static_cast<int>(text.size() - made) - 1}}).front();
    const double cost = 1 + 0.05 * static_cast<double>(draft.size());
    speculator.add_step(1, static_cast<int>(draft.size()), cost);
    time += cost;
    const auto accepted = std::ranges::mismatch(draft, text.subspan(made)).in1 - draft.begin();
    for (int i = 0; i <= accepted; ++i) speculator.drafter().append(0, text[made++]);
  }
  return time / static_cast<double>(text.size());
}

TEST(Speculator, DraftsFarWhileCopyingStopsWhenDraftsFailAndComesBack) {
  std::mt19937 random;
  const auto noise = [&](int tokens) {
    std::vector<int32_t> text(tokens);
    std::ranges::generate(text, [&] { return random() % 40; });
    return text;
  };
  const std::vector<int32_t> file = noise(500);
  Speculator speculator(make_lookup_drafter(), 32, 32);
  speculator.drafter().add(0, file);
  EXPECT_LT(time_to_make(speculator, file), 0.11);  // drafts of 16 that never fail would give 0.106
  time_to_make(speculator, noise(200));
  EXPECT_LT(time_to_make(speculator, noise(500)), 1.005);
  EXPECT_LT(time_to_make(speculator, file), 0.12);
}

}  // namespace
}  // namespace stridewise::testing
