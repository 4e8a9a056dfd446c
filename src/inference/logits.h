// Log-probabilities from logits, and how far one set of logits is from another.
#pragma once

#include <cstdint>
#include <span>

namespace stridewise {

/// The natural logarithm of the token's share of softmax(logits). NaN if the logits hold a NaN or +infinity.
double log_probability(std::span<const float> logits, int32_t token);

/// The first token with the largest logit.
int32_t top_token(std::span<const float> logits);

/// The distance of logits from reference logits, over any number of positions.
/// A NaN among the logits makes every distance NaN, so test with `distance <= limit`.
class LogitDistance {
 public:
  /// Adds one position. `token` is the one whose log-probability is compared: in a known text the next one,
  /// else the reference's top token.
  void add(std::span<const float> reference, std::span<const float> logits, int32_t token);
  void add(std::span<const float> reference, std::span<const float> logits);

  int64_t positions() const { return positions_; }
  double mean_kl() const;  ///< KL(reference || logits), in nats
  double top_token_agreement() const;
  double mean_logprob_change() const;  ///< of its absolute value

 private:
  int64_t positions_ = 0;
  int64_t agreements_ = 0;
  double kl_ = 0;
  double logprob_change_ = 0;
};

}  // namespace stridewise
