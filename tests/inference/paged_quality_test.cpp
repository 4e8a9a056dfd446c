// What 8 bits lose in paged steps, against what they lose in a plain run. Both read a known text.
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "engine/scheduler.h"
#include "inference/logits.h"
#include "inference/session.h"
#include "support/configs.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

using LogitList = std::vector<std::vector<float>>;
constexpr int kPrompt = 250;  // more than one step takes
constexpr int kScored = 96;

LogitList plain_run(Session& session, const Config& config, std::span<const int32_t> text) {
  const auto engine = session.open(config.with({{"per_device_batch_size", "1"}}));
  const auto prefix = engine->make_prefix();
  engine->prefill(text.first(kPrompt), *prefix);
  engine->insert(*prefix, 0);
  LogitList rows = {{prefix->logits().begin(), prefix->logits().end()}};
  for (int i = kPrompt; rows.size() < kScored; ++i) {
    engine->set_next_token(0, text[i]);
    engine->generate();
    rows.emplace_back(engine->logits(0).begin(), engine->logits(0).end());
  }
  return rows;
}

// The logits of the last text, which is the youngest sequence.
LogitList paged_run(Executor& executor, Scheduler& scheduler,
                    const std::vector<std::vector<int32_t>>& texts) {
  for (size_t id = 0; id < texts.size(); ++id)
    scheduler.add(id, {texts[id].begin(), texts[id].begin() + kPrompt}, kPrompt - 1);
  std::vector<LogitList> rows(texts.size());
  for (StepPlan plan; !(plan = scheduler.next_step()).ids.empty();) {
    for (const PageCopy& copy : plan.copies) executor.copy_page(copy);
    executor.step(plan.pieces);
    for (int i = 0; i < std::ssize(plan.ids); ++i) {
      if (plan.pieces[i].wanted == 0) continue;
      LogitList& own = rows[plan.ids[i]];
      own.emplace_back(executor.logits(i, 0).begin(), executor.logits(i, 0).end());
      own.size() == kScored ? scheduler.remove(plan.ids[i])
                            : scheduler.append(plan.ids[i], texts[plan.ids[i]][kPrompt + own.size() - 1]);
    }
  }
  return rows.back();
}

TEST(RealModelPagedSteps, At8BitsLoseNoMoreThanAPlainRun) {
  SKIP_WITHOUT_SHARED();
  const Json reference = read_json(shared_path("reference/SmolLM2-135M-Instruct.json"));
  const auto texts = reference["wikitext"]["tokens"].get<std::vector<std::vector<int32_t>>>();
  const Config config =
      config_of({"model=" + reference["model"].get<std::string>(), "quantization=int8", "dtype=float16",
                 "per_device_batch_size=2", "max_prefill_predict_length=250", "max_target_length=350"});
  Session exact_session(exact_mode(config));
  const LogitList exact = plain_run(exact_session, exact_mode(config), texts[0]);
  const auto mean_kl = [&](const char* name, const LogitList& rows) {
    LogitDistance distance;
    for (size_t i = 0; i < exact.size(); ++i) distance.add(exact[i], rows.at(i));
    RecordProperty(name, std::to_string(distance.mean_kl()));
    return distance.mean_kl();
  };
  Session session(config);
  const double most =
      1.5 * mean_kl("plain", plain_run(session, config, texts[0]));  // rounding's own luck is about a fifth
  const auto executor = session.open_paged(config, run_settings(config), {19, 32});
  Scheduler scheduler(executor->limits());
  EXPECT_LT(mean_kl("alone", paged_run(*executor, scheduler, {texts[0]})), most);
  EXPECT_LT(mean_kl("reused", paged_run(*executor, scheduler, {texts[0]})), most);
  scheduler = Scheduler(executor->limits());
  EXPECT_LT(mean_kl("crowded", paged_run(*executor, scheduler, {texts[1], texts[0]})), most);
  EXPECT_GT(scheduler.load().times_set_aside, 0);
}

}  // namespace
}  // namespace stridewise::testing
