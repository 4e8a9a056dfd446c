// Python's values, as far as a template meets them. Only a namespace can change, and nothing can hold one, so
// values share their data and never form a cycle.
#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "base/json.h"

namespace stridewise::jinja {

class Value;
struct Call;
using List = std::vector<Value>;
using Pairs = std::vector<std::pair<Value, Value>>;
using Function = std::function<Value(const Call&)>;

/// `markup` is a text marked `safe`. A `generator` is what filters such as `map` give: it is always true.
enum class Kind {
  undefined,
  none,
  boolean,
  integer,
  real,
  text,
  markup,
  list,
  tuple,
  generator,
  dict,
  name_space,
  function
};

class Value {
 public:
  Value() = default;
  Value(std::nullptr_t) : kind_(Kind::none) {}
  template <std::integral Integer>
  Value(Integer number)
      : kind_(std::same_as<Integer, bool> ? Kind::boolean : Kind::integer), integer_(number) {}
  Value(double number) : kind_(Kind::real), real_(number) {}
  Value(std::string text, Kind kind = Kind::text);
  Value(std::string_view text) : Value(std::string(text)) {}
  Value(const char* text) : Value(std::string(text)) {}
  Value(List items, Kind kind = Kind::list);
  Value(Pairs pairs, Kind kind = Kind::dict);

  /// `bound` is what the function holds on to.
  static Value function_of(Function function, const Value& bound = nullptr);
  /// Undefined, with a name for the error that its use gives.
  static Value missing(std::string_view name);
  static Value from_json(const Json& json);

  Kind kind() const { return kind_; }
  bool is_defined() const { return kind_ != Kind::undefined; }
  bool is_nothing() const { return kind_ <= Kind::none; }
  bool is_whole() const { return kind_ == Kind::boolean || kind_ == Kind::integer; }
  bool is_number() const { return is_whole() || kind_ == Kind::real; }
  bool is_text() const { return kind_ == Kind::text || kind_ == Kind::markup; }
  bool is_list() const { return kind_ >= Kind::list && kind_ <= Kind::generator; }
  bool is_dict() const { return kind_ == Kind::dict; }
  bool is_true() const;
  /// About the bytes that it takes written out.
  int64_t size() const { return size_; }

  // Each of these throws InputError for a value of another kind.
  int64_t integer() const;
  double number() const;
  const std::string& text() const;
  const List& items() const;
  const Pairs& pairs() const;
  Value call(const Call& call) const;
  void set_attribute(const std::string& name, Value value) const;

  /// In a dict or a namespace; null if it is not there.
  const Value* find(const Value& key) const;

  /// Throws InputError: this is not the `wanted` kind.
  [[noreturn]] void refuse(std::string_view wanted) const;

 private:
  void hold(const Value& part);

  Kind kind_ = Kind::undefined;
  int depth_ = 0;
  int64_t size_ = 32;
  int64_t integer_ = 0;
  double real_ = 0;
  std::shared_ptr<void> data_;
};

struct Call {
  List positional;
  std::vector<std::pair<std::string, Value>> named;

  /// The argument at this place or of this name.
  Value get(size_t place, std::string_view name = "", const Value& otherwise = Value()) const;
};

/// Replaces the key's value, or adds the pair.
void put(Pairs& pairs, const Value& key, Value value);

/// Each character is a text of its own.
List characters(std::string_view text);

/// What a loop goes through: items, keys or characters.
List iterated(const Value& value);

}  // namespace stridewise::jinja
