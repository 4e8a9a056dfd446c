// An HTTP server on the loopback interface that answers one request a connection.
#pragma once

#include <functional>
#include <mutex>
#include <string>
#include <thread>
#include <vector>

namespace stridewise::testing {

class LoopbackServer {
 public:
  /// `answer` maps the text of a request to the bytes to send. It runs on the server's thread.
  explicit LoopbackServer(std::function<std::string(const std::string&)> answer);
  ~LoopbackServer();
  LoopbackServer(const LoopbackServer&) = delete;
  LoopbackServer& operator=(const LoopbackServer&) = delete;

  const std::string& url() const { return url_; }
  std::vector<std::string> requests() const;

 private:
  void serve();

  std::function<std::string(const std::string&)> answer_;
  int listener_;
  std::string url_;
  mutable std::mutex mutex_;
  std::vector<std::string> requests_;
  std::thread thread_;
};

}  // namespace stridewise::testing
