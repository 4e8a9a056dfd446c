#include "lab/rows/clean_row.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <cstring>
#include <nlohmann/json.hpp>
#include <string>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "lab/rows/old_names.h"

namespace stridewise {
namespace {

constexpr const char* kConfigDimension = "config_json_string";

std::string with_null_for_non_finite(std::string_view text) {
  std::string strict;
  bool in_string = false;
  for (size_t i = 0; i < text.size(); ++i) {
    const std::string_view rest = text.substr(i);
    if (in_string && text[i] == '\\') {
      strict += rest.substr(0, 2);
      ++i;
    } else if (!in_string && (rest.starts_with("NaN") || rest.starts_with("Infinity"))) {
      if (strict.ends_with('-')) strict.pop_back();
      strict += "null";
      i += std::strlen(text[i] == 'N' ? "aN" : "nfinity");
    } else {
      in_string = in_string != (text[i] == '"');
      strict += text[i];
    }
  }
  return strict;
}

void collect_numbers(Json& flat, const std::string& prefix, const Json& group) {
  constexpr size_t kLongestMetricName = 1000;
  for (const auto& item : group.items()) {
    if (prefix.size() + item.key().size() > kLongestMetricName || flat.size() > kMostJsonKeys) {
      throw InputError("a row is past the limit of {} metrics with names of {} bytes; remove it",
                       kMostJsonKeys, kLongestMetricName);
    }
    const Json& value = item.value();
    if (value.is_object()) collect_numbers(flat, prefix + item.key() + "_", value);
    if (value.is_number() && std::isfinite(value.get<double>())) flat[to_lower(prefix + item.key())] = value;
  }
}

bool names_a_secret(const std::string& key) {
  const std::string name = to_lower(key);
  return name == "token" ||
         std::ranges::any_of(std::array{"access_token", "auth_token", "hf_token", "api_key", "password",
                                        "secret", "credential"},
                             [&](const char* word) { return name.find(word) != std::string::npos; });
}

// MaxText saves its whole config in each row, `hf_access_token` included.
std::string config_without_secrets(const std::string& text) {
  if (!names_a_secret(text)) return text;
  const Json config = parse_python_json(text, "a row's config");
  if (!config.is_object()) {
    warn("a {} that is not JSON is left out, because it may hold a secret", kConfigDimension);
    return "{}";
  }
  Json kept = config;
  for (const auto& item : config.items()) {
    if (names_a_secret(item.key())) kept.erase(item.key());
  }
  return dump_json(kept);
}

std::string python_text(const Json& value) {
  if (value.is_string()) return value;
  if (value.is_boolean()) return value.get<bool>() ? "True" : "False";
  return value.is_null() ? "None" : dump_json(value);
}

Json row_from(const Json& groups, const Json& given_dimensions) {
  Json metrics = Json::object();
  collect_numbers(metrics, "", groups);
  Json dimensions = Json::object();
  for (const auto& item : given_dimensions.items()) {
    if (names_a_secret(item.key())) continue;
    const std::string text = python_text(item.value());
    dimensions[item.key()] = item.key() == kConfigDimension ? config_without_secrets(text) : text;
  }
  Json row = Json::object();
  row["metrics"] = with_current_names(metrics);
  row["dimensions"] = std::move(dimensions);
  return row;
}

bool has_object(const Json& document, const char* key) {
  return document.contains(key) && document[key].is_object();
}

Json row_from_bench_log(Json log) {
  const Json dimensions = has_object(log, "dimensions") ? log["dimensions"] : Json::object();
  for (const char* key : {"dimensions", "flattened_results", "samples_in_ms", "exit_status"}) log.erase(key);
  Json row = row_from(log, dimensions);
  // MaxText's log states no settings, but this one keeps unlike batches apart.
  const Json batch = row["metrics"].value("autoregressive_global_batch_size", Json());
  if (!batch.is_null() && !dimensions.contains("per_device_batch_size"))
    row["dimensions"]["global_batch_size"] = dump_json(batch);
  return row;
}

}  // namespace

Json parse_python_json(std::string_view text, std::string_view source) {
  Json document = try_parse_json(text, source);
  const bool may_be_python = document.is_discarded() && (text.find("NaN") != std::string_view::npos ||
                                                         text.find("Infinity") != std::string_view::npos);
  return may_be_python ? try_parse_json(with_null_for_non_finite(text), source) : document;
}

std::optional<Json> clean_row(const Json& document) {
  if (has_object(document, "metrics") && has_object(document, "dimensions")) {
    if (std::ranges::any_of(document["metrics"], &Json::is_string))
      warn("metrics that are text are dropped; write numbers without quotes");
    Json row = row_from(document["metrics"], document["dimensions"]);
    for (const char* exported : {"run_id", "timestamp"}) {
      if (document.contains(exported)) row[exported] = document[exported];
    }
    return row;
  }
  for (const char* group : {"sizes", "prefill", "autoregressive", "Prefill", "AutoRegressive"}) {
    if (has_object(document, group)) return row_from_bench_log(document);
  }
  return std::nullopt;
}

}  // namespace stridewise
