// Python's operators, and Jinja's two ways into a value.
#pragma once

#include "text/jinja/value.h"

namespace stridewise::jinja {

bool equal(const Value& a, const Value& b);
bool less(const Value& a, const Value& b);
bool contains(const Value& container, const Value& part);
int64_t length_of(const Value& value);

/// One of `+ - * / // % ** ~ == != < <= > >= in`, or "not in".
Value operate(std::string_view sign, const Value& a, const Value& b);

/// `value.name`, which prefers a method to an item.
Value attribute_of(const Value& value, const Value& name);

/// `value[key]`, which prefers an item.
Value item_of(const Value& value, const Value& key);

/// `value[start:stop:step]`. A part that is left out is None.
Value slice_of(const Value& value, const Value& start, const Value& stop, const Value& step);

}  // namespace stridewise::jinja
