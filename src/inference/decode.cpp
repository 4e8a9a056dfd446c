#include "inference/decode.h"

#include <algorithm>
#include <memory>
#include <nlohmann/json.hpp>

#include "base/clock.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "inference/paged_model.h"
#include "inference/tokens.h"
#include "text/chat/chat_template.h"
#include "text/chat/stop_scanner.h"
#include "text/tokenizer/tokenizer.h"

namespace stridewise {
namespace {

// The last token made is never fed, so it needs no position.
int64_t tokens_within_positions(const Model& model, int64_t prompt_size, int64_t wanted) {
  const int positions = model.architecture.learned_positions;
  if (positions == 0) return wanted;
  if (prompt_size > positions) {
    throw InputError("the prompt has {} tokens, but {} has only {} learned positions: shorten it",
                     prompt_size, model.name, positions);
  }
  return std::min(wanted, positions - prompt_size + 1);
}

// transformers would follow these, and so write another text.
void note_generation_defaults(const Model& model) {
  const auto path = model.path.empty() || !model.files.gguf.empty()
                        ? std::nullopt
                        : find_file(model.files, "generation_config.json");
  if (!path) return;
  const Json stated = read_json(*path, kLargestJsonSettings);
  const Json neutral = {{"do_sample", false},
                        {"repetition_penalty", 1},
                        {"no_repeat_ngram_size", 0},
                        {"num_beams", 1},
                        {"min_length", 0},
                        {"min_new_tokens", 0},
                        {"suppress_tokens", Json::array()},
                        {"bad_words_ids", Json::array()},
                        {"begin_suppress_tokens", Json::array()},
                        {"forced_bos_token_id", nullptr},
                        {"forced_eos_token_id", nullptr}};
  std::vector<std::string> names;
  for (const auto& item : neutral.items()) {
    if (stated.contains(item.key()) && !stated[item.key()].is_null() && stated[item.key()] != item.value())
      names.push_back(item.key());
  }
  if (!names.empty())
    note("generation_config.json sets {}; here only the decode_sampling_ keys decide how a token is drawn",
         join(names, ", "));
}

// No larger than this request needs.
EngineSettings settings_for_request(const Config& config, int64_t prompt_size, int64_t new_tokens) {
  EngineSettings settings = run_settings(with_smallest_engine(config));
  settings.prefill_capacity = static_cast<int>(prompt_size);
  settings.ar_capacity = static_cast<int>(new_tokens);
  return settings;
}

// The tokens of one step, of which there may be up to `most`.
std::vector<DrawnToken> take_step(Engine& engine, Speculator* speculator, int64_t most, DraftCounts& counts) {
  if (speculator == nullptr) {
    const int32_t token = engine.generate()[0];
    return {{token, engine.logits(0)}};
  }
  const std::vector<int32_t> draft = speculator->draft({{0, static_cast<int>(most - 1)}}).front();
  const double start = now_seconds();
  std::vector<DrawnToken> drawn = engine.generate_along(0, draft);
  speculator->add_step(1, static_cast<int>(draft.size()), now_seconds() - start);
  counts += count_draft(std::ssize(draft), std::ssize(drawn));
  return drawn;
}

void generate_text(Engine& engine, Speculator* speculator, const Tokenizer& tokenizer, int64_t limit,
                   StopScanner stops, Decoded& decoded,
                   const std::function<void(std::string_view)>& on_text) {
  const auto emit = [&](const std::string& chunk) {
    decoded.text += chunk;
    on_text(chunk);
  };
  const std::unique_ptr<Prefix> prefix = engine.make_prefix();
  engine.prefill(decoded.prompt_tokens, *prefix);
  engine.insert(*prefix, 0);
  if (speculator != nullptr) speculator->drafter().add(0, decoded.prompt_tokens);
  TextStream stream(tokenizer);
  std::vector<DrawnToken> drawn = {{prefix->first_token(), prefix->logits()}};
  size_t taken = 0;
  for (int64_t made = 0; made < limit; ++made) {
    if (taken == drawn.size()) {
      drawn = take_step(engine, speculator, limit - made, decoded.drafts);
      taken = 0;
    }
    const auto [token, logits] = drawn[taken++];
    decoded.logprobs.push_back(finite_log_probability(logits, token));
    decoded.tokens.push_back(token);
    if (tokenizer.is_end(token)) {
      decoded.stop_reason = StopReason::end_token;
      break;
    }
    emit(stops.push(stream.push(token)));
    if (stops.has_stopped()) {
      decoded.stop_reason = StopReason::stop_text;
      break;
    }
    if (speculator != nullptr) speculator->drafter().append(0, token);
  }
  decoded.drafts.accepted -= static_cast<int64_t>(drawn.size() - taken);  // those past the end saved nothing
  emit(stops.push(stream.finish()));
  emit(stops.finish());
}

}  // namespace

DecodeSettings decode_settings(const Config& config) {
  const auto is_given = [&](std::string_view key) {
    return config.origin(key) != Origin::builtin && config.origin(key) != Origin::derived;
  };
  return {.prompt = config.text("prompt"),
          .expected = config.text("autoregressive_decode_assert"),
          .prefill_length = config.integer("max_prefill_predict_length"),
          .target_length = config.integer("max_target_length"),
          .prefill_given = is_given("max_prefill_predict_length"),
          .target_given = is_given("max_target_length"),
          .max_new_tokens = config.integer("max_new_tokens"),
          .stops = stop_texts(config)};
}

int64_t tokens_to_generate(const DecodeSettings& settings, int64_t prompt_size) {
  if (settings.max_new_tokens > 0) {
    DecodeSettings lengths = settings;
    lengths.max_new_tokens = 0;
    const bool has_length = settings.prefill_given || settings.target_given;
    return std::min(settings.max_new_tokens,
                    has_length ? tokens_to_generate(lengths, prompt_size) : INT64_MAX);
  }
  const int64_t prefill = settings.prefill_length;
  const int64_t target = settings.target_length;
  if (settings.prefill_given) {
    if (prompt_size > prefill) {
      throw InputError(
          "the prompt has {} tokens, but max_prefill_predict_length is {}: raise it to {} or more",
          prompt_size, prefill, prompt_size);
    }
    if (target > prefill) return target - prefill;
    throw InputError("max_target_length ({}) leaves no room after max_prefill_predict_length ({}): raise it",
                     target, prefill);
  }
  if (!settings.target_given) return kDefaultNewTokens;
  // The default prefill length counts as in MaxText, unless it cannot hold the prompt or leaves no room.
  if (prompt_size <= prefill && prefill < target) return target - prefill;
  if (prompt_size < target) return target - prompt_size;
  throw InputError("the prompt has {} tokens, so max_target_length={} leaves no room for more: raise it",
                   prompt_size, target);
}

Decoded decode(const Config& config, const DecodeSettings& settings,
               const std::function<void(std::string_view)>& on_text) {
  Session session(config);
  const std::unique_ptr<Tokenizer> tokenizer = open_tokenizer(config);
  const std::optional<ChatPrompt> chat = chat_prompt(config, *tokenizer);
  Decoded decoded{.prompt_tokens =
                      chat ? chat->tokens : encode_prompt(*tokenizer, settings.prompt, /*says_so=*/true)};
  note_generation_defaults(session.model());
  const int64_t prompt_size = std::ssize(decoded.prompt_tokens);
  if (prompt_size == 0) {
    throw InputError("the prompt is empty, and this tokenizer adds no start token: give prompt=TEXT");
  }
  check_vocabulary(decoded.prompt_tokens, session.model(), "the prompt");
  const int64_t wanted = tokens_to_generate(settings, prompt_size);
  const int64_t limit = tokens_within_positions(session.model(), prompt_size, wanted);
  if (limit < wanted) {
    note("the learned positions of {} allow {} of the {} tokens asked for", session.model().name, limit,
         wanted);
    decoded.stop_reason = StopReason::position_limit;
  }
  warn_past_trained_context(prompt_size + limit - 1, session.model());

  EngineSettings engine_settings = settings_for_request(config, prompt_size, limit);
  Speculation speculation(config, DraftMethod::off, session, *tokenizer, 1);
  engine_settings.draft_room = speculation.room();
  const std::unique_ptr<Engine> engine = session.open(config, engine_settings);
  const auto longest = static_cast<int>(std::min<int64_t>(prompt_size + limit, INT32_MAX - kPageTokens));
  speculation.start(ceil_div(longest, kPageTokens), longest);
  decoded.speculation = speculation.method();
  generate_text(*engine, speculation.speculator(), *tokenizer, limit, StopScanner(settings.stops), decoded,
                on_text);
  decoded.engine = engine->info();
  return decoded;
}

void check_decode_assert(const std::string& expected, std::string_view text) {
  // MaxText's SentencePiece output lacks the space before the first word, and so do its expected texts.
  if (text.starts_with(expected) || text.starts_with(" " + expected)) return;
  throw RunError("the output does not start with autoregressive_decode_assert, which is {:?}", expected);
}

}  // namespace stridewise
