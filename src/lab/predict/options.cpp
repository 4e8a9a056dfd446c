#include "lab/predict/options.h"

#include <algorithm>
#include <cmath>
#include <map>

#include "base/error.h"
#include "base/log.h"

namespace stridewise::predict {
namespace {

constexpr double kRounding = 1e-6;
constexpr double kMostMachines = 1e5;
constexpr double kAsGood = 0.98;  // a larger batch that gains less only makes tokens wait

double overrun_of(const load::Targets& targets, const Prediction& prediction) {
  constexpr double kShortest = 1e-9;
  const auto over = [](double time, std::optional<double> target) {
    return target ? time / (*target + kShortest) : 0;
  };
  return std::max(over(prediction.ttft_ms, targets.ttft_ms), over(prediction.tpot_ms, targets.tpot_ms));
}

std::string limit_at(const Question& question, const Prediction& prediction, double most) {
  if (prediction.in_flight >= most) return most < kMostInFlight ? "memory" : "cap";
  const double of_later_tokens = overrun_of({.tpot_ms = question.targets.tpot_ms}, prediction);
  return of_later_tokens >= overrun_of(question.targets, prediction) ? "tpot" : "ttft";
}

/// Sets the load of an option whose replica is chosen. With `may_add_machines`, as many are taken as the
/// question's load needs.
void put_under_load(const Question& question, bool may_add_machines, Option& option) {
  const Traffic& traffic = question.traffic;
  const auto at = [&](double in_flight) {
    return predict(option.replica, option.factors, traffic, in_flight);
  };
  const double room = room_for_requests(option.replica, traffic);
  const double most = room >= 1 ? std::min<double>(room, kMostInFlight) : traffic.is_open ? kMostInFlight : 1;
  const double largest =
      largest_load(most, [&](double load) { return overrun_of(question.targets, at(load)) <= 1; });
  const Prediction fullest = at(traffic.is_open ? largest : std::floor(largest));

  const int on_a_machine = option.machine_devices / option.replica.devices;
  const double needed = traffic.is_open ? question.request_rate / fullest.requests_per_second
                                        : question.concurrency / fullest.in_flight;
  if (may_add_machines && room >= 1 && overrun_of(question.targets, fullest) <= 1)
    option.machines = static_cast<int>(std::clamp(std::ceil(needed / on_a_machine), 1.0, kMostMachines));
  option.replicas = option.machines * on_a_machine;

  double requests_per_second = 0;
  if (traffic.is_open) {
    const double allowed =
        question.concurrency > 0 ? 1 + static_cast<double>(question.concurrency) / option.replicas : most;
    option.prediction = predict_at_rate(option.replica, option.factors, traffic,
                                        question.request_rate / option.replicas, std::min(allowed, most));
    requests_per_second = option.prediction.requests_per_second * option.replicas;
    const Prediction& found = option.prediction;
    option.concurrency =
        requests_per_second * (found.ttft_ms + (traffic.output_tokens - 1) * found.tpot_ms) / 1000;
    option.keeps_up = requests_per_second >= question.request_rate * (1 - 1e3 * kRounding);
  } else {
    option.concurrency = question.concurrency;
    if (question.concurrency == 0) {
      double batch = fullest.in_flight;
      while (batch >= 2 &&
             at(std::floor(batch / 2)).requests_per_second >= kAsGood * fullest.requests_per_second)
        batch = std::floor(batch / 2);
      option.limit = batch < fullest.in_flight ? "gain" : limit_at(question, fullest, most);
      option.concurrency = batch * option.replicas;
    }
    option.prediction = at(std::ceil(option.concurrency / option.replicas));
    requests_per_second =
        option.prediction.requests_per_second * option.concurrency / option.prediction.in_flight;
  }
  option.output_tokens_per_second = requests_per_second * traffic.output_tokens;
  option.bytes_per_device = bytes_with(option.replica, traffic, std::floor(option.prediction.in_flight));
  option.fits = option.prediction.in_flight <= room;
  option.overrun =
      std::max(overrun_of(question.targets, option.prediction),
               option.keeps_up ? 0 : question.request_rate / std::max(requests_per_second, kRounding));
}

/// The sizes of replica on a machine, above `smaller`: those that a smaller machine has been tried with.
std::vector<int> replica_sizes(const Question& question, const ModelWork& work, int devices, int smaller) {
  if (question.is_one_point) return {devices};
  std::vector<int> sizes;
  for (int size = smaller + 1; size <= devices; ++size) {
    if (devices % size == 0 && work.query_heads % size == 0) sizes.push_back(size);
  }
  return sizes;
}

std::vector<int> expert_spreads(const Question& question, const ModelWork& work, int devices) {
  const int given = question.expert_parallel;
  if (given > 0) return devices % given == 0 ? std::vector{given} : std::vector<int>{};
  const bool may_spread =
      !question.is_one_point && devices > 1 && work.experts.count > 0 && work.experts.count % devices == 0;
  return may_spread ? std::vector{1, devices} : std::vector{1};
}

struct Search {
  const Question& question;
  Plan plan;
  std::string measured_weights;

  void calibrate_by_own_rows() {
    const Machine& machine = question.measured_machine;
    const Precision precision = precision_on(question, machine.chip, std::nullopt);
    const Replica replica = {machine.chip, model_work(question.model.architecture, precision),
                             machine.devices, std::max(question.expert_parallel, 1)};
    if (room_for_requests(replica, question.measured.front().traffic) < 1) {
      throw InputError(
          "the model at {} does not fit on {}, so the loads ran otherwise; give their quantization and "
          "calibration_target",
          precision.name, machine_name(machine.chip, machine.devices));
    }
    measured_weights = precision.name;
    warn_if_measured_otherwise(question.measured, question.model.name, precision.name, machine.chip);
    plan.calibration = calibrate(replica, factors_for(replica, question.engine), question.measured);
  }

  Factors factors_of(const Option& option) const {
    const Factors factors = factors_for(option.replica, question.engine);
    const Machine& measured = question.measured_machine;
    if (!plan.calibration || option.replica.chip.name != measured.chip.name) return factors;
    return calibrated(factors, *plan.calibration,
                      option.replica.devices == measured.devices && option.weights == measured_weights);
  }

  // Larger machines than one host are tried only while nothing smaller has been good.
  void try_sizes(const Machine& machine, const Precision& precision, const ModelWork& work) {
    bool has_good = false;
    int smaller = 0;
    for (const int devices : machine.devices > 0 ? std::vector{machine.devices} : usual_sizes(machine.chip)) {
      if (has_good && devices > kGpusInAHost) break;
      for (const int size : replica_sizes(question, work, devices, smaller)) {
        for (const int spread : expert_spreads(question, work, size)) {
          Option option = {.machine_devices = devices,
                           .quantization = precision.quantization,
                           .weights = precision.name,
                           .replica = {machine.chip, work, size, spread}};
          option.factors = factors_of(option);
          put_under_load(question, machine.devices == 0, option);
          const auto price = question.prices.find(machine.chip.name);
          if (price != question.prices.end()) option.cost_per_hour = price->second * option.devices();
          has_good |= option.is_good();
          plan.options.push_back(std::move(option));
        }
      }
      smaller = devices;
    }
  }

  void try_machines() {
    std::map<std::pair<std::optional<std::string>, bool>, ModelWork> works;  // accelerators share theirs
    for (const Machine& machine : question.machines) {
      const bool is_processor = machine.chip.family == ChipFamily::processor;
      std::vector<std::optional<std::string>> quantizations = {std::nullopt};
      if (!question.is_precision_given && !question.is_one_point) {
        const std::vector<std::string> usual = usual_quantizations(question.model, machine.chip);
        quantizations.assign(usual.begin(), usual.end());
      }
      for (const std::optional<std::string>& quantization : quantizations) {
        const Precision precision = precision_on(question, machine.chip, quantization);
        const auto [entry, is_new] = works.try_emplace({quantization, is_processor});
        if (is_new) entry->second = model_work(question.model.architecture, precision);
        try_sizes(machine, precision, entry->second);
      }
    }
  }
};

// Among good options, the cheapest. Among the rest, the one that misses by least.
auto rank_of(const Option& option) {
  const double overflow = option.fits ? 0 : option.bytes_per_device / usable_bytes(option.replica.chip);
  const double cost = std::round(std::log(cost_of(option)) / 1e-3);  // so that equal costs tie
  return std::tuple(overflow, option.is_good() ? 0 : option.overrun, cost, option.prediction.tpot_ms);
}

}  // namespace

Plan make_plan(const Question& question) {
  Search search = {question};
  if (!question.measured.empty()) search.calibrate_by_own_rows();
  search.try_machines();
  std::vector<Option>& options = search.plan.options;
  if (options.empty()) {
    throw InputError(
        "expert_parallel={} divides no number of devices that this plan could split the model among; lower "
        "it, or name a larger target",
        question.expert_parallel);
  }
  if (question.is_one_point && question.is_count_open && !options.front().is_good()) {
    Question of_any_size = question;
    of_any_size.is_one_point = false;
    of_any_size.machines.front().devices = 0;
    return make_plan(of_any_size);
  }
  search.plan.is_one_point = question.is_one_point;
  const Replica& first = options.front().replica;
  if (first.work.query_heads % first.devices != 0)
    warn("{} query heads do not divide among {} devices, which most engines refuse", first.work.query_heads,
         first.devices);
  if (std::ranges::any_of(options, &Option::is_good)) std::erase_if(options, std::not_fn(&Option::is_good));
  std::ranges::stable_sort(options, {}, rank_of);
  return std::move(search.plan);
}

double cost_of(const Option& option, double output_tokens_per_second) {
  return option.cost_per_hour.value_or(option.devices()) /
         (3600 * std::max(output_tokens_per_second, kRounding)) * 1e6;
}

std::string_view bound_of(const Option& option) {
  if (!option.fits) return "memory";
  constexpr std::array<std::string_view, term::count> kBounds = {
      "weights",  "arithmetic", "cache",    "arithmetic",    "weights",      "communication",
      "overhead", "overhead",   "overhead", "communication", "communication"};
  const Prediction& prediction = option.prediction;
  std::map<std::string_view, double> times = {{"prefill", prediction.tpot_ms - prediction.step_ms}};
  for (size_t index = 0; index < term::count; ++index)
    times[kBounds[index]] +=
        option.factors.step_scale * option.factors.terms[index] * prediction.step.ideal_ms[index];
  return std::ranges::max_element(times, {}, [](const auto& entry) { return entry.second; })->first;
}

std::vector<const Option*> leading_options(const Plan& plan) {
  constexpr size_t kScreenful = 13;
  constexpr size_t kNearest = 5;
  std::map<std::string_view, size_t> shown;
  for (const Option& option : plan.options) shown[option.replica.chip.name] = 0;
  const size_t lines = plan.options.front().is_good() ? kScreenful : kNearest;
  const size_t each = std::max<size_t>(lines / shown.size(), 1);
  std::vector<const Option*> leading;
  for (const Option& option : plan.options) {
    const bool repeats = std::ranges::any_of(leading, [&](const Option* better) {
      return better->target() == option.target() && better->weights == option.weights &&
             better->replica.devices == option.replica.devices;
    });
    if (!repeats && shown[option.replica.chip.name]++ < each && leading.size() < lines)
      leading.push_back(&option);
  }
  return leading;
}

}  // namespace stridewise::predict
