#include "inference/score.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "cli/commands.h"

namespace stridewise {

void run_score(const Config& config, Output& output) {
  const Scored scored = score(config);
  output.print("Perplexity {:.4f} over {} tokens: {} of {}, the first {} prefilled\n", scored.perplexity,
               scored.logprobs.size(), count_text(scored.windows, "window"), scored.window_length,
               scored.prefill_length);
  Json document = {{"perplexity", scored.perplexity},
                   {"windows", scored.windows},
                   {"context_length", scored.window_length},
                   {"prefill_length", scored.prefill_length},
                   {"slots", scored.slots}};

  if (scored.exact) {
    const LogitDistance& distance = scored.exact->distance;
    output.print(
        "Against exact mode, at {} tokens of context:\n"
        "  exact perplexity                {:.4f}\n"
        "  mean KL divergence              {:.6f}\n"
        "  top-token agreement             {:.2f}%\n"
        "  mean change in log-probability  {:.6f}\n",
        scored.window_length, scored.exact->perplexity, distance.mean_kl(),
        100 * distance.top_token_agreement(), distance.mean_logprob_change());
    document["exact_perplexity"] = scored.exact->perplexity;
    document["mean_kl"] = distance.mean_kl();
    document["top_token_agreement"] = distance.top_token_agreement();
    document["mean_logprob_change"] = distance.mean_logprob_change();
  }

  document.update(engine_json(scored.engine));
  document["logprobs"] = scored.logprobs;
  output.set_document(std::move(document));
}

}  // namespace stridewise
