#include "serve/embedded/embedded_model.h"

#include <unistd.h>

#include <condition_variable>
#include <mutex>

#include "api/boundary.h"
#include "api/state.h"
#include "base/log.h"
#include "base/text.h"
#include "inference/decode.h"
#include "inference/tokens.h"
#include "lab/load/server_command.h"
#include "serve/answer.h"
#include "serve/fields.h"
#include "serve/server.h"

namespace stridewise::serve {
namespace {

// Keeps what an Answer last wrote.
struct LastDocument final : Responder {
  void send(Response response) override { text = std::move(response.body); }
  void stream(std::string events, bool /*is_last*/) override {
    const size_t start = events.find('{');
    text = events.substr(start, events.find('\n') - start);
  }
  bool has_left() const override { return false; }

  std::string text;
};

void name_unused_keys(const Config& config) {
  for (const std::string& key : config.demanded_keys()) {
    if (!load::is_serving_key(key) && !key.starts_with("decode_sampling_") &&
        !is_among(key, {"max_new_tokens", "stop", "max_prefill_predict_length"}))
      warn("{} has no effect on a Model", key);
  }
}

}  // namespace

// Threads take turns in the order of their asking. A plain mutex would let one that steps keep the others
// out.
class Turns {
 public:
  void take() {
    if (getpid() != process_) throw RunError("a model's threads do not survive fork; load it in the child");
    std::unique_lock lock(mutex_);
    const uint64_t ticket = asked_++;
    has_passed_.wait(lock, [&] { return ticket == ended_; });
  }

  void pass() {
    const std::lock_guard lock(mutex_);
    ++ended_;
    has_passed_.notify_all();
  }

 private:
  pid_t process_ = getpid();
  std::mutex mutex_;
  std::condition_variable has_passed_;
  uint64_t asked_ = 0;
  uint64_t ended_ = 0;
};

struct EmbeddedModel::State {
  explicit State(const Config& given)
      : config(given),
        served(open_served_model(given, kUsualSequences)),
        text(text_model_of(given, find_template_files(given), served)),
        batcher(*served.executor, *served.tokenizer, served.vocab(), served.speculation->speculator()),
        library(
            api::Embedding::model_over(given.with(served.fast_settings), served.session, served.tokenizer)) {}

  // What a request leaves open follows the config, and not OpenAI's defaults.
  Completion completion_of(Json request, bool is_chat) const {
    const auto states = [&](const char* field) { return !field_of(request, field).is_null(); };
    const ChoiceRules usual = choice_rules(served.settings.sampling);
    const bool draws = std::ranges::any_of(std::array{"top_p", "top_k", "min_p", "seed"}, states);
    if (!states("temperature") && (usual.temperature > 0 || !draws))
      request["temperature"] = usual.temperature;
    if (!states("top_p")) request["top_p"] = usual.top_p;
    if (!states("top_k")) request["top_k"] = usual.top_k;
    if (!states("stop")) request["stop"] = stop_texts(config);
    Completion completion = read_completion(request, is_chat, text);
    if (completion.choices.size() != 1) throw InputError("a prompt is one text, or one list of token ids");
    if (states("max_tokens")) return completion;
    Generation& choice = completion.choices.front();
    const auto configured = static_cast<int>(config.integer("max_new_tokens"));
    const int most = configured > 0 ? configured : is_chat ? text.longest : kDefaultNewTokens;
    choice.max_tokens = std::min(most, text.longest - static_cast<int>(choice.prompt.size()));
    return completion;
  }

  Config config;
  ServedModel served;
  TextModel text;
  Batcher batcher;
  api::Model library;
  Turns turns;
};

EmbeddedModel::EmbeddedModel(const api::Settings& settings)
    : state_(api::guarded([&] {
        const Config config = api::one_point(load_config(settings));
        name_unused_keys(config);
        return std::make_unique<State>(config);
      })) {}

EmbeddedModel::~EmbeddedModel() = default;

std::shared_ptr<void> EmbeddedModel::take_turn() {
  api::guarded([&] { state_->turns.take(); });
  return {&state_->turns, [](Turns* turns) { turns->pass(); }};
}

api::Model& EmbeddedModel::library() { return state_->library; }

std::shared_ptr<Call> EmbeddedModel::start(const std::vector<std::string>& requests, bool is_chat) {
  auto call = std::make_shared<Call>();
  std::vector<Generation> generations;
  for (size_t index = 0; index < requests.size(); ++index) {
    Completion completion =
        api::guarded([&] { return state_->completion_of(parse_body(requests[index]), is_chat); });
    Generation& generation = generations.emplace_back(completion.choices.front());
    generation.rules.stream = index;
    const auto written = std::make_shared<LastDocument>();
    generation.is_cancelled = [caller = std::weak_ptr(call)] { return caller.expired(); };
    generation.deliver = [caller = std::weak_ptr(call), index, written,
                          answer = std::make_shared<Answer>(std::move(completion), state_->text, written),
                          tokens = std::vector<int32_t>()](const Increment& increment) mutable {
      const std::shared_ptr<Call> waiting = caller.lock();
      if (!waiting) return;
      if (increment.finish == Finish::error) {
        using enum api::Error::Kind;
        waiting->errors.emplace_back(increment.is_own_fault ? bad_input : failed, increment.error);
        return;
      }
      if (increment.token) tokens.push_back(increment.token->token);
      answer->take(0, increment);
      if (written->text.empty()) return;
      waiting->pieces.push_back({index, std::exchange(written->text, {}), std::exchange(tokens, {}),
                                 increment.finish != Finish::not_yet});
    };
  }
  exclusively([&] {
    for (Generation& generation : generations) state_->batcher.add(std::move(generation));
  });
  return call;
}

std::vector<AnswerPiece> EmbeddedModel::advance(Call& call) {
  return exclusively([&] {
    if (call.pieces.empty() && call.errors.empty()) api::guarded([&] { state_->batcher.step(); });
    if (!call.errors.empty()) throw api::Error(call.errors.front());
    return std::exchange(call.pieces, {});
  });
}

}  // namespace stridewise::serve
