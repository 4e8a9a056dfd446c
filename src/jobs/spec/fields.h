// Typed values from one map of a job file.
#pragma once

#include <nlohmann/json.hpp>
#include <string>

#include "base/json.h"
#include "jobs/spec/job.h"

namespace stridewise::jobs {

/// A scalar as it was typed; empty for null; JSON text for a list or a map.
std::string typed_text(const Json& value);

/// The items of a list, or else the value alone. Null has none.
std::vector<Json> one_or_more(const Json& value);

/// The map with what YAML's `<<` merges into it. Null is an empty map; `name` names anything else in the
/// error.
Json plain_map(const Json& value, std::string_view name);

class Fields {
 public:
  /// Throws InputError for a key that is not `known`. `prefix` stands before keys in messages.
  Fields(const Json& map, std::string prefix, const Words& known);

  /// Null counts as absent.
  bool has(const std::string& key) const { return !value(key).is_null(); }
  /// Whether the key is there at all.
  bool names(const std::string& key) const { return map_.contains(key); }
  Json value(const std::string& key) const { return map_.value(key, Json()); }

  std::string text(const std::string& key, const std::string& otherwise = "") const;
  /// A list of texts, or a single one.
  Words texts(const std::string& key) const;
  bool flag(const std::string& key, bool otherwise) const;
  int count(const std::string& key, int otherwise, int least, int most) const;
  double positive(const std::string& key, double otherwise) const;

 private:
  Json map_;
  std::string prefix_;
};

}  // namespace stridewise::jobs
