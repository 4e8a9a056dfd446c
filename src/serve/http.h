// An HTTP/1.1 server on Boost.Beast. One thread does all reading and writing, and never waits for a client.
#pragma once

#include <functional>
#include <memory>
#include <string>

namespace stridewise::serve {

inline constexpr size_t kLargestBody = 4'000'000;
inline constexpr size_t kLargestHeader = 16'000;
inline constexpr size_t kMostConnections = 2048;
inline constexpr int kIdleSeconds =
    60;  ///< for a request to arrive whole, and for a client to take what is sent

struct Request {
  std::string method;
  std::string path;  ///< without its query
  std::string authorization;
  std::string body;
};

struct Response {
  int status = 200;
  std::string body;
  std::string type = "application/json";
};

/// The way back to one client, for any thread. No call waits.
class Responder {
 public:
  virtual ~Responder() = default;
  virtual void send(Response response) = 0;
  /// Server-sent events. The first call sends the status 200.
  virtual void stream(std::string events, bool is_last) = 0;
  virtual bool has_left() const = 0;
};

/// What is left of a request, if anything. It runs on threads of its own, so that it delays no other.
using SlowWork = std::function<void()>;

struct HttpHandlers {
  /// A POST is handled on one of a few worker threads. Any other request is handled at once, and must be
  /// quick.
  std::function<SlowWork(const Request&, std::shared_ptr<Responder>)> on_request;
  /// The answer to what is no request, or one past a limit.
  std::function<Response(int status, const std::string& cause)> refusal;
  /// After SIGTERM or SIGINT, once every request under way is answered. A second signal ends the process.
  std::function<void()> on_end;
};

class HttpServer {
 public:
  /// Listens at once. Throws InputError for an address that it cannot have.
  HttpServer(const std::string& host, int port, HttpHandlers handlers);
  /// No responder may be used afterwards.
  ~HttpServer();
  HttpServer(const HttpServer&) = delete;
  HttpServer& operator=(const HttpServer&) = delete;

  std::string url() const;
  bool is_on_loopback() const;

  /// Ends its threads, after which no handler is called.
  void stop();

  struct State;

 private:
  std::unique_ptr<State> state_;
};

}  // namespace stridewise::serve
