#include "inference/score.h"

#include <algorithm>
#include <cmath>
#include <memory>
#include <numeric>

#include "base/error.h"
#include "base/files.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "inference/estimate.h"
#include "inference/session.h"
#include "inference/tokens.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {
namespace {

// Past this many slots a step is bound by arithmetic, and more of them only take memory.
constexpr int kMostDefaultSlots = 16;

// Past either of these a loss is large: 8 bits stay far inside them, and a 4-bit cache usually inside.
constexpr double kLargeLossKl = 0.05;
constexpr double kLargeLossAgreement = 0.8;

struct ScoreSettings {
  std::string file;
  bool is_text = false;      // else it holds token ids
  int64_t most_windows = 0;  // 0 for all
  bool compare_exact = false;
  bool slots_demanded = false;
};

ScoreSettings score_settings(const Config& config) {
  const std::string text = config.text("text_file");
  const std::string tokens = config.text("tokens_file");
  if (text.empty() == tokens.empty())
    throw InputError("score needs text_file=FILE or tokens_file=FILE{}", text.empty() ? "" : ", not both");
  return {text.empty() ? tokens : text, !text.empty(), config.integer("windows"),
          config.flag("compare_exact"), config.demanded("per_device_batch_size")};
}

struct Windows {
  std::vector<int32_t> tokens;  // [count, length]
  int length = 0;
  int prefilled = 0;

  int64_t count() const { return std::ssize(tokens) / length; }
  std::span<const int32_t> operator[](int64_t window) const {
    return std::span(tokens).subspan(window * length, length);
  }
};

Windows read_windows(const ScoreSettings& asked, const Tokenizer* tokenizer, const EngineSettings& settings,
                     const Model& model) {
  const fs::path path = expand_home(asked.file);
  Windows windows{.tokens = asked.is_text ? tokenizer->encode(read_text(path), true) : read_tokens(path),
                  .length = settings.prefill_capacity + settings.ar_capacity,
                  .prefilled = settings.prefill_capacity};
  if (windows.count() == 0) {
    throw InputError(
        "{} has {} tokens, fewer than one window of {}: lower max_target_length or give more text",
        asked.file, windows.tokens.size(), windows.length);
  }
  const int64_t most = asked.most_windows;
  windows.tokens.resize((most > 0 ? std::min(most, windows.count()) : windows.count()) * windows.length);
  // As in llama-perplexity, BOS takes the place of each window's first token: a model is lost without it.
  for (int64_t window = 1; asked.is_text && window < windows.count(); ++window) {
    const std::span<const int32_t> start = tokenizer->start_tokens();
    std::copy_n(start.begin(), std::min<size_t>(start.size(), windows.prefilled),
                &windows.tokens[window * windows.length]);
  }
  check_vocabulary(windows.tokens, model, asked.file);
  return windows;
}

void check_window_length(int length, const Model& model) {
  const int positions = model.architecture.learned_positions;
  // A window's last token is scored but never fed.
  if (positions > 0 && length - 1 > positions) {
    throw InputError(
        "max_target_length is {}, but {} has only {} learned positions: set max_target_length={}", length,
        model.name, positions, positions);
  }
  warn_past_trained_context(length - 1, model);
}

// One pass of a model over the windows. `compare_exact` runs two of them in step.
struct Pass {
  Config config;
  std::shared_ptr<Session> session;
  EngineSettings settings;
  std::unique_ptr<Engine> engine;
  std::unique_ptr<Prefix> prefix;
  std::vector<double> logprobs;
};

Pass plan_pass(const Config& config, const std::shared_ptr<Session>& candidate = nullptr) {
  Pass pass{
      .config = config,
      .session = candidate && candidate->can_run(config) ? candidate : std::make_shared<Session>(config),
      .settings = run_settings(config)};
  pass.settings.sampling = {};  // the drawn tokens are thrown away
  return pass;
}

int64_t bytes_for_slots(const std::vector<Pass>& passes, int slots) {
  int64_t bytes = 0;
  for (const Pass& pass : passes) {
    EngineSettings settings = pass.settings;
    settings.slots = slots;
    const bool shares_weights = &pass != &passes.front() && pass.session == passes.front().session;
    bytes +=
        shares_weights ? pass.session->engine_bytes(settings).total() : pass.session->bytes_to_open(settings);
  }
  return bytes;
}

int choose_slots(const std::vector<Pass>& passes, int64_t windows, bool demanded) {
  const int64_t available = passes.front().session->available_bytes();
  int slots = passes.front().settings.slots;
  if (!demanded) {
    const auto leaves_room = [&](int n) { return bytes_for_slots(passes, n) <= available / 10 * 9; };
    const auto most = static_cast<int>(std::min<int64_t>(windows, kMostDefaultSlots));
    slots = std::max(1, largest_fitting(most, leaves_room));
  }
  if (const int64_t needed = bytes_for_slots(passes, slots); passes.size() > 1 && needed > available) {
    throw OutOfMemory(
        "compare_exact needs {} to run exact mode beside this one, but {} is available: lower "
        "max_target_length or per_device_batch_size, or compare on a smaller model",
        bytes_text(needed), bytes_text(available));
  }
  return slots;
}

// Walks all passes through the windows together, so that no logits need to be kept.
class WindowWalk {
 public:
  WindowWalk(const Windows& windows, std::vector<Pass>& passes)
      : windows_(windows),
        passes_(passes),
        progress_("scoring", static_cast<double>(windows.tokens.size())) {}

  LogitDistance run() {
    const int slots = passes_.front().settings.slots;
    for (Pass& pass : passes_) pass.logprobs.resize(windows_.count() * scored_per_window());
    for (int64_t first = 0; first < windows_.count(); first += slots) {
      const auto used = static_cast<int>(std::min<int64_t>(slots, windows_.count() - first));
      for (int slot = 0; slot < used; ++slot) start(first + slot, slot);
      for (Pass& pass : passes_) {
        for (int slot = used; slot < slots; ++slot) pass.engine->release(slot);
      }
      for (int position = windows_.prefilled + 1; position < windows_.length; ++position) {
        step(first, used, position);
      }
    }
    return distance_;
  }

 private:
  int scored_per_window() const { return windows_.length - windows_.prefilled; }

  void start(int64_t window, int slot) {
    for (Pass& pass : passes_) {
      pass.engine->prefill(windows_[window].first(windows_.prefilled), *pass.prefix);
      pass.engine->insert(*pass.prefix, slot);
    }
    record(window, windows_.prefilled, [](const Pass& pass) { return pass.prefix->logits(); });
    advance(windows_.prefilled + 1);
  }

  // Scores the token at `position` of the windows from `first` on, by feeding the one before it.
  void step(int64_t first, int used, int position) {
    for (Pass& pass : passes_) {
      for (int slot = 0; slot < used; ++slot) {
        pass.engine->set_next_token(slot, windows_[first + slot][position - 1]);
      }
      pass.engine->generate();
    }
    for (int slot = 0; slot < used; ++slot) {
      record(first + slot, position, [slot](const Pass& pass) { return pass.engine->logits(slot); });
    }
    advance(used);
  }

  template <typename LogitsOf>
  void record(int64_t window, int position, LogitsOf logits_of) {
    const int32_t token = windows_[window][position];
    const int64_t index = window * scored_per_window() + position - windows_.prefilled;
    for (Pass& pass : passes_) pass.logprobs[index] = finite_log_probability(logits_of(pass), token);
    if (passes_.size() > 1) distance_.add(logits_of(passes_.back()), logits_of(passes_.front()), token);
  }

  void advance(int tokens) {
    done_ += tokens;
    progress_.update(done_);
  }

  const Windows& windows_;
  std::vector<Pass>& passes_;
  LogitDistance distance_;
  Progress progress_;
  double done_ = 0;
};

double perplexity_of(const std::vector<double>& logprobs) {
  return std::exp(-std::reduce(logprobs.begin(), logprobs.end()) / static_cast<double>(logprobs.size()));
}

void warn_of_large_loss(const LogitDistance& distance, const EngineSettings& settings) {
  if (distance.mean_kl() <= kLargeLossKl && distance.top_token_agreement() >= kLargeLossAgreement) return;
  warn("large loss against exact mode at {} tokens of context: mean KL {:.3g}, top token agrees {:.1f}%; {}",
       settings.prefill_capacity + settings.ar_capacity, distance.mean_kl(),
       100 * distance.top_token_agreement(),
       settings.key_type == CacheType::int4
           ? "try kv_quant_axis=dkv, or more bits: kv_quant_dtype=int8,int4 gives them to the keys alone"
           : "try more bits for the weights, or a finer cache");
}

}  // namespace

Scored score(const Config& config) {
  const ScoreSettings asked = score_settings(config);
  std::vector<Pass> passes;
  passes.push_back(plan_pass(config));
  const Model& model = passes.front().session->model();
  const Windows windows = read_windows(asked, asked.is_text ? open_tokenizer(config).get() : nullptr,
                                       passes.front().settings, model);
  check_window_length(windows.length, model);
  if (asked.compare_exact) passes.push_back(plan_pass(exact_mode(config), passes.front().session));

  const int slots = choose_slots(passes, windows.count(), asked.slots_demanded);
  for (Pass& pass : passes) {
    pass.settings.slots = slots;
    pass.engine = pass.session->open(pass.config, pass.settings);
    pass.prefix = pass.engine->make_prefix();
  }
  const LogitDistance distance = WindowWalk(windows, passes).run();

  Scored scored{.logprobs = passes.front().logprobs,
                .perplexity = perplexity_of(passes.front().logprobs),
                .windows = windows.count(),
                .window_length = windows.length,
                .prefill_length = windows.prefilled,
                .slots = slots,
                .engine = passes.front().engine->info()};
  if (passes.size() > 1) {
    scored.exact = ExactComparison{distance, perplexity_of(passes.back().logprobs)};
    warn_of_large_loss(distance, passes.front().settings);
  }
  return scored;
}

}  // namespace stridewise
