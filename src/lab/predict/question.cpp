#include "lab/predict/question.h"

#include <algorithm>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "config/keys.h"
#include "engine/quantization_rules.h"
#include "lab/load/dataset.h"

namespace stridewise::predict {
namespace {

bool is_given(const Config& config, std::string_view key) { return config.origin(key) != Origin::builtin; }

bool is_this_machine(const Machine& machine) { return machine.chip.family == ChipFamily::processor; }

WeightSettings planned_weights(const Config& config) {
  const std::string quantization = config.text("quantization");
  const bool is_planned = is_only_planned(quantization);
  WeightSettings weights = weight_settings(is_planned ? config.with({{"quantization", ""}}) : config);
  weights.quantization = quantization;
  // MaxText's files hold float32 for training, and nobody serves in that.
  if (!config.demanded("weight_dtype")) weights.weight_dtype = ElementType::bf16;
  return weights;
}

std::optional<double> cache_bytes_of(const Config& config) {
  if (!is_given(config, "quantize_kvcache") && !config.demanded("dtype")) return std::nullopt;
  if (!config.flag("quantize_kvcache")) return config.text("dtype") == "float32" ? 4 : 2;
  const std::vector<std::string> types = config.list("kv_quant_dtype");
  return 1 - 0.5 * static_cast<double>(std::ranges::count(types, "int4")) /
                 static_cast<double>(std::max<size_t>(types.size(), 1));
}

Traffic traffic_of(const Config& config, const load::Workload& workload) {
  Traffic traffic = {.prompt_tokens = static_cast<double>(workload.prompt_tokens),
                     .output_tokens = static_cast<double>(workload.output_tokens),
                     .shared_prefix = workload.shared_prefix,
                     .is_open = workload.pressure.request_rate > 0};
  if (config.integer("requests") > 0 && (traffic.is_open || config.integer("concurrency") == 0)) {
    warn("requests has no effect on plan without concurrency, or beside request_rate");
  } else if (config.integer("requests") > 0) {
    traffic.waves = static_cast<double>(workload.pressure.requests) / workload.pressure.concurrency;
  }
  if (workload.dataset_file.empty()) return traffic;
  const load::MeanLengths lengths =
      load::mean_lengths(load::read_dataset(workload.dataset_file), workload.output_tokens);
  traffic.prompt_tokens = lengths.prompt;
  if (!workload.is_output_given) traffic.output_tokens = lengths.output;
  note("the lengths are the means of {}, at {} bytes a token", workload.dataset_file, load::kBytesPerToken);
  return traffic;
}

void check_lengths(const Question& question) {
  const double tokens = question.traffic.prompt_tokens + question.traffic.output_tokens;
  const int longest = question.model.architecture.context();
  if (longest > 0 && tokens > longest)
    warn("a request of {:.0f} tokens is longer than the {} that the model was made for", tokens, longest);
}

Prices prices_of(const Config& config, const std::vector<Machine>& machines) {
  const double price = config.number("price_per_hour");
  const std::string file = config.text("price_file");
  if (!file.empty() && price > 0)
    throw InputError("price_per_hour and price_file both give prices; leave one out");
  if (!file.empty()) return read_prices(file);
  Prices prices;
  for (const Machine& machine : machines) {
    if (price > 0) prices.emplace(machine.chip.name, price);
  }
  if (prices.size() > 1)
    warn("price_per_hour={:g} is taken for every chip; price_file gives each its own", price);
  return prices;
}

// A machine that was named must do. Of all the known ones, those that cannot are passed over.
void keep_possible_machines(Question& question, bool are_named) {
  std::erase_if(question.machines, [&](const Machine& machine) {
    const std::string_view chip = machine.chip.name;
    const bool runs = engine_runs_on(question.engine, machine.chip);
    const bool has_type = !is_this_machine(machine) || !is_only_planned(question.weights.quantization);
    const bool is_priced = question.prices.empty() || question.prices.contains(chip);
    if (!are_named) return !runs || !is_priced;
    if (!runs)
      throw InputError("plan has no engine={} on {}; leave engine out, or name another target",
                       question.engine, chip);
    if (!has_type)
      throw InputError("the CPU kernels have no quantization={}; use int8 or int4",
                       question.weights.quantization);
    if (!is_priced) throw InputError("price_file has no price for {}; add one", chip);
    return false;
  });
  if (question.machines.empty())
    throw InputError("price_file names no accelerator that this plan can use; add one, or name a target");
}

void read_calibration(const Config& config, Question& question) {
  const std::string file = config.text("calibration_file");
  const std::string named = config.text("calibration_target");
  if (file.empty()) {
    if (!named.empty())
      throw InputError("calibration_target needs calibration_file, the loads that ran there");
    return;
  }
  if (named.empty() && (config.text("target").empty() || question.machines.size() > 1))
    throw InputError(
        "calibration_file needs the machine that it was measured on, as in calibration_target=h100-1");
  Machine& machine = question.measured_machine =
      named.empty() ? question.machines.front() : machine_named(named);
  const auto same = std::ranges::find(question.machines, machine.chip.name,
                                      [](const Machine& one) { return one.chip.name; });
  if (same == question.machines.end())
    throw InputError("loads on {} correct only that chip, and this plan leaves it out", machine.chip.name);
  machine = {same->chip, machine.devices > 0 ? machine.devices : usual_sizes(machine.chip).front()};
  question.measured = read_measured_loads(file);
}

}  // namespace

Question question_of(const Config& config) {
  const load::Workload workload = load::workload_of(config);
  Question question = {
      .machines = machines_named(config.text("target")),
      .engine = config.text("engine"),
      .weights = planned_weights(config),
      .is_precision_given = is_given(config, "quantization") || config.demanded("weight_dtype"),
      .cache_bytes = cache_bytes_of(config),
      .expert_parallel = static_cast<int>(config.integer("expert_parallel")),
      .traffic = traffic_of(config, workload),
      .concurrency = static_cast<int>(config.integer("concurrency")),
      .request_rate = config.number("request_rate"),
      .targets = workload.targets};
  if (config.text("model").empty() && config.text("load_parameters_path").empty() &&
      !is_given(config, "model_name") && !is_given(config, "base_emb_dim"))
    throw InputError(
        "plan needs a model: model=ID, a folder with a config.json, or a preset such as "
        "model_name=llama3.1-8b");
  question.model = find_model(config);
  if (config.demanded("weight_dtype")) {  // it widens a quantized release too
    question.model.tensor_types.clear();
    question.model.stored_type = float_type_named(config.text("weight_dtype"));
  }
  check_lengths(question);
  const int experts =
      question.model.architecture.most([](const LayerSpec& layer) { return layer.experts.count; });
  if (question.expert_parallel > std::max(experts, 1))
    throw InputError("expert_parallel={} is too many: {} has {}", question.expert_parallel,
                     question.model.name, count_text(experts, "expert"));

  const bool are_named = !config.text("target").empty();
  question.prices = prices_of(config, question.machines);
  keep_possible_machines(question, are_named);
  question.is_one_point = are_named && question.machines.size() == 1 && !question.targets.are_set() &&
                          (question.concurrency > 0 || question.request_rate > 0);
  question.is_count_open = question.machines.front().devices == 0;
  for (Machine& machine : question.machines) {
    if (question.is_one_point && machine.devices == 0) machine.devices = usual_sizes(machine.chip).front();
    if (is_this_machine(machine))
      machine.chip = measure_this_machine(question.weights.isa, thread_count(config));
  }
  if (std::ranges::none_of(question.machines, is_this_machine) &&
      (config.demanded("threads") || config.demanded("isa")))
    warn("threads and isa have no effect on plan without target={}", kThisMachine);
  read_calibration(config, question);
  return question;
}

Precision precision_on(const Question& question, const Chip& chip,
                       const std::optional<std::string>& quantization) {
  const bool is_processor = chip.family == ChipFamily::processor;
  WeightSettings weights = question.weights;
  std::optional<std::string> chosen = quantization;
  if (!chosen && is_processor && !question.is_precision_given && is_float(question.model.stored_type))
    chosen = "int8";  // as `serve` does
  if (chosen) {
    weights.quantization = *chosen;
    weights.rules = uniform_rules(is_only_planned(*chosen) ? "" : *chosen);
  }
  Precision precision =
      is_processor ? own_precision(question.model, weights) : precision_of(question.model, weights);
  // On accelerators, whoever narrows the weights mostly narrows the cache too.
  const bool is_narrow = !weights.quantization.empty() || !is_float(question.model.stored_type);
  precision.cache_bytes = question.cache_bytes.value_or(is_narrow && !is_processor ? 1 : 2);
  return precision;
}

}  // namespace stridewise::predict
