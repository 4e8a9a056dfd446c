// Drafts must change nothing: runs with them against runs without, and against plain loops.
#include <cmath>
#include <random>

#include "inference/batcher.h"
#include "inference/paged_model.h"
#include "inference/plain_model.h"
#include "inference/tiny_models.h"

namespace stridewise::testing {
namespace {

using Words = std::vector<std::string>;
using Row = std::vector<float>;

constexpr int kTinyVocab = 96;
constexpr int kDraftRoom = 12;

Tokens made_up_prompt(int length, int kind) {
  Tokens prompt(length);
  for (int i = 0; i < length; ++i) prompt[i] = (i * i * 7 + kind * (i + 11)) % kTinyVocab;
  return prompt;
}

// A piece of the true tokens, as long as it may be, in which about every fifth is wrong.
Tokens spoilt_draft(const Tokens& truth, size_t first, int most, std::mt19937& random) {
  Tokens draft(1 + random() % most);
  for (size_t i = 0; i < draft.size(); ++i)
    draft[i] = first + i < truth.size() && random() % 5 > 0 ? truth[first + i]
                                                            : static_cast<int32_t>(random() % kTinyVocab);
  return draft;
}

// It is sure of itself, so every draft is taken whatever the clock says.
class ScriptedDrafter final : public Drafter {
 public:
  explicit ScriptedDrafter(std::vector<Tokens> truths) : truths_(std::move(truths)) {}

  void add(uint64_t id, std::span<const int32_t> /*prompt*/) override { made_[id] = 0; }
  void append(uint64_t id, int32_t /*token*/) override { ++made_.at(id); }
  void remove(uint64_t id) override { made_.erase(id); }
  Chances chances(const DraftWish& wish) const override { return Chances(wish.tokens, 1); }

  Drafts draft(std::span<const DraftWish> wishes) override {
    Drafts drafts;
    for (const auto& [id, tokens] : wishes)
      drafts.tokens.push_back(spoilt_draft(truths_[id % truths_.size()], made_.at(id), tokens, random_));
    return drafts;
  }

 private:
  std::vector<Tokens> truths_;  // by id
  std::map<uint64_t, size_t> made_;
  std::mt19937 random_;
};

// Keeps the logits that are read, and can plant a fault in them.
class WatchedExecutor final : public Executor {
 public:
  explicit WatchedExecutor(std::unique_ptr<Executor> real) : real_(std::move(real)) {}

  const EngineInfo& info() const override { return real_->info(); }
  const StepLimits& limits() const override { return real_->limits(); }
  void copy_page(const PageCopy& copy) override { real_->copy_page(copy); }
  void accept_drafts(std::span<const int> counts) override { real_->accept_drafts(counts); }

  void step(std::span<const Piece> pieces) override {
    pieces_ = pieces;
    real_->step(pieces);
  }

  std::span<const float> logits(int piece, int index) const override {
    Row row(real_->logits(piece, index).begin(), real_->logits(piece, index).end());
    if (index < std::ssize(pieces_[piece].draft)) row[pieces_[piece].draft[index]] += favour_for_drafts;
    return *rows.insert(std::move(row));
  }

  float favour_for_drafts = 0;
  mutable std::multiset<Row> rows;

 private:
  std::unique_ptr<Executor> real_;
  std::span<const Piece> pieces_;
};

EngineSettings with_draft_room(const Config& config, int room) {
  EngineSettings settings = run_settings(config);
  settings.draft_room = room;
  return settings;
}

struct Outcome {
  Tokens tokens;
  std::string text;
  Finish finish = Finish::not_yet;
  int reused = 0;

  bool operator==(const Outcome&) const = default;
};

class Letters final : public Tokenizer {
  Tokens encode(std::string_view /*text*/, bool /*add_special*/) const override { return {}; }
  std::string token_bytes(int32_t token) const override { return {static_cast<char>(' ' + token)}; }
  bool is_end(int32_t /*token*/) const override { return false; }
};

// Without truths, it does not draft.
struct DraftedBatch {
  DraftedBatch(Session& session, const Config& config, const PoolShape& pool,
               const std::vector<Tokens>& truths = {})
      : executor(session.open_paged(config, with_draft_room(config, truths.empty() ? 0 : kDraftRoom), pool)),
        speculator(std::make_unique<ScriptedDrafter>(truths), 6, kDraftRoom),
        batcher(executor, tokenizer, kTinyVocab, truths.empty() ? nullptr : &speculator) {}

  std::vector<Outcome> run(std::vector<Generation> generations) {
    std::vector<Outcome> all(generations.size());
    for (size_t i = 0; i < all.size(); ++i) {
      generations[i].deliver = [this, &outcome = all[i]](const Increment& increment) {
        ASSERT_EQ(increment.error, "");
        outcome.tokens.push_back(increment.token->token);
        outcome.text += increment.text;
        outcome.finish = increment.finish;
        outcome.reused = increment.reused_tokens;
        counts += increment.drafts;
      };
      batcher.add(generations[i]);
    }
    while (batcher.step()) continue;
    return all;
  }

  Letters tokenizer;
  WatchedExecutor executor;
  Speculator speculator;
  Batcher batcher;
  DraftCounts counts;
};

std::vector<Tokens> tokens_of(const std::vector<Outcome>& outcomes) {
  std::vector<Tokens> all(outcomes.size());
  std::ranges::transform(outcomes, all.begin(), &Outcome::tokens);
  return all;
}

// Three sequences, and then three that go on from their ends, and so reuse their pages and states.
void expect_same_bits_in_pages(const Words& arguments) {
  SCOPED_TRACE(::testing::PrintToString(arguments));
  const Config config = exact_config(arguments);
  Session session(config);
  const PoolShape pool = {24, 7};
  std::vector<Generation> first;
  for (const int length : {3, 9, 16})
    first.push_back({.prompt = made_up_prompt(length, length), .max_tokens = 26});
  DraftedBatch plain(session, config, pool);
  std::vector<Outcome> expected = plain.run(first);
  std::vector<Generation> second = first;
  for (size_t i = 0; i < second.size(); ++i) {
    std::ranges::copy(expected[i].tokens, std::back_inserter(second[i].prompt));
    second[i].max_tokens = 8;
  }
  std::ranges::copy(plain.run(second), std::back_inserter(expected));

  DraftedBatch drafted(session, config, pool, tokens_of(expected));
  std::vector<Outcome> found = drafted.run(first);
  std::ranges::copy(drafted.run(second), std::back_inserter(found));
  EXPECT_TRUE(found == expected);
  EXPECT_TRUE(drafted.executor.rows == plain.executor.rows);
  EXPECT_EQ(found.back().reused, 16 + 25);
  EXPECT_GT(drafted.counts.accepted, 15);
  EXPECT_GT(drafted.counts.drafted, drafted.counts.accepted + 5);
}

// The cache is longer than the tiny models' window, so without drafts it wraps around.
void expect_same_bits_in_a_slot(Words arguments, int length = 40) {
  SCOPED_TRACE(::testing::PrintToString(arguments));
  arguments.insert(arguments.end(),
                   {"max_prefill_predict_length=11", "max_target_length=" + std::to_string(11 + length)});
  const Config config = exact_config(arguments);
  Session session(config);
  const auto open = [&](int room) {
    std::unique_ptr<Engine> engine = session.open(config, with_draft_room(config, room));
    const std::unique_ptr<Prefix> prefix = engine->make_prefix();
    engine->prefill(made_up_prompt(11, 1), *prefix);
    engine->insert(*prefix, 1);
    return engine;
  };
  Tokens expected;
  std::vector<Row> rows;
  for (const auto plain = open(0); std::ssize(expected) < length;) {
    expected.push_back(plain->generate()[1]);
    rows.emplace_back(plain->logits(1).begin(), plain->logits(1).end());
  }
  const auto drafted = open(kDraftRoom);
  std::mt19937 random;
  int steps = 0;
  for (size_t made = 0; made < expected.size(); ++steps) {
    Tokens draft = spoilt_draft(expected, made, kDraftRoom, random);
    draft.resize(std::min(draft.size(), expected.size() - made - 1));
    for (const auto& [token, logits] : drafted->generate_along(1, draft)) {
      ASSERT_EQ(token, expected.at(made)) << made;
      ASSERT_TRUE(std::ranges::equal(logits, rows[made])) << made;
      ++made;
    }
  }
  EXPECT_LT(steps, length * 2 / 3);
}

void expect_same_bits(const Words& arguments) {
  expect_same_bits_in_pages(arguments);
  expect_same_bits_in_a_slot(arguments);
}

TEST(Drafts, ChangeNoBitOfTheLogitsInAnyFamily) {
  for (const char* family : kTinyFamilies) {
    expect_same_bits({tiny(family)});
    expect_same_bits({tiny(family), "quantization=int8", "dtype=float16", "ar_cache_axis_order=0213"});
  }
}

TEST(Drafts, ChangeNoBitInAnyPrecision) {
  for (const char* family : {"gemma2", "qwen3_5_moe", "deepseek_v3"}) {
    for (const char* weights : {"weight_dtype=bfloat16", "weight_dtype=float16", "quantization=int4",
                                "quantization=int8w", "quantization=int4w"})
      expect_same_bits({tiny(family), weights, "dtype=bfloat16"});
    for (const char* cache : {"kv_quant_dtype=int8", "kv_quant_dtype=int4"})
      expect_same_bits({tiny(family), "quantize_kvcache=true", cache});
  }
}

TEST(Drafts, ChangeNoBitInAnyLayout) {
  for (const AxisOrder& order : all_axis_orders())
    expect_same_bits({tiny("gemma2"), "ar_cache_axis_order=" + order_text(order)});
  expect_same_bits(
      {tiny("gemma2"), "ar_key_axis_order=0231", "ar_value_axis_order=1320", "attention=dot_product"});
  expect_same_bits_in_a_slot({tiny("gemma2"), "ar_cache_axis_order=1320"}, 300);  // of several spans
}

TEST(Drafts, StopWhereLongRopeChangesAllKeys) {
  const Config config = exact_config({tiny("phi3")});
  Session session(config);
  const std::vector<Generation> asked = {{.prompt = made_up_prompt(5, 1), .max_tokens = 24}};  // past 12
  DraftedBatch plain(session, config, {4, 32});
  const std::vector<Outcome> expected = plain.run(asked);
  DraftedBatch drafted(session, config, {4, 32}, tokens_of(expected));
  EXPECT_TRUE(drafted.run(asked) == expected);
  EXPECT_TRUE(drafted.executor.rows == plain.executor.rows);
  EXPECT_GT(drafted.counts.accepted, 5);
}

// No token may follow one of the same parity.
class Alternating final : public TokenFilter {
  void mask(std::span<float> logits) override {
    for (size_t token = parity_; token < logits.size(); token += 2) logits[token] = -INFINITY;
  }
  void accept(int32_t token) override { parity_ = token % 2; }

  int parity_ = 0;
};

TEST(Drafts, LeaveEachRuleOfARequestAsItIs) {
  const Config config = exact_config({tiny("qwen3_5")});
  Session session(config);
  const Generation usual = {.prompt = made_up_prompt(6, 2), .max_tokens = 30};
  const Outcome free = DraftedBatch(session, config, {8, 64}).run({usual}).front();
  std::vector<Generation> asked(6, usual);
  asked[0].rules = {.temperature = 0.8F, .top_p = 0.9F, .top_k = 20, .seed = 5};
  asked[1].rules = {.presence_penalty = 1, .frequency_penalty = 0.5F, .repetition_penalty = 1.3F};
  asked[2].rules.bias = {{free.tokens[4], -100}};
  asked[3].stops = {free.text.substr(12, 3)};
  asked[4].stop_tokens = {free.tokens[2], free.tokens[20]};
  asked[4].min_tokens = 9;
  asked[5].grammar = [] { return std::make_unique<Alternating>(); };
  for (const Generation& one : asked) {
    const std::vector<Outcome> expected = DraftedBatch(session, config, {8, 64}).run({one});
    EXPECT_FALSE(expected.front() == free);
    DraftedBatch drafted(session, config, {8, 64}, tokens_of(expected));
    EXPECT_TRUE(drafted.run({one}) == expected) << &one - asked.data();
    EXPECT_GT(drafted.counts.accepted, 0);
  }
}

TEST(Drafts, GoOnAfterBeingSetAsideOrCancelledAndStopInAFullBatch) {
  const Config config = exact_config({tiny("qwen3_5")});
  Session session(config);
  std::vector<Generation> asked;
  for (const int length : {4, 5, 6, 7, 8})
    asked.push_back({.prompt = made_up_prompt(length, length), .max_tokens = 30});
  const std::vector<Tokens> expected = tokens_of(DraftedBatch(session, config, {30, 7}).run(asked));

  DraftedBatch full(session, config, {30, 7}, expected);
  EXPECT_EQ(tokens_of(full.run(asked)), expected);
  EXPECT_EQ(full.counts.drafted, 0);

  asked.pop_back();
  asked[0].is_cancelled = [steps = 0]() mutable { return ++steps > 4; };
  DraftedBatch tight(session, config, {9, 7}, expected);
  const std::vector<Tokens> found = tokens_of(tight.run(asked));
  EXPECT_LT(found[0].size(), 30);
  for (size_t i = 1; i < found.size(); ++i) EXPECT_EQ(found[i], expected[i]);
  EXPECT_GT(tight.batcher.load().times_set_aside, 0);
  EXPECT_EQ(tight.batcher.load().pages_held, 0);
  EXPECT_GT(tight.counts.accepted, 0);
}

// Pearson's statistic for 2,000 texts of three tokens out of three, against their chances by plain loops.
double misfit_of_sampled_texts(float favour_for_drafts) {
  constexpr int kTexts = 2000;
  constexpr int kAllowed = 3;
  constexpr float kTemperature = 3;
  const Config config = exact_config({tiny("llama"), "threads=1"});
  Session session(config);
  Generation asked = {
      .prompt = made_up_prompt(4, 1), .max_tokens = 3, .rules = {.temperature = kTemperature}};
  for (int32_t token = kAllowed; token < kTinyVocab; ++token) asked.rules.bias[token] = -1000;
  DraftedBatch batch(session, config, {8, 16}, {{0, 0, 0}, {1, 1, 1}, {0, 1, 2}, {1, 0, 2}});
  batch.executor.favour_for_drafts = favour_for_drafts * kTemperature;
  std::map<Tokens, int> seen;
  for (; asked.rules.seed < kTexts; ++asked.rules.seed) ++seen[batch.run({asked}).front().tokens];
  EXPECT_GT(batch.counts.accepted, kTexts / 10);

  double misfit = 0;
  const std::unique_ptr<WeightSource> weights = open_weights(session.model());
  for (int number = 0; number < kAllowed * kAllowed * kAllowed; ++number) {
    const Tokens text = {number / 9, number / 3 % 3, number % 3};
    Tokens all = asked.prompt;
    std::ranges::copy(text, std::back_inserter(all));
    double expected = kTexts;
    for (const auto& [at, logits] : plain_logits(session.architecture(), *weights, all, {3, 4, 5})) {
      double total = 0;
      for (int token = 0; token < kAllowed; ++token) total += std::exp(logits[token] / kTemperature);
      expected *= std::exp(logits[all[at + 1]] / kTemperature) / total;
    }
    EXPECT_GT(expected, 5);
    misfit += std::pow(seen[text] - expected, 2) / expected;
  }
  return misfit;
}

TEST(Drafts, LeaveTheDistributionOfSampledTextAsItIs) {
  constexpr double kExceededOnceInAThousand = 54.05;  // with 26 degrees of freedom
  EXPECT_LT(misfit_of_sampled_texts(0), kExceededOnceInAThousand);
  // What comes of drawing again after a rejection without taking the drafted token out.
  EXPECT_GT(misfit_of_sampled_texts(std::log(2.5F)), kExceededOnceInAThousand);
}

TEST(ModelDrafter, GivesItsModelsLikeliestTokensWhateverBecameOfEarlierDrafts) {
  for (const char* family : {"llama", "gemma2", "qwen3_5", "lfm2"}) {
    const Config config = exact_config({tiny(family)});
    Session session(config);
    const auto executor = session.open_paged(config, with_draft_room(config, kDraftRoom), {24, 7});
    const auto drafter = make_model_drafter(*executor, {kTinyVocab, 80});
    const std::unique_ptr<WeightSource> weights = open_weights(session.model());
    std::array texts = {made_up_prompt(5, 1), made_up_prompt(9, 2)};
    for (uint64_t id = 0; id < texts.size(); ++id) drafter->add(id, texts[id]);
    size_t longest = 0;
    for (int round = 0; round < 12; ++round) {
      // The second sits out every third round.
      const std::vector<DraftWish> wishes = {{0, 4}, {1, 3}};
      Drafts drafts = drafter->draft(std::span(wishes).first(round % 3 == 2 ? 1 : 2));
      drafts.tokens.resize(2);
      for (uint64_t id = 0; id < texts.size(); ++id) {
        Tokens& draft = drafts.tokens[id];
        longest = std::max(longest, draft.size());
        EXPECT_EQ(draft.empty(), id == 1 && round % 3 == 2);
        Tokens all = texts[id];
        std::set<int> wanted;
        for (const int32_t token : draft) {
          wanted.insert(static_cast<int>(all.size()) - 1);
          all.push_back(token);
        }
        for (const auto& [at, logits] : plain_logits(session.architecture(), *weights, all, wanted))
          ASSERT_EQ(all[at + 1], argmax(logits)) << family << " in round " << round;
        const size_t accepted = std::min<size_t>(round % 5, draft.size());
        draft.push_back(0);
        draft.resize(accepted + 1);
        draft.back() = (draft.back() + 1) % kTinyVocab;
        for (const int32_t token : draft) drafter->append(id, texts[id].emplace_back(token));
      }
    }
    EXPECT_EQ(longest, 4);
  }
}

}  // namespace
}  // namespace stridewise::testing
