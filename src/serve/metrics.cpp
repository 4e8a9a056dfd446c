#include "serve/metrics.h"

#include <fmt/core.h>

namespace stridewise::serve {

void Histogram::add(double seconds) {
  for (size_t i = 0; i < kBounds.size(); ++i) at_most[i] += seconds <= kBounds[i] ? 1 : 0;
  ++count;
  sum += seconds;
}

std::string prometheus_text(const Metrics& metrics) {
  std::string text;
  const auto head = [&](std::string_view name, const char* type, const char* help) {
    text += fmt::format("# HELP stridewise_{0} {1}\n# TYPE stridewise_{0} {2}\n", name, help, type);
  };
  const auto figure = [&](std::string_view name, int64_t value, const char* help) {
    head(name, name.ends_with("_total") ? "counter" : "gauge", help);
    text += fmt::format("stridewise_{} {}\n", name, value);
  };
  const auto histogram = [&](const char* name, const Histogram& times, const char* help) {
    head(name, "histogram", help);
    for (size_t i = 0; i < times.at_most.size(); ++i)
      text += fmt::format("stridewise_{}_bucket{{le=\"{}\"}} {}\n", name, Histogram::kBounds[i],
                          times.at_most[i]);
    text += fmt::format(
        "stridewise_{0}_bucket{{le=\"+Inf\"}} {1}\nstridewise_{0}_sum {2}\nstridewise_{0}_count {1}\n", name,
        times.count, times.sum);
  };
  figure("sequences_running", metrics.load.running, "Sequences in the latest step.");
  figure("sequences_waiting", metrics.load.waiting, "Sequences in the queue.");
  figure("cache_pages", metrics.pool.pages, "Pages that the cache may grow to.");
  figure("cache_pages_held", metrics.load.pages_held, "Pages of running sequences.");
  figure("cache_pages_reusable", metrics.load.pages_cached, "Pages that keep an earlier prefix.");
  figure("sequences_finished_total", metrics.finished, "Sequences that came to their end.");
  figure("sequences_cancelled_total", metrics.cancelled, "Sequences whose client left.");
  figure("sequences_failed_total", metrics.failed, "Sequences that ended in an error.");
  figure("sequences_set_aside_total", metrics.load.times_set_aside,
         "Times that one gave up its pages, to be computed again.");
  figure("requests_turned_away_total", metrics.turned_away, "Requests that met a full queue.");
  figure("prompt_tokens_total", metrics.prompt_tokens, "Tokens of prompts.");
  figure("prompt_tokens_reused_total", metrics.reused_tokens, "Those that an earlier prefix already held.");
  figure("output_tokens_total", metrics.made_tokens, "Tokens made.");
  figure("spec_decode_num_drafts_total", metrics.drafts.drafts,
         "Times that a sequence's step checked a draft.");
  figure("spec_decode_num_draft_tokens_total", metrics.drafts.drafted, "Tokens of those drafts.");
  figure("spec_decode_num_accepted_tokens_total", metrics.drafts.accepted, "Those that were accepted.");
  histogram("time_to_first_token_seconds", metrics.first_token,
            "From a request's arrival to its first token.");
  histogram("time_per_output_token_seconds", metrics.per_token, "The mean gap between a sequence's tokens.");
  return text;
}

}  // namespace stridewise::serve
