#include "serve/fields.h"

#include <cmath>

namespace stridewise::serve {

Json parse_body(std::string_view body) {
  Json request = try_parse_json(body, "the request's body");
  if (!request.is_object()) throw InputError("the request's body is not a valid JSON object");
  return request;
}

void refuse_field(const std::string& name, std::string_view wanted) {
  throw FieldError(name, fmt::format("{} must be {}", name, wanted));
}

bool flag_field(const Json& object, const std::string& name, bool otherwise) {
  const Json& value = field_of(object, name);
  if (!value.is_null() && !value.is_boolean()) refuse_field(name, "true or false");
  return value.is_null() ? otherwise : value.get<bool>();
}

std::optional<double> number_field(const Json& object, const std::string& name, double least, double most) {
  const Json& value = field_of(object, name);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value.get<double>() < least || value.get<double>() > most)
    refuse_field(name, fmt::format("a number from {} to {}", least, most));
  return value.get<double>();
}

std::optional<int> count_field(const Json& object, const std::string& name, int least, int most) {
  const std::optional<double> number = number_field(object, name, least, most);
  if (number && *number != std::floor(*number)) refuse_field(name, "a whole number");
  return number ? std::optional(static_cast<int>(*number)) : std::nullopt;
}

std::vector<int32_t> token_list(const Json& list, const std::string& name, int vocab) {
  const auto is_token = [&](const Json& id) {
    return id.is_number_unsigned() && id.get<uint64_t>() < static_cast<uint64_t>(vocab);
  };
  if (!list.is_array() || !std::ranges::all_of(list, is_token))
    refuse_field(name, fmt::format("a list of token ids from 0 to {}", vocab - 1));
  return list.get<std::vector<int32_t>>();
}

Response error_response(int status, const std::string& cause, const std::string& field,
                        const std::string& code) {
  const auto or_null = [](const std::string& text) { return text.empty() ? Json() : Json(text); };
  const char* type = status == 429   ? "rate_limit_error"
                     : status >= 500 ? "server_error"
                                     : "invalid_request_error";
  return {status,
          dump_json(
              {{"error",
                {{"message", cause}, {"type", type}, {"param", or_null(field)}, {"code", or_null(code)}}}})};
}

}  // namespace stridewise::serve
