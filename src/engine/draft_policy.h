// How many tokens to draft. It has no clock or model, so its answers follow from the figures that it is
// given.
#pragma once

#include <span>
#include <vector>

namespace stridewise {

/// A mean of recent values, which leans on a guess while they are few.
class RecentMean {
 public:
  void add(double value, double weight = 1) {
    sum_ += value * weight;
    weight_ += weight;
  }

  /// Lets the values so far count less, so that without new ones the guess returns.
  void fade(double factor) {
    sum_ *= factor;
    weight_ *= factor;
  }

  double value(double guess, double guess_weight) const {
    return (sum_ + guess * guess_weight) / (weight_ + guess_weight);
  }

 private:
  double sum_ = 0;
  double weight_ = 0;
};

/// In any one unit of time.
struct StepCost {
  double plain = 1;      ///< a step without drafts
  double per_token = 0;  ///< what each drafted token adds
  double per_round = 0;  ///< making one more token of every draft
};

/// Learns the costs from steps that had no prompt.
class StepTimes {
 public:
  void add_step(int sequences, int drafted, double seconds);
  void add_round(int sequences, double seconds);

  /// `round_share` is a guess at the cost of a round, as a share of a plain step.
  StepCost cost(int sequences, double round_share) const;

 private:
  struct Step {
    int sequences = 0;
    int tokens = 0;
    double seconds = 0;
  };

  Step latest_;
  double tokens_ = 1;  ///< the mean of recent steps, as is the next
  double seconds_ = 1;
  RecentMean per_token_;
  RecentMean round_share_;
};

/// For each token that could be drafted: the chance that it is right, if those before it are.
using Chances = std::vector<double>;

/// The length of each sequence's draft that promises the most tokens for the time, with at most `most` in
/// all.
std::vector<int> draft_lengths(std::span<const Chances> sequences, const StepCost& cost, int most);

}  // namespace stridewise
