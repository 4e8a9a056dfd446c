// HTTP requests, through libcurl.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>

namespace stridewise {

struct HttpRequest {
  std::string url;
  std::string bearer_token;  ///< never follows a redirect to another host, port or scheme
  std::string ca_bundle;
  long stall_seconds = 60;
  bool follow_redirects = true;
  int64_t first_byte = 0;  ///< above 0, asks for the rest of the body only
  /// Above 0, asks for the bytes before this one only, and hangs up on a server that sends more.
  int64_t end_byte = 0;
  /// Takes the body of a 200 or 206 answer, piece by piece, and may throw. Without it the request is a HEAD.
  std::function<void(long status, std::string_view piece)> receive;
};

struct HttpResponse {
  long status = 0;
  std::map<std::string, std::string>
      headers;          ///< names in lower case; a later hop's value replaces an earlier one
  std::string failure;  ///< why the transfer broke off; empty if it did not

  std::string header(const std::string& name) const {
    const auto found = headers.find(name);
    return found == headers.end() ? "" : found->second;
  }
};

HttpResponse http_request(const HttpRequest& request);

/// Percent-encodes all but unreserved characters and slashes.
std::string url_path(std::string_view path);

}  // namespace stridewise
