#include "inference/speculation.h"

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "inference/paged_model.h"

namespace stridewise {
namespace {

constexpr int kMostDraftedInStep = 64;

// Either of the other two keys asks for drafts by itself. An argument overrules what a file says of them.
std::optional<DraftMethod> asked_method(const Config& config) {
  using enum DraftMethod;
  const std::string name = config.text("speculation");
  const bool has_model = !config.text("draft_model").empty();
  const bool has_length = !is_open(config, "draft_tokens");
  if (name.empty()) return has_model ? draft : has_length ? std::optional(lookup) : std::nullopt;
  const auto refuse = [&](const char* key) {
    if (config.demanded(key) || !config.demanded("speculation"))
      throw InputError("{}={} contradicts speculation={}; leave one of them out", key, config.text(key),
                       name);
    note("{} has no effect with speculation={}", key, name);
  };
  if (name == "draft" && !has_model)
    throw InputError("speculation=draft needs draft_model, a smaller model with the same vocabulary");
  if (name != "draft" && has_model) refuse("draft_model");
  if (name == "off" && has_length) refuse("draft_tokens");
  return name == "draft" ? draft : name == "lookup" ? lookup : off;
}

// Models of one family may pad their vocabularies to different sizes, with ids that stand for nothing.
void check_same_vocabulary(const Model& target, const Tokenizer& tokenizer, const Model& draft,
                           const Tokenizer& draft_tokenizer) {
  const auto spelling = [](const Model& model, const Tokenizer& of, int32_t token) {
    return token < model.architecture.vocab ? of.token_bytes(token) : "";
  };
  for (int32_t token = 0; token < std::max(target.architecture.vocab, draft.architecture.vocab); ++token) {
    const std::string expected = spelling(target, tokenizer, token);
    const std::string found = spelling(draft, draft_tokenizer, token);
    if (found == expected) continue;
    throw InputError(
        "its vocabulary is not that of {}: token {} is {:?} in it, and {:?} there. Choose a model of the "
        "same family, "
        "or speculation=lookup",
        target.name, token, found, expected);
  }
}

}  // namespace

const char* method_name(DraftMethod method) {
  return method == DraftMethod::off ? "off" : method == DraftMethod::lookup ? "lookup" : "draft";
}

std::string acceptance_text(const DraftCounts& counts) {
  if (counts.drafted == 0) return "no token drafted";
  return fmt::format("{} of {} accepted ({:.0f}%)", counts.accepted,
                     count_text(counts.drafted, "drafted token"),
                     100.0 * static_cast<double>(counts.accepted) / static_cast<double>(counts.drafted));
}

Speculation::Speculation(const Config& config, DraftMethod by_default, const Session& target,
                         const Tokenizer& tokenizer, int sequences)
    : longest_draft_(static_cast<int>(config.integer("draft_tokens"))) {
  const std::optional<DraftMethod> asked = asked_method(config);
  method_ = asked.value_or(by_default);
  if (method_ == DraftMethod::off) return;
  if (const std::string backend = target.backend().name(); backend != "cpu") {
    if (asked) {
      throw InputError(
          "speculation={} needs backend=cpu: the {} back end takes one token a step. Leave out speculation, "
          "draft_model and draft_tokens",
          method_name(method_), backend);
    }
    method_ = DraftMethod::off;
    description_ = fmt::format("off, since the {} back end takes one token a step", backend);
    return;
  }
  room_ = static_cast<int>(std::min<int64_t>(int64_t{longest_draft_} * sequences, kMostDraftedInStep));
  try {
    if (method_ == DraftMethod::draft) find_draft_model(config, target, tokenizer, sequences);
  } catch (const InputError& error) {
    throw InputError("cannot use draft_model={}: {}", config.text("draft_model"), error.what());
  }
  description_ =
      fmt::format("up to {} a step, {}", count_text(longest_draft_, "token"),
                  model_ ? "drafted by " + model_->session.model().name : "by lookup in the context");
}

void Speculation::find_draft_model(const Config& config, const Session& target, const Tokenizer& tokenizer,
                                   int sequences) {
  Config own = config.with({{"model", config.text("draft_model")}, {"load_parameters_path", ""}});
  own = own.with(fast_cpu_settings(own));
  model_ =
      std::make_unique<DraftModel>(DraftModel{own, Session(own), run_settings(with_smallest_engine(own))});
  Session& session = model_->session;
  session.run_beside(target);
  check_same_vocabulary(target.model(), tokenizer, session.model(), *open_tokenizer(own));
  model_->settings.slots = sequences;
  model_->settings.draft_room = room_;
  model_->sizes = {.vocab = std::min(target.architecture().vocab, session.architecture().vocab),
                   .share_of_bytes = static_cast<double>(session.weight_sizes().bytes_per_step) /
                                     static_cast<double>(target.weight_sizes().bytes_per_step)};
}

int64_t Speculation::weight_bytes() const { return model_ ? model_->session.weight_sizes().bytes : 0; }

int64_t Speculation::cache_bytes(int pages) const {
  return model_ ? pool_bytes(model_->session.architecture(), model_->settings, pages) : 0;
}

void Speculation::start(int pages, int longest) {
  if (method_ == DraftMethod::off) return;
  if (model_) {
    auto& [config, session, settings, sizes, executor] = *model_;
    const int positions = session.architecture().learned_positions;
    sizes.longest = positions > 0 ? std::min(positions, longest) : longest;
    settings.ar_capacity = sizes.longest - settings.prefill_capacity;
    executor = session.open_paged(config, settings, pool_of(session.architecture(), settings, pages));
  }
  speculator_ = std::make_unique<Speculator>(
      model_ ? make_model_drafter(*model_->executor, model_->sizes) : make_lookup_drafter(), longest_draft_,
      room_);
}

}  // namespace stridewise
