// Typed access to a request's JSON, in which null stands for a field that is left out.
#pragma once

#include <nlohmann/json.hpp>
#include <optional>

#include "base/error.h"
#include "base/json.h"
#include "serve/http.h"

namespace stridewise::serve {

/// An InputError that knows its field, for OpenAI's `param`.
class FieldError : public InputError {
 public:
  FieldError(std::string name, const std::string& cause, std::string error_code = "")
      : InputError("{}", cause), field(std::move(name)), code(std::move(error_code)) {}

  std::string field;
  std::string code;
};

/// Gives any other InputError of `work` this field.
template <typename Work>
auto in_field(const std::string& field, const Work& work) {
  try {
    return work();
  } catch (const FieldError&) {
    throw;
  } catch (const InputError& error) {
    throw FieldError(field, error.what());
  }
}

/// A request's body, which must be one JSON object.
Json parse_body(std::string_view body);

[[noreturn]] void refuse_field(const std::string& name, std::string_view wanted);

bool flag_field(const Json& object, const std::string& name, bool otherwise = false);
std::optional<double> number_field(const Json& object, const std::string& name, double least, double most);
std::optional<int> count_field(const Json& object, const std::string& name, int least, int most);

/// A list of ids of the vocabulary.
std::vector<int32_t> token_list(const Json& list, const std::string& name, int vocab);

/// OpenAI's form of an error.
Response error_response(int status, const std::string& cause, const std::string& field = "",
                        const std::string& code = "");

}  // namespace stridewise::serve
