#include "engine/draft_policy.h"

#include <algorithm>
#include <cstdlib>
#include <functional>

namespace stridewise {
namespace {

struct Candidate {
  double chance;  // that it is accepted
  int sequence;
  int depth;
};

// The likeliest first, and so each after those that it follows.
std::vector<Candidate> candidates_of(std::span<const Chances> sequences) {
  constexpr double kLeastChance = 0.15;  // below it, the gain is within the error of the costs
  std::vector<Candidate> all;
  for (int sequence = 0; sequence < std::ssize(sequences); ++sequence) {
    double chance = 1;
    for (int depth = 0; depth < std::ssize(sequences[sequence]); ++depth) {
      chance *= sequences[sequence][depth];
      if (chance < kLeastChance) break;
      all.push_back({chance, sequence, depth + 1});
    }
  }
  std::ranges::stable_sort(all, std::greater(), &Candidate::chance);
  return all;
}

}  // namespace

// A token's cost comes from neighbouring steps, so that a growing context or a busier machine cancels out.
void StepTimes::add_step(int sequences, int drafted, double seconds) {
  constexpr double kFading = 0.98;
  const Step step = {sequences, sequences + drafted, seconds};
  per_token_.fade(kFading);
  round_share_.fade(kFading);
  if (const int more = step.tokens - latest_.tokens; more != 0 && sequences == latest_.sequences) {
    // No token costs more than the mean of a step's tokens: a step that says so was disturbed.
    const double most = std::min(step.seconds, latest_.seconds) / std::min(step.tokens, latest_.tokens);
    per_token_.add(std::clamp((seconds - latest_.seconds) / more, -most, most), std::abs(more));
  }
  const double weight = latest_.sequences == 0 ? 1 : 0.2;
  tokens_ += weight * (step.tokens - tokens_);
  seconds_ += weight * (seconds - seconds_);
  latest_ = step;
}

void StepTimes::add_round(int sequences, double seconds) {
  if (latest_.sequences > 0) round_share_.add(std::min(seconds / cost(sequences, 0).plain, 2.0));
}

StepCost StepTimes::cost(int sequences, double round_share) const {
  constexpr double kUsualShare = 0.07;  // of a further token in a step of one
  const double guess = seconds_ * kUsualShare / (1 + kUsualShare * (tokens_ - 1));
  const double per_token = std::clamp(per_token_.value(guess, 8), guess / 4, 0.95 * seconds_ / tokens_);
  const double plain = seconds_ + per_token * (sequences - tokens_);
  return {plain, per_token, plain * round_share_.value(round_share, 1)};
}

std::vector<int> draft_lengths(std::span<const Chances> sequences, const StepCost& cost, int most) {
  const std::vector<Candidate> candidates = candidates_of(sequences);
  const auto count = static_cast<double>(sequences.size());
  std::vector<int> best(sequences.size());
  if (candidates.empty()) return best;
  double best_rate = count / cost.plain;
  const int deepest = std::ranges::max(candidates, {}, &Candidate::depth).depth;
  for (int rounds = cost.per_round > 0 ? 1 : deepest; rounds <= deepest; ++rounds) {
    std::vector<int> lengths(sequences.size());
    double tokens = count;
    double time = cost.plain + rounds * cost.per_round;
    int drafted = 0;
    for (const Candidate& next : candidates) {
      if (drafted == most || next.chance * time <= tokens * cost.per_token) break;  // it would lower the rate
      if (next.depth > rounds) continue;
      lengths[next.sequence] = next.depth;
      tokens += next.chance;
      time += cost.per_token;
      ++drafted;
    }
    if (tokens / time <= best_rate) continue;
    best_rate = tokens / time;
    best = std::move(lengths);
  }
  return best;
}

}  // namespace stridewise
