// Many streamed requests at once, from one thread.
#pragma once

#include <limits>
#include <span>
#include <string>
#include <vector>

#include "lab/load/reply.h"

namespace stridewise::load {

struct Address {
  std::string root;  ///< without `/v1` or a last slash
  std::string api_key;
};

/// From `url` as users type it. Throws InputError unless it is an http or https address.
Address address_of(const std::string& url, const std::string& api_key);

struct Page {
  long status = 0;   ///< 0 if nothing answered
  std::string body;  ///< or then the cause
};

Page get_page(const Address& address, const std::string& path, double seconds);

struct Request {
  std::string path;
  std::string body;
  int asked_tokens = 0;
};

inline constexpr double kNoDeadline = std::numeric_limits<double>::infinity();

struct Pace {
  int most_in_flight = 0;        ///< 0 for no limit
  std::vector<double> arrivals;  ///< seconds from the start; without any, a request is due when there is room
  double stall_seconds = 0;
  double deadline = kNoDeadline;  ///< by `now_seconds`
  std::string activity;           ///< for the progress bar
};

struct Traffic {
  std::vector<Reply> replies;  ///< by request
  double seconds = 0;
  double client_lag = 0;  ///< the mean time that an event waited for this client to look at it
};

/// The deadline passed.
struct OutOfTime : std::exception {};

Traffic send_requests(const Address& address, std::span<const Request> requests, const Pace& pace);

}  // namespace stridewise::load
