#include "lab/search/tuning/choices.h"

#include <algorithm>
#include <set>
#include <utility>

#include "base/error.h"
#include "base/host.h"
#include "base/text.h"
#include "config/keys.h"
#include "lab/measure/points.h"

namespace stridewise {
namespace {

// Orders that give the same bytes are one candidate, and `own` stands for those like it.
std::vector<std::string> distinct_orders(std::span<const AxisOrder> orders, const BenchSetup& start,
                                         const AxisOrder& own) {
  const auto bytes_of = [&](const AxisOrder& order) {
    return axes_that_matter(order, start.settings.slots, start.architecture().kv_heads());
  };
  std::set<std::vector<int>> seen;
  std::vector<std::string> values;
  for (const AxisOrder& order : orders) {
    if (seen.insert(bytes_of(order)).second)
      values.push_back(order_text(bytes_of(order) == bytes_of(own) ? own : order));
  }
  return values;
}

Choice cache_choice(const BenchSetup& start, const OrderKeys& names, const CacheOrders& own) {
  Choice choice = choice_of_key(names.cache, distinct_orders(orders_by_promise(), start, own.keys));
  for (Overrides& option : choice.options) {
    if (own.are_apart()) option.insert(option.end(), {{names.keys, ""}, {names.values, ""}});
  }
  return choice;
}

// For the keys of the caches, or for their values: the orders that keep a head of a slot in one piece.
Choice part_choice(const BenchSetup& start, const char* OrderKeys::*part) {
  constexpr std::array<AxisOrder, 4> kOrders = {{{0, 2, 3, 1}, {0, 2, 1, 3}, {2, 0, 3, 1}, {2, 0, 1, 3}}};
  std::vector<std::string> keys = {kPrefillOrderKeys.*part};
  if (start.plan.cache_fill > start.settings.prefill_capacity) keys.emplace_back(kArOrderKeys.*part);
  Choice choice{.name = join(keys, " and ")};
  for (const std::string& order : distinct_orders(kOrders, start, kOrders.front())) {
    Overrides& option = choice.options.emplace_back();
    for (const std::string& key : keys) option.emplace_back(key, order);
  }
  return choice;
}

// A core's second thread may help or not. Memory may be saturated by fewer threads than there are cores.
Choice thread_choice() {
  const int cores = usable_cores();
  std::vector<std::string> values;
  for (const int count :
       std::set<int, std::greater<>>{cores, default_threads(), cores * 3 / 4, cores / 2, cores / 4}) {
    if (count > 0) values.push_back(std::to_string(count));
  }
  return choice_of_key("threads", values);
}

Choice attention_choice(const BenchSetup& start, const EngineInfo& engine) {
  std::vector<std::string> kernels = {"dot_product", "flash"};
  if (engine.device.find("NVIDIA") != std::string::npos) kernels.emplace_back("cudnn_flash_te");
  if (start.settings.attention == AttentionChoice::autoselected) {
    std::erase_if(kernels,
                  [&](const std::string& name) { return engine.attention_kernel.starts_with(name); });
  }
  return choice_of_key("attention", kernels);
}

// A cache that the timed call leaves empty would get its order by chance.
std::vector<Choice> cache_choices(const BenchSetup& start) {
  if (!start.plan.generate) return {cache_choice(start, kPrefillOrderKeys, start.settings.prefill_orders())};
  const int prefilled = std::min(start.plan.cache_fill, start.settings.prefill_capacity);
  const int generated = start.plan.cache_fill - prefilled;
  std::vector<Choice> choices;
  if (prefilled > 0)
    choices.push_back(cache_choice(start, kPrefillOrderKeys, start.settings.prefill_orders()));
  if (generated > 0) choices.push_back(cache_choice(start, kArOrderKeys, start.settings.ar_orders()));
  if (generated > prefilled) std::ranges::reverse(choices);
  return choices;
}

}  // namespace

bool Choice::sets(std::string_view key) const {
  return std::ranges::any_of(options, [&](const Overrides& option) {
    return std::ranges::count(option, key, &Overrides::value_type::first) > 0;
  });
}

Overrides merged(Overrides base, const Overrides& change) {
  for (const auto& [key, value] : change) {
    const auto found = std::ranges::find(base, key, &Overrides::value_type::first);
    if (found == base.end()) {
      base.emplace_back(key, value);
    } else {
      found->second = value;
    }
  }
  return base;
}

Choice crossed(const Choice& first, const Choice& second) {
  Choice both{.name = first.name.empty() ? second.name : first.name + " and " + second.name};
  for (const Overrides& outer : first.options) {
    for (const Overrides& inner : second.options) both.options.push_back(merged(outer, inner));
  }
  return both;
}

Choice choice_of_key(const std::string& key, const std::vector<std::string>& values) {
  Choice choice{.name = key};
  for (const std::string& value : values) choice.options.push_back({{key, value}});
  return choice;
}

Choice including_start(Choice choice, const Config& config) {
  Overrides own = choice.options.front();
  for (auto& [key, value] : own) value = config.text(key);
  // Spelled out, the default would make a loaded model leave its file's type.
  if (config.origin("weight_dtype") == Origin::builtin) {
    std::erase_if(own, [](const auto& setting) { return setting.first == "weight_dtype"; });
  }
  std::erase(choice.options, own);
  choice.options.insert(choice.options.begin(), own);
  return choice;
}

std::vector<Choice> given_choices(const Config& config) {
  std::vector<Choice> choices;
  for (const SweepAxis& axis : config.sweep_axes()) {
    if (axis.key == "run_name" || axis.key == "base_output_directory" || axis.key.starts_with("inference_")) {
      throw InputError("{} belongs to the whole search and cannot be tuned; give it one value", axis.key);
    }
  }
  for (AxisGroup& group : axis_groups(config)) choices.push_back({group.name, std::move(group.steps)});
  return choices;
}

bool sizes_the_work(const Choice& choice) {
  return choice.sets("per_device_batch_size") || choice.sets("max_target_length") ||
         choice.sets("max_prefill_predict_length") || choice.sets("cache_fill");
}

std::vector<AxisOrder> orders_by_promise() {
  std::vector<AxisOrder> orders = all_axis_orders();
  const auto is_long = [](int axis) { return axis == kSequenceAxis || axis == kDimAxis; };
  std::ranges::stable_sort(
      orders, {}, [&](const AxisOrder& order) { return std::pair(!is_long(order[3]), !is_long(order[2])); });
  return orders;
}

bool has_no_effect(const Choice& choice, const EngineInfo& engine) {
  return std::ranges::all_of(choice.options.back(), [&](const auto& setting) {
    return std::ranges::count(engine.no_effect, setting.first) > 0;
  });
}

BuiltInChoices built_in_choices(const BenchSetup& start, const EngineInfo& engine,
                                const std::vector<Choice>& given) {
  const auto worth_racing = [&](std::vector<Choice> choices) {
    std::erase_if(choices, [&](const Choice& choice) {
      return has_no_effect(choice, engine) ||
             std::ranges::any_of(given, [&](const Choice& other) { return other.sets(choice.name); });
    });
    return choices;
  };
  BuiltInChoices choices = {
      .before_caches = worth_racing({thread_choice()}),
      .caches = worth_racing(cache_choices(start)),
      .after_caches = worth_racing({attention_choice(start, engine),
                                    choice_of_key("compute_axis_order", {"0,1,2,3", "0,2,1,3"}),
                                    choice_of_key("reshape_q", {"False", "True"})})};
  const bool orders_are_given = std::ranges::any_of(given, [](const Choice& choice) {
    return is_cache_order_key(choice.name) && !choice.sets("compute_axis_order");
  });
  if (start.plan.generate && start.plan.cache_fill > 0 && !orders_are_given) {
    choices.after_caches.insert(choices.after_caches.begin(), {part_choice(start, &OrderKeys::keys),
                                                               part_choice(start, &OrderKeys::values)});
  }
  return choices;
}

}  // namespace stridewise
