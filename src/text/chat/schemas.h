// What a JSON Schema says about the type of a value, for calls whose notation does not show it.
#pragma once

#include <string_view>
#include <vector>

#include "base/json.h"

namespace stridewise {

/// One kind of value that a schema allows. It points into that schema.
struct SchemaCase {
  const Json* schema = nullptr;
  std::string_view type;           ///< empty if any will do
  const Json* constant = nullptr;  ///< the only value, for `const` and each entry of `enum`

  /// A string with a pattern, a format or a bound on its length. A grammar can hold it to those only in
  /// JSON's quotes, so it may have them in any notation.
  bool is_restricted_string() const;
};

/// Opens references into `root`, unions, lists of types and enumerations. Throws InputError if a reference
/// leads nowhere, or they do not end.
std::vector<SchemaCase> cases_of(const Json& schema, const Json& root);

/// Whether the parameters of a function let its argument `key` be of this value's type, and not a bare text.
bool takes_as_literal(const Json& parameters, std::string_view key, const Json& value);

}  // namespace stridewise
