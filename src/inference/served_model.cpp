#include "inference/served_model.h"

#include <algorithm>
#include <functional>

#include "base/error.h"
#include "base/log.h"
#include "base/numbers.h"
#include "base/text.h"
#include "config/keys.h"
#include "inference/estimate.h"
#include "inference/tokens.h"

namespace stridewise {
namespace {

int64_t longest_sequence(const Config& config, const Model& model, int64_t most) {
  const Architecture& architecture = model.architecture;
  const int known = architecture.context();
  const int64_t given = config.integer("max_target_length");
  if (is_open(config, "max_target_length")) return std::min<int64_t>(known > 0 ? known : given, most);
  if (architecture.learned_positions > 0 && given > known)
    throw InputError("max_target_length={} is more than the {} learned positions of {}", given, known,
                     model.name);
  warn_past_trained_context(given, model);
  return given;
}

// By default, what usual sequences fill, within half of what the weights leave.
PoolShape choose_pool(const Config& config, ServedModel& served) {
  constexpr int64_t kMostPages = 1 << 20;
  const int64_t spare = served.session->available_bytes() - served.session->weight_sizes().bytes -
                        served.speculation->weight_bytes();
  const double limit = config.number("max_memory_gb") * 1e9;
  if (limit > static_cast<double>(spare))
    throw OutOfMemory("max_memory_gb asks for {}, and {} is available beside the weights", bytes_text(limit),
                      bytes_text(std::max<int64_t>(spare, 0)));
  const int64_t longest =
      ceil_div<int64_t>(longest_sequence(config, served.session->model(), INT32_MAX), kPageTokens);
  const int64_t slots = served.settings.slots;
  const int64_t filled =
      std::max(slots * std::min<int64_t>(longest, kUsualPages), std::min<int64_t>(slots, 2) * longest);
  const auto bytes_of = [&](int pages) {
    return pool_bytes(served.session->architecture(), served.settings, pages) +
           served.speculation->cache_bytes(pages);
  };
  const int pages = largest_fitting(
      static_cast<int>(limit < 0 ? std::min(filled, kMostPages) : kMostPages),
      [&](int tried) { return bytes_of(tried) <= (limit < 0 ? spare / 2 : static_cast<int64_t>(limit)); });
  served.cache_bytes = bytes_of(std::max(pages, 1));
  return pool_of(served.session->architecture(), served.settings, limit < 0 ? std::max(pages, 1) : pages);
}

void note_order_of_pages(const Config& config, const EngineSettings& settings) {
  if (!is_open(config, kPrefillOrderKeys.cache) && settings.prefill_orders() != settings.ar_orders())
    note("a page holds prompts and replies alike, so it takes {}, and not {}", kArOrderKeys.cache,
         kPrefillOrderKeys.cache);
}

void open_pages(const Config& config, ServedModel& served) {
  const PoolShape pool = choose_pool(config, served);
  const int64_t tokens = int64_t{pool.pages} * kPageTokens;
  served.longest = static_cast<int>(longest_sequence(config, served.session->model(), tokens));
  if (served.longest < 2 || served.longest > tokens) {
    throw InputError(
        "the cache holds {} tokens, and a sequence needs {}; raise max_memory_gb or lower max_target_length",
        tokens, std::max(served.longest, 2));
  }
  note_order_of_pages(config, served.settings);
  served.settings.ar_capacity = served.longest - served.settings.prefill_capacity;
  served.executor = served.session->open_paged(config, served.settings, pool);
  served.speculation->start(pool.pages, served.longest);
}

// Each sequence has a whole slot, which is one page where the model allows it.
void open_slots(const Config& config, ServedModel& served) {
  constexpr int kLongestByDefault = 2048;
  EngineSettings& settings = served.settings;
  if (config.number("max_memory_gb") >= 0)
    note("max_memory_gb has no effect on the xla back end, whose slots are allocated whole");
  served.longest = static_cast<int>(longest_sequence(config, served.session->model(), kLongestByDefault));
  note("compiling for requests of all lengths");
  settings.ar_capacity = served.longest - settings.prefill_capacity;
  served.cache_bytes = served.session->engine_bytes(settings).cache;
  served.executor = served.session->open_paged(config, settings, {settings.slots, served.longest});
  if (served.executor) return note_order_of_pages(config, settings);

  note(
      "for a model with windows or states, the xla back end takes a prompt whole, whatever prefill_chunk "
      "says, and reuses no prefix");
  settings.prefill_capacity = settings.ar_capacity = served.longest;  // for the longest prompt or reply
  settings.planned_length = 0;  // the scheduler prefills a sequence again when it becomes long
  served.executor = executor_over_slots(served.session->open(config, settings), settings,
                                        served.session->architecture().short_context());
}

}  // namespace

ServedModel open_served_model(const Config& given, int sequences) {
  const bool on_cpu = !choose_plugin(given);
  const Overrides fast_settings = on_cpu ? fast_cpu_settings(given) : Overrides();
  Overrides chosen = fast_settings;
  if (is_open(given, "per_device_batch_size"))
    chosen.emplace_back("per_device_batch_size", std::to_string(on_cpu ? sequences : std::min(sequences, 8)));
  const Config config = given.with(chosen);

  ServedModel served{fast_settings, std::make_unique<Session>(config), open_tokenizer(config)};
  served.settings =
      run_settings(config.with({{"max_prefill_predict_length", "1"}, {"max_target_length", "2"}}));
  served.speculation = std::make_unique<Speculation>(given, DraftMethod::lookup, *served.session,
                                                     *served.tokenizer, served.settings.slots);
  served.settings.draft_room = served.speculation->room();
  (on_cpu ? open_pages : open_slots)(config, served);
  if (is_open(given, "max_target_length"))
    chosen.emplace_back("max_target_length", std::to_string(served.longest));
  if (!chosen.empty())
    note("chosen: {}",
         join(chosen, " ", [](const auto& setting) { return setting.first + '=' + setting.second; }));
  note("speculation: {}", served.speculation->description());
  return served;
}

}  // namespace stridewise
