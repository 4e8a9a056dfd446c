// Typed access to an object of a config.json. A null counts as absent.
#pragma once

#include <nlohmann/json.hpp>
#include <set>
#include <string>
#include <vector>

#include "base/json.h"
#include "model/stated_shape.h"

namespace stridewise {

/// It remembers which fields were looked at. The keys that it is given must outlive the sizes that it gives.
class HfFields {
 public:
  HfFields(Json object, std::string source) : object_(std::move(object)), source_(std::move(source)) {}

  const std::string& source() const { return source_; }
  const Json& value(std::string_view key) const;
  bool has(std::string_view key) const { return !value(key).is_null(); }

  /// The first of these that is there, or else the last.
  std::string_view first_of(std::initializer_list<std::string_view> keys) const;

  /// The fields of an object in this one; none if it is absent.
  HfFields object(std::string_view key) const;

  NamedSize size(std::string_view key) const;
  NamedSize size_or(std::string_view key, int64_t absent) const {
    return has(key) ? size(key) : NamedSize{key, absent};
  }
  int positions(std::string_view key) const {
    return checked_size(size_or(key, 0), 0, kMostPositions, source_);
  }
  float positive(std::string_view key) const;
  float positive_or(std::string_view key, float absent) const { return has(key) ? positive(key) : absent; }
  /// For a field in which 0 means that it is not set.
  float nonzero_or(std::string_view key, float absent) const {
    return value(key) == 0 ? absent : positive_or(key, absent);
  }
  bool flag(std::string_view key) const;
  std::string text(std::string_view key) const;
  std::vector<double> numbers(std::string_view key) const;

  /// Refuses a field that has a value other than the one that is built.
  void expect(std::string_view key, const Json& built) const;

  /// Names those that were never looked at and switch something on or off: the model's own code may use them.
  void warn_of_unread_fields() const;

  [[noreturn]] void mistyped(std::string_view key, std::string_view wanted) const;
  [[noreturn]] void refuse(std::string_view key, std::string_view remedy) const;

 private:
  std::string shown(std::string_view key) const;

  Json object_;
  std::string source_;
  mutable std::set<std::string> looked_at_;
};

}  // namespace stridewise
