// `stridewise serve` on a tiny model, and a client plain enough to misbehave.
#pragma once

#include <arpa/inet.h>
#include <fmt/core.h>
#include <gmock/gmock.h>
#include <sys/socket.h>
#include <unistd.h>

#include <csignal>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/files.h"
#include "support/program.h"
#include "support/tiny_chat_model.h"

namespace stridewise::testing {

struct Reply {
  int status = 0;
  std::string body;

  Json json() const { return Json::parse(body); }

  /// Without the last, which must be [DONE].
  std::vector<Json> events() const {
    EXPECT_THAT(body, ::testing::HasSubstr("data: [DONE]\n\n"));
    std::vector<Json> all;
    for (size_t at = 0; (at = body.find("data: {", at)) != std::string::npos; at = body.find("\n\n", at))
      all.push_back(Json::parse(body.substr(at + 6, body.find("\n\n", at) - at - 6)));
    return all;
  }
};

inline sockaddr_in loopback_address(int port) { return {AF_INET, htons(port), {htonl(INADDR_LOOPBACK)}, {}}; }

class Client {
 public:
  Client(int port, const std::string& bytes) : socket_(socket(AF_INET, SOCK_STREAM, 0)) {
    const timeval patience = {60, 0};
    setsockopt(socket_.get(), SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience);
    const sockaddr_in address = loopback_address(port);
    if (connect(socket_.get(), reinterpret_cast<const sockaddr*>(&address), sizeof address) == 0)
      send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  void send_more(const std::string& bytes) const {
    send(socket_.get(), bytes.data(), bytes.size(), MSG_NOSIGNAL);
  }

  /// All that comes until the server closes. The status is 0 if nothing does.
  Reply reply() const {
    std::string text;
    std::array<char, 4096> piece{};
    for (ssize_t size = 0; (size = read(socket_.get(), piece.data(), piece.size())) > 0;)
      text.append(piece.data(), size);
    return text.empty() ? Reply()
                        : Reply{std::stoi(text.substr(9, 3)), text.substr(text.find("\r\n\r\n") + 4)};
  }

 private:
  Descriptor socket_;
};

inline std::string http_request(const std::string& path, const std::string& body = "",
                                const std::string& headers = "Connection: close\r\n") {
  return fmt::format("{} {} HTTP/1.1\r\n{}Content-Length: {}\r\n\r\n{}", body.empty() ? "GET" : "POST", path,
                     headers, body.size(), body);
}

class Server : public ::testing::Test {
 protected:
  static constexpr int kEnd = kTinyChatEnd;

  Arguments model_arguments() const {
    write_tiny_chat_model(folder);
    return {"model=" + folder.path().string(), "dtype=float32", "threads=2"};
  }

  void start(const Arguments& more = {}) {
    {
      const Descriptor probe(socket(AF_INET, SOCK_STREAM, 0));
      sockaddr_in address = loopback_address(0);
      socklen_t size = sizeof address;
      ASSERT_EQ(bind(probe.get(), reinterpret_cast<sockaddr*>(&address), size), 0);
      getsockname(probe.get(), reinterpret_cast<sockaddr*>(&address), &size);
      port = ntohs(address.sin_port);
    }
    program.emplace(Arguments{"serve", fmt::format("port={}", port)} + model_arguments() + more);
    await([&] { return !program->is_running() || get("/health").status == 200; });
    ASSERT_TRUE(program->is_running()) << program->wait().err;
  }

  // A sanitizer's findings show in the exit status.
  void TearDown() override {
    if (!program) return;
    program->kill(SIGTERM);
    const ProgramResult result = program->wait();
    EXPECT_EQ(result.status, 0) << result.err;
    EXPECT_THAT(result.out + result.err, ::testing::Not(::testing::HasSubstr("private")));
  }

  static void await(const std::function<bool()>& holds) {
    for (int tries = 0; !holds(); ++tries) {
      ASSERT_LT(tries, 6000);
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
    }
  }

  Reply get(const std::string& path) const { return Client(port, http_request(path)).reply(); }
  Reply post(const std::string& path, const Json& body) const {
    return Client(port, http_request(path, body.dump())).reply();
  }

  Reply complete(const Json& fields) const {
    Json request = {{"prompt", "private"}, {"temperature", 0}, {"ignore_eos", true}};
    request.update(fields);
    return post("/v1/completions", request);
  }

  Reply chat(const Json& fields) const {
    Json request = Json::parse(R"({"messages": [{"role": "user", "content": "private"}], "temperature": 0})");
    request.update(fields);
    return post("/v1/chat/completions", request);
  }

  int metric(const std::string& name) const {
    const std::string text = get("/metrics").body;
    const std::string label = "\nstridewise_" + name + ' ';
    return std::stoi(text.substr(text.find(label) + label.size()));
  }

  ScratchFolder folder;
  int port = 0;
  std::optional<RunningProgram> program;
};

}  // namespace stridewise::testing
