// Many requests on one executor: each step advances all of them, and new ones join between steps.
#pragma once

#include <optional>

#include "engine/scheduler.h"
#include "engine/speculator.h"
#include "engine/token_choice.h"
#include "text/chat/stop_scanner.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {

/// Log-probabilities are the model's own, before any rule of the request.
struct TokenScore {
  int32_t token = 0;
  float logprob = 0;
  std::vector<std::pair<int32_t, float>> likeliest;
};

enum class Finish { not_yet, stop, length, error };

/// What one token adds to a request. The last has a `finish`.
struct Increment {
  std::optional<TokenScore> token;
  std::string text;                       ///< whole characters, and no part of a stop text
  std::vector<TokenScore> prompt_scores;  ///< in the first, of all the prompt's tokens after its first
  int reused_tokens = 0;
  DraftCounts drafts;  ///< of a step, in the last increment that it made
  Finish finish = Finish::not_yet;
  std::string error;
  bool is_own_fault = false;  ///< the request would fail again
};

/// The prompt is not empty, and with `max_tokens` fits the executor's longest sequence.
struct Generation {
  std::vector<int32_t> prompt;
  int max_tokens = 0;
  int min_tokens = 0;
  ChoiceRules rules;
  std::vector<std::string> stops;
  std::vector<int32_t> stop_tokens;
  bool ignores_end = false;
  TextStream::Start start = TextStream::Start::continuation;
  std::optional<int> likeliest;  ///< how many a score lists; without it, nothing is scored
  bool scores_prompt = false;
  bool writes_special = false;       ///< special tokens appear in the text
  std::vector<std::string> markers;  ///< those that do anyway
  Grammar grammar;

  std::function<void(const Increment&)> deliver;
  std::function<bool()> is_cancelled;  ///< asked before each step, if it is set
};

/// One thread at a time.
class Batcher {
 public:
  /// Without a speculator, nothing is drafted.
  Batcher(Executor& executor, const Tokenizer& tokenizer, int vocab, Speculator* speculator = nullptr);

  void add(Generation generation);

  /// False if there was nothing to do. If the executor fails, every request ends with its error.
  bool step();

  SchedulerLoad load() const { return scheduler_.load(); }

 private:
  struct Active {
    Generation asked;
    TextStream text;
    StopScanner stops;
    std::optional<TokenChooser> chooser;  ///< made when it first draws, as is the filter
    std::unique_ptr<TokenFilter> filter;
    int made = 0;
    Increment next;
    std::vector<Increment> ready;  ///< of this step; all but the last are accepted drafted tokens
  };

  bool ends_at(const Active& active, int32_t token) const;
  void take_logits(Active& active, const Piece& piece, int index) const;
  void choose_token(Active& active, std::span<const float> logits) const;
  std::vector<std::vector<int32_t>> drafts_for(const StepPlan& plan);
  void run(StepPlan& plan);
  void deliver(uint64_t id);
  void forget(uint64_t id);

  Executor& executor_;
  const Tokenizer& tokenizer_;
  int vocab_;
  Speculator* speculator_;
  std::vector<int32_t> end_tokens_;
  Scheduler scheduler_;
  std::map<uint64_t, Active> active_;
  uint64_t next_id_ = 0;
};

}  // namespace stridewise
