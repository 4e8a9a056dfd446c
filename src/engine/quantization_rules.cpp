#include "engine/quantization_rules.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/log.h"

namespace stridewise {
namespace {

constexpr std::string_view kDefaultsEntry = "__default__";

/// An MLP without a gate calls its one input matrix `wi`.
constexpr auto kModules = std::to_array<std::pair<Role, std::string_view>>({
    {Role::query, "self_attention/query"},
    {Role::key, "self_attention/key"},
    {Role::value, "self_attention/value"},
    {Role::attention_out, "self_attention/out"},
    {Role::gate, "mlp/wi_0"},
    {Role::up, "mlp/wi_1"},
    {Role::up, "mlp/wi"},
    {Role::down, "mlp/wo"},
    {Role::expert_gate, "mlp/wi_0"},
    {Role::expert_up, "mlp/wi_1"},
    {Role::expert_up, "mlp/wi"},
    {Role::expert_down, "mlp/wo"},
    {Role::attention_gate, "self_attention/query"},
    {Role::query_down, "self_attention/wq_a"},
    {Role::rotary_query, "self_attention/query"},
    {Role::latent, "self_attention/wkv_a"},
    {Role::key_up, "self_attention/wkv_b"},
    {Role::value_up, "self_attention/wkv_b"},
    {Role::mixer_in, "self_attention/in_proj"},
    {Role::mixer_gate, "self_attention/in_proj"},
    {Role::side_gate, "per_layer_input_gate"},
    {Role::side_out, "per_layer_projection"},
});

const pcre2_code* compiled_pattern(const std::string& pattern) {
  static std::mutex mutex;
  static std::map<std::string, std::shared_ptr<pcre2_code>> patterns;
  const std::scoped_lock lock(mutex);
  if (const auto known = patterns.find(pattern); known != patterns.end()) return known->second.get();
  int status = 0;
  PCRE2_SIZE offset = 0;
  pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern.data()), pattern.size(),
                                   PCRE2_ANCHORED | PCRE2_ENDANCHORED, &status, &offset, nullptr);
  if (code == nullptr)
    throw InputError("it is not a regular expression such as .*/query, from byte {} on", offset);
  return patterns.emplace(pattern, std::shared_ptr<pcre2_code>(code, pcre2_code_free)).first->second.get();
}

bool matches_whole(const pcre2_code* pattern, std::string_view path) {
  constexpr uint32_t kMostMatchingSteps = 10'000;
  const std::shared_ptr<pcre2_match_data> match(pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const std::shared_ptr<pcre2_match_context> context(pcre2_match_context_create(nullptr),
                                                     pcre2_match_context_free);
  pcre2_set_match_limit(context.get(), kMostMatchingSteps);
  const int status = pcre2_match(pattern, reinterpret_cast<PCRE2_SPTR>(path.data()), path.size(), 0, 0,
                                 match.get(), context.get());
  if (status >= PCRE2_ERROR_NOMATCH) return status >= 0;
  throw InputError("a pattern takes more than {} steps to match, the limit; use fewer repeats",
                   kMostMatchingSteps);
}

/// A layer's name has no number under MaxText's `scan_layers`, so both spellings are tried.
bool rule_matches(const std::string& pattern, Role role, int layer) {
  if (pattern == kEveryModule) return true;
  const pcre2_code* code = compiled_pattern(pattern);
  return std::ranges::any_of(kModules, [&](const auto& module) {
    return module.first == role &&
           (matches_whole(code, fmt::format("decoder/layers_{}/{}", layer, module.second)) ||
            matches_whole(code, fmt::format("decoder/layers/{}", module.second)));
  });
}

// Returns whether it matches any matrix.
bool check_pattern(const std::string& pattern, const std::string& place) {
  constexpr int kDeepestModel = 256;
  try {
    for (int layer = 0; layer < kDeepestModel; ++layer) {
      for (const auto& module : kModules) {
        if (rule_matches(pattern, module.first, layer)) return true;
      }
    }
  } catch (const InputError& error) {
    throw InputError("{}: {}", place, error.what());
  }
  warn("{} matches no matrix; it must match a whole path such as decoder/layers_0/self_attention/query",
       place);
  return false;
}

/// A number, quoted or not; 0 for anything else.
double number_in(const Json& value) {
  const Json bare = value.is_string() ? try_parse_json(value.get<std::string>(), "a rule's field") : value;
  return bare.is_number() ? bare.get<double>() : 0;
}

MatrixQuantization with_fields(MatrixQuantization result, const Json& fields, const std::string& place) {
  if (!fields.is_object()) throw InputError(R"({} should hold fields, as in {{"w_bits": 8}})", place);
  for (const auto& field : fields.items()) {
    const std::string& name = field.key();
    const Json& value = field.value();
    const double number = number_in(value);
    const auto require = [&](bool holds, std::string_view allowed) {
      if (!holds)
        throw InputError("{}: {} of {} is not supported; use {}", place, name, dump_json(value), allowed);
    };
    if (name == "w_bits" || name == "bits") {
      require(value.is_null() || number == 4 || number == 8, "4, 8 or null");
      result.weight_bits = static_cast<int>(number);
    } else if (name == "a_bits") {
      require(value.is_null() || number == 8, "8 or null");
      result.activation_bits = static_cast<int>(number);
    } else if (name == "w_scale" || name == "scale") {
      require(number >= 1e-6, "a share above 0, such as 0.9");
      result.weight_clip = static_cast<float>(std::min(number, 1.0));  // as MaxText, which clips only below 1
    } else if (name == "a_scale") {
      require(number >= 1, "1.0");
    } else if (name == "tile_size") {
      require(number == std::trunc(number) && (number == -1 || (number >= 1 && number < 1e9)),
              "-1 or a length");
      result.tile_size = static_cast<int>(number);
    } else {
      throw InputError("{}: unknown field {}; use w_bits, a_bits, w_scale, a_scale or tile_size", place,
                       name);
    }
  }
  return result;
}

/// Files from before `w_bits` have no defaults entry: whatever they leave unsaid is 8-bit weights.
bool has_early_fields(const Json& file) {
  return !file.contains(kDefaultsEntry) && std::ranges::none_of(file, [](const Json& fields) {
    return fields.contains("w_bits") || fields.contains("a_bits") || fields.contains("w_scale") ||
           fields.contains("a_scale");
  });
}

}  // namespace

std::vector<QuantizationRule> read_quantization_rules(const fs::path& path) {
  const Json file = read_json(path, kLargestJsonSettings);
  if (!file.is_object() || file.empty()) {
    throw InputError(R"({} holds no rules; write them as {{"__default__": {{"w_bits": 8}}}})", path.string());
  }
  constexpr size_t kMostRules = 2000;
  if (file.size() > kMostRules)
    throw InputError("{} has more than {} rules, the limit; let one pattern cover several", path.string(),
                     kMostRules);
  const auto place_of = [&](std::string_view entry) {
    return fmt::format("{}: \"{}\"", path.string(), entry);
  };
  MatrixQuantization defaults{.weight_bits = has_early_fields(file) ? 8 : 0};
  if (file.contains(kDefaultsEntry))
    defaults = with_fields(defaults, file.at(kDefaultsEntry), place_of(kDefaultsEntry));

  std::vector<QuantizationRule> rules = {{std::string(kEveryModule), defaults}};
  constexpr int kMostIdleRules = 100;  // each has been tried on every path
  int idle_rules = 0;
  for (const auto& entry : file.items()) {
    if (entry.key() == kDefaultsEntry) continue;
    rules.push_back({entry.key(), with_fields(defaults, entry.value(), place_of(entry.key()))});
    if (!check_pattern(entry.key(), place_of(entry.key())) && ++idle_rules > kMostIdleRules)
      throw InputError("{} has more than {} rules that match no matrix, the limit; remove them",
                       path.string(), kMostIdleRules);
  }
  for (const auto& [pattern, quantization] : rules) {
    if (quantization.activation_bits != 0 && quantization.weight_bits == 0) {
      throw InputError("{}: a_bits without w_bits is not supported; add w_bits", place_of(pattern));
    }
  }
  return rules;
}

MatrixQuantization quantization_of(const WeightSettings& settings, const TensorId& id) {
  if (!is_projection(id)) return {};
  for (size_t i = settings.rules.size(); i-- > 0;) {
    if (rule_matches(settings.rules[i].pattern, id.role, id.layer)) return settings.rules[i].quantization;
  }
  return {};
}

}  // namespace stridewise
