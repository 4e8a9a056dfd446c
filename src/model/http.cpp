#include "model/http.h"

#include <curl/curl.h>

#include <array>
#include <cctype>
#include <exception>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

struct HttpTransfer {
  const HttpRequest& request;
  CURL* handle;
  HttpResponse response;
  std::exception_ptr thrown;  // must not pass through libcurl's C frames
  int64_t received = 0;
  bool has_enough = false;
};

size_t take_http_header(char* data, size_t /*size*/, size_t count, void* context) {
  auto& headers = static_cast<HttpTransfer*>(context)->response.headers;
  const std::string_view line(data, count);
  if (line.starts_with("HTTP/")) {
    headers.erase("content-length");  // that of a redirect says nothing of the file
  } else if (const size_t colon = line.find(':'); colon != std::string_view::npos) {
    headers[to_lower(line.substr(0, colon))] = trim(line.substr(colon + 1));
  }
  return count;
}

size_t take_http_body(char* data, size_t /*size*/, size_t count, void* context) {
  auto& transfer = *static_cast<HttpTransfer*>(context);
  long status = 0;
  curl_easy_getinfo(transfer.handle, CURLINFO_RESPONSE_CODE, &status);
  try {
    if (status != 200 && status != 206) return count;
    const HttpRequest& request = transfer.request;
    request.receive(status, {data, count});
    transfer.received += static_cast<int64_t>(count);
    const int64_t reached = (status == 206 ? request.first_byte : 0) + transfer.received;
    transfer.has_enough = request.end_byte > 0 && reached >= request.end_byte;
    return transfer.has_enough ? 0 : count;
  } catch (...) {
    transfer.thrown = std::current_exception();
    return 0;
  }
}

}  // namespace

HttpResponse http_request(const HttpRequest& request) {
  const std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> handle(curl_easy_init(), curl_easy_cleanup);
  CURL* curl = handle.get();
  if (curl == nullptr) throw RunError("libcurl could not start");
  HttpTransfer transfer = {request, curl};
  std::array<char, CURL_ERROR_SIZE> message{};

  curl_easy_setopt(curl, CURLOPT_URL, request.url.c_str());
  curl_easy_setopt(curl, CURLOPT_USERAGENT, "stridewise");
  curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, message.data());
  curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
  curl_easy_setopt(curl, CURLOPT_NOBODY, request.receive ? 0L : 1L);
  curl_easy_setopt(curl, CURLOPT_FOLLOWLOCATION, request.follow_redirects ? 1L : 0L);
  curl_easy_setopt(curl, CURLOPT_MAXREDIRS, 10L);
#if CURL_AT_LEAST_VERSION(7, 85, 0)
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS_STR, "http,https");
#else
  curl_easy_setopt(curl, CURLOPT_PROTOCOLS, static_cast<long>(CURLPROTO_HTTP | CURLPROTO_HTTPS));
#endif
  curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, 10L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
  curl_easy_setopt(curl, CURLOPT_LOW_SPEED_TIME, request.stall_seconds);
  curl_easy_setopt(curl, CURLOPT_BUFFERSIZE, 1L << 19);
  curl_easy_setopt(curl, CURLOPT_HEADERFUNCTION, take_http_header);
  curl_easy_setopt(curl, CURLOPT_HEADERDATA, &transfer);
  curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, take_http_body);
  curl_easy_setopt(curl, CURLOPT_WRITEDATA, &transfer);
  if (!request.ca_bundle.empty()) curl_easy_setopt(curl, CURLOPT_CAINFO, request.ca_bundle.c_str());
  if (request.first_byte > 0 || request.end_byte > 0) {
    const std::string last = request.end_byte > 0 ? std::to_string(request.end_byte - 1) : "";
    curl_easy_setopt(curl, CURLOPT_RANGE, fmt::format("{}-{}", request.first_byte, last).c_str());
  }
  if (!request.bearer_token.empty()) {
    curl_easy_setopt(curl, CURLOPT_HTTPAUTH, CURLAUTH_BEARER);
    curl_easy_setopt(curl, CURLOPT_XOAUTH2_BEARER, request.bearer_token.c_str());
  }

  const CURLcode code = curl_easy_perform(curl);
  if (transfer.thrown) std::rethrow_exception(transfer.thrown);
  curl_easy_getinfo(curl, CURLINFO_RESPONSE_CODE, &transfer.response.status);
  if (code != CURLE_OK && !transfer.has_enough)
    transfer.response.failure = trim(message[0] != 0 ? message.data() : curl_easy_strerror(code));
  return transfer.response;
}

std::string url_path(std::string_view path) {
  std::string encoded;
  for (const char letter : path) {
    const auto byte = static_cast<unsigned char>(letter);
    const bool plain =
        std::isalnum(byte) != 0 || std::string_view("-._~/").find(letter) != std::string_view::npos;
    encoded += plain ? std::string(1, letter) : fmt::format("%{:02X}", byte);
  }
  return encoded;
}

}  // namespace stridewise
