#include "lab/load/answers.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "base/error.h"

namespace stridewise::load {
namespace {

constexpr int kAnswerTokens = 20;

// Far above an 8-bit model's distance from its 16-bit form, and half a 4-bit one's on a small model.
constexpr double kLargestRightKl = 0.1;

// Most have one plain continuation, which rounding does not change. The last ones are open, and show a small
// change in the probabilities.
constexpr std::array kFixedPrompts = {
    "The code is 7 4 1 9 3 8 2 6 5 0 4 4 7. Again, the code is 7 4 1 9 3 8 2 6 5 0 4 4 7. Again, the code is "
    "7 4",
    "Count on: 11, 12, 13, 14, 15, 16, 17, 18,",
    "Go on with the alphabet: a, b, c, d, e, f, g, h,",
    "The months are January, February, March, April,",
    "Repeat this line.\nA grey heron stood in the shallows and watched the ferry leave.\nA grey heron stood "
    "in the "
    "shallows and watched the ferry leave.\nA grey",
    "Go on: red green blue red green blue red green blue red green blue red",
    "Explain why bread rises.\n",
    "The old lighthouse keeper opened the door and"};

using Likely = std::pair<std::string, double>;

double rest_of(const ScoredToken& token) {
  double rest = 1;
  for (const auto& [text, logprob] : token.likeliest) rest -= std::exp(logprob);
  return std::max(rest, 1e-6);
}

// A token that the other does not list gets the most that it could have there, so this errs low.
double divergence(const ScoredToken& reference, const ScoredToken& other) {
  const double least = std::exp(std::ranges::min(other.likeliest, {}, &Likely::second).second);
  double unlisted = rest_of(other);
  double sum = 0;
  double other_rest = 1;
  for (const auto& [text, logprob] : reference.likeliest) {
    const auto found = std::ranges::find(other.likeliest, text, &Likely::first);
    const bool is_listed = found != other.likeliest.end();
    const double chance =
        is_listed ? std::exp(found->second) : std::min({least, unlisted, std::exp(logprob)});
    unlisted -= is_listed ? 0 : chance;
    other_rest -= chance;
    sum += std::exp(logprob) * (logprob - std::log(std::max(chance, 1e-9)));
  }
  return std::max(sum + rest_of(reference) * std::log(rest_of(reference) / std::max(other_rest, 1e-6)), 0.0);
}

// Adds the divergence at each position with the same past. False if the answer strays.
bool follows(const Reply& reference, const Reply& reply, Samples& divergences) {
  for (size_t i = 0; i < std::min(reference.scores.size(), reply.scores.size()); ++i) {
    const ScoredToken& own = reply.scores[i];
    divergences.push_back(divergence(reference.scores[i], own));
    if (own.text != reference.scores[i].text)
      return std::ranges::count(own.likeliest, reference.scores[i].text, &Likely::first) > 0;
  }
  return reference.text == reply.text;
}

}  // namespace

bool Answers::has_scores() const {
  return std::ranges::all_of(replies, [](const Reply& reply) {
    return !reply.scores.empty() && std::ranges::none_of(reply.scores, [](const ScoredToken& token) {
      return token.likeliest.empty();
    });
  });
}

Answers ask_fixed_prompts(const Loader& loader, int filler_words) {
  RequestForm form = loader.form();
  form.temperature = 0;
  for (form.with_scores = true;; form.with_scores = false) {
    std::mt19937_64 same_each_time(filler_words);
    std::vector<Request> requests;
    for (const char* text : kFixedPrompts) {
      const std::string filler = requests.empty() ? random_words(filler_words, same_each_time) + ".\n" : "";
      requests.push_back(request_for(plain_prompt(filler + text, kAnswerTokens), form));
    }
    Traffic traffic = loader.send(requests, loader.workload().pressure.concurrency, "checking the output");
    const auto failed =
        std::ranges::find_if(traffic.replies, [](const Reply& one) { return one.failure.has_value(); });
    if (failed == traffic.replies.end()) return {std::move(traffic.replies)};
    if (!form.with_scores || (failed->failure != Failure::status && failed->failure != Failure::error))
      throw RunError("a request of the output check failed: {}", failed->cause);
  }
}

Agreement compare_answers(const Answers& reference, const Answers& answers) {
  const bool by_scores = reference.has_scores() && answers.has_scores();
  Agreement agreement = {.prompts = static_cast<int>(reference.replies.size())};
  Samples divergences;
  for (size_t i = 0; i < reference.replies.size(); ++i) {
    const bool agrees = by_scores ? follows(reference.replies[i], answers.replies[i], divergences)
                                  : reference.replies[i].text == answers.replies[i].text;
    agreement.strays += agrees ? 0 : 1;
  }
  if (by_scores) agreement.mean_kl = mean_of(divergences);
  return agreement;
}

std::optional<Fault> fault_of_answers(const Agreement& agreement, std::optional<double> max_kl) {
  if (2 * agreement.strays > agreement.prompts) {
    return Fault{Status::wrong, fmt::format("{} of its {} greedy answers differ from the anchor's",
                                            agreement.strays, agreement.prompts)};
  }
  if (!agreement.mean_kl) {
    if (!max_kl) return std::nullopt;
    return Fault{Status::over_max_kl, "max_kl is set, and the server gives no log-probabilities"};
  }
  if (*agreement.mean_kl <= max_kl.value_or(kLargestRightKl)) return std::nullopt;
  return Fault{max_kl ? Status::over_max_kl : Status::wrong,
               fmt::format("its mean KL from the anchor is {:.3g}, above {}{}", *agreement.mean_kl,
                           max_kl ? "max_kl=" : "the usual limit of ", max_kl.value_or(kLargestRightKl))};
}

}  // namespace stridewise::load
