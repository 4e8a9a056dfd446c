#include "serve/routes.h"

#include <openssl/crypto.h>

#include <ctime>

#include "base/clock.h"
#include "base/text.h"
#include "chat_page.h"
#include "serve/fields.h"

namespace stridewise::serve {
namespace {

Response json_response(const Json& document) { return {200, dump_json(document)}; }

Json model_entry(const TextModel& model) {
  static const std::time_t started = std::time(nullptr);
  return {{"id", model.name},         {"object", "model"},  {"created", started},
          {"owned_by", "stridewise"}, {"root", model.name}, {"max_model_len", model.longest}};
}

Response tokenized(const Json& request, const TextModel& model) {
  std::vector<int32_t> tokens;
  if (const Json& prompt = field_of(request, "prompt"); prompt.is_string()) {
    tokens =
        model.tokenizer->encode(prompt.get<std::string>(), flag_field(request, "add_special_tokens", true));
  } else if (request.contains("messages")) {
    tokens = in_field("messages", [&] { return model.render(read_conversation(request)).tokens; });
  } else {
    refuse_field("prompt", "a string");
  }
  return json_response({{"count", tokens.size()}, {"max_model_len", model.longest}, {"tokens", tokens}});
}

Response tokenizer_info(const Service& service) {
  Json info = service.named_tokens;
  info["tokenizer_class"] = "PreTrainedTokenizerFast";
  info["model_max_length"] = service.model.longest;
  if (service.model.chat_template) info["chat_template"] = service.model.chat_template->source(false);
  return json_response(info);
}

bool has_key(const Service& service, std::string_view authorization) {
  constexpr std::string_view kScheme = "bearer ";
  if (!to_lower(authorization).starts_with(kScheme)) return service.api_key.empty();
  const std::string_view key = trim(authorization.substr(kScheme.size()));
  return service.api_key.empty() || (key.size() == service.api_key.size() &&
                                     CRYPTO_memcmp(key.data(), service.api_key.data(), key.size()) == 0);
}

std::optional<Response> answer_get(const Service& service, const std::string& path) {
  if (path == "/") return Response{200, kChatPage, "text/html; charset=utf-8"};
  if (path == "/health") return json_response({{"status", "ok"}});
  if (path == "/metrics")
    return Response{200, prometheus_text(service.loop.metrics()), "text/plain; version=0.0.4"};
  if (path == "/v1/models")
    return json_response({{"object", "list"}, {"data", Json::array({model_entry(service.model)})}});
  if (path.starts_with("/v1/models/")) return json_response(model_entry(service.model));
  if (path == "/tokenizer_info") return tokenizer_info(service);
  return std::nullopt;
}

// Nothing for a POST that may go on to its body.
std::optional<Response> answer_without_body(const Service& service, const Request& request) {
  const std::string& path = request.path;
  // A load balancer has no key, and the page asks for one.
  if (path != "/" && path != "/health" && path != "/metrics" && !has_key(service, request.authorization))
    return error_response(401, "the API key is missing or wrong; send it as Authorization: Bearer KEY", "",
                          "invalid_api_key");
  if (!service.is_ready) return error_response(503, "the model is still loading");
  if (std::optional<Response> response = answer_get(service, path))
    return request.method == "GET" ? std::move(*response) : error_response(405, "this route takes GET");
  if (!is_among(path, {"/v1/chat/completions", "/v1/completions", "/tokenize", "/detokenize"}))
    return error_response(
        404, "there is no such route; the main ones are /v1/chat/completions and /v1/completions");
  if (request.method != "POST") return error_response(405, "this route takes POST");

  return std::nullopt;
}

// Nothing where the engine will answer.
std::optional<Response> answer_post(Service& service, const std::string& path, const Json& body,
                                    const std::shared_ptr<Responder>& responder, double arrival) {
  const TextModel& model = service.model;
  const bool is_chat = path == "/v1/chat/completions";
  if (path == "/tokenize") return tokenized(body, model);
  if (path == "/detokenize")
    return json_response({{"prompt", decode_text(*model.tokenizer, token_list(field_of(body, "tokens"),
                                                                              "tokens", model.vocab))}});
  if (service.loop.submit(std::make_shared<Answer>(read_completion(body, is_chat, model), model, responder),
                          arrival))
    return std::nullopt;
  return error_response(429, fmt::format("the queue of {} sequences is full; try again later", kLongestQueue),
                        "", "queue_full");
}

// Sends what `work` gives, if anything, or its error.
void respond(Responder* responder, const std::function<std::optional<Response>()>& work) {
  try {
    if (std::optional<Response> response = work()) responder->send(std::move(*response));
  } catch (const FieldError& error) {
    responder->send(error_response(400, error.what(), error.field, error.code));
  } catch (const InputError& error) {
    responder->send(error_response(400, error.what()));
  } catch (const std::exception& error) {
    responder->send(error_response(500, error.what()));
  }
}

}  // namespace

SlowWork answer_request(Service& service, const Request& request,
                        const std::shared_ptr<Responder>& responder) {
  const double arrival = now_seconds();
  SlowWork rest;
  respond(responder.get(), [&]() -> std::optional<Response> {
    if (std::optional<Response> response = answer_without_body(service, request)) return response;
    Json body = parse_body(request.body);
    if (!may_need_grammar(body)) return answer_post(service, request.path, body, responder, arrival);
    rest = [&service, path = request.path, body = std::move(body), responder, arrival] {
      if (responder->has_left()) return;
      respond(responder.get(), [&] { return answer_post(service, path, body, responder, arrival); });
    };
    return std::nullopt;
  });
  return rest;
}

}  // namespace stridewise::serve
