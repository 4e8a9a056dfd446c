#include "serve/http.h"

#include <sys/resource.h>
#include <sys/socket.h>

#include <atomic>
#include <boost/asio/ip/tcp.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/signal_set.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/write.hpp>
#include <boost/beast/core/flat_buffer.hpp>
#include <boost/beast/http/parser.hpp>
#include <boost/beast/http/read.hpp>
#include <boost/beast/http/string_body.hpp>
#include <optional>
#include <set>
#include <thread>
#include <tuple>
#include <utility>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"

namespace stridewise::serve {
namespace {

namespace asio = boost::asio;
namespace http = boost::beast::http;
using asio::ip::tcp;
using ErrorCode = boost::system::error_code;
class Connection;

}  // namespace

struct HttpServer::State {
  HttpHandlers handlers;
  asio::io_context io{1};
  asio::thread_pool workers{4};
  asio::thread_pool slow_workers{2};
  tcp::acceptor acceptor{io};
  tcp::endpoint address;
  asio::signal_set signals{io, SIGTERM, SIGINT};
  asio::steady_timer pause{io};
  std::set<std::shared_ptr<Connection>> connections;
  bool is_ending = false;
  std::thread thread;

  void accept();
  void await_signal();
  void end_if_done() const {
    if (is_ending && connections.empty()) handlers.on_end();
  }
};

namespace {

// Used only by the server's own thread.
class Connection : public std::enable_shared_from_this<Connection> {
 public:
  Connection(HttpServer::State& server, tcp::socket socket)
      : server_(server), socket_(std::move(socket)), timer_(server.io) {}

  bool is_answering() const { return has_left_ != nullptr; }

  void read_request() {
    has_left_.reset();
    parser_.emplace();
    parser_->body_limit(kLargestBody);
    parser_->header_limit(kLargestHeader);
    close_after(kIdleSeconds);
    read_more();
  }

  void send(const Response& response) {
    const std::string length = fmt::format("Content-Length: {}\r\n", response.body.size());
    write(header(response.status, response.type, length) + (is_head_ ? "" : response.body), true);
  }

  void stream(const std::string& events, bool is_last) {
    keeps_alive_ &= takes_chunks_;
    std::string bytes =
        std::exchange(is_streaming_, !is_last)
            ? ""
            : header(200, "text/event-stream", takes_chunks_ ? "Transfer-Encoding: chunked\r\n" : "");
    bytes += takes_chunks_
                 ? fmt::format("{:x}\r\n{}\r\n{}", events.size(), events, is_last ? "0\r\n\r\n" : "")
                 : events;
    write(bytes, is_last);
  }

  void close() {
    if (has_left_) *has_left_ = true;
    ErrorCode ignored;
    std::ignore = socket_.close(ignored);
    timer_.cancel();
    if (server_.connections.erase(shared_from_this()) > 0) server_.end_if_done();
  }

 private:
  std::string header(int status, const std::string& type, const std::string& more) {
    keeps_alive_ &= !server_.is_ending;
    return fmt::format(
        "HTTP/1.1 {} {}\r\nContent-Type: {}\r\n{}{}Cache-Control: no-store\r\nX-Content-Type-Options: "
        "nosniff\r\nConnection: {}\r\n\r\n",
        status, std::string(http::obsolete_reason(http::int_to_status(status))), type, more,
        status == 429 || status == 503 ? "Retry-After: 1\r\n" : "", keeps_alive_ ? "keep-alive" : "close");
  }

  void close_after(int seconds) {
    timer_.expires_after(std::chrono::seconds(seconds));
    timer_.async_wait([self = shared_from_this()](ErrorCode cancelled) {
      if (!cancelled && self->timer_.expiry() <= asio::steady_timer::clock_type::now()) self->close();
    });
  }

  void wait_without_limit() { timer_.expires_at(asio::steady_timer::time_point::max()); }

  void read_more() {
    const bool had_header = parser_->is_header_done();
    http::async_read_some(
        socket_, buffer_, *parser_, [self = shared_from_this(), had_header](ErrorCode error, size_t) {
          if (error) return self->refuse(error);
          if (self->parser_->is_done()) return self->dispatch();
          if (!had_header && boost::beast::iequals(self->parser_->get()[http::field::expect], "100-continue"))
            self->write("HTTP/1.1 100 Continue\r\n\r\n", false);
          self->read_more();
        });
  }

  void refuse(ErrorCode error) {
    const bool is_bad_http = error.category() == http::make_error_code(http::error::bad_method).category();
    if (!is_bad_http || error == http::error::end_of_stream || error == http::error::partial_message)
      return close();
    keeps_alive_ = is_head_ = false;
    has_left_ = std::make_shared<std::atomic<bool>>();
    if (error == http::error::body_limit)
      return send(server_.handlers.refusal(
          413, fmt::format("the body is larger than {}, the limit", bytes_text(kLargestBody))));
    send(server_.handlers.refusal(error == http::error::header_limit ? 431 : 400,
                                  "the request is not well-formed HTTP: " + error.message()));
  }

  void dispatch();

  // What comes while an answer is due is kept for the next request.
  void watch_for_leaving() {
    socket_.async_wait(
        tcp::socket::wait_read, [self = shared_from_this(), watched = has_left_](ErrorCode error) {
          if (error || watched != self->has_left_) return;
          constexpr size_t kPiece = 4096;
          if (self->buffer_.size() + kPiece > self->buffer_.max_size()) return;
          const ssize_t size =
              recv(self->socket_.native_handle(), self->buffer_.prepare(kPiece).data(), kPiece, MSG_DONTWAIT);
          if (size == 0 || (size < 0 && errno != EAGAIN)) return self->close();
          self->buffer_.commit(std::max<ssize_t>(size, 0));
          self->watch_for_leaving();
        });
  }

  void write(const std::string& bytes, bool is_last) {
    waiting_ += bytes;
    is_answered_ = is_last;
    if (sending_.empty() && socket_.is_open()) send_waiting();
  }

  void send_waiting() {
    sending_ = std::exchange(waiting_, "");
    close_after(kIdleSeconds);
    asio::async_write(socket_, asio::buffer(sending_), [self = shared_from_this()](ErrorCode error, size_t) {
      self->sending_ = std::string();
      if (error || !self->socket_.is_open()) return self->close();
      if (!self->waiting_.empty()) return self->send_waiting();
      if (self->is_answering()) self->wait_without_limit();
      if (std::exchange(self->is_answered_, false)) self->end_answer();
    });
  }

  void end_answer() {
    if (keeps_alive_ && !server_.is_ending) return read_request();
    if (parser_->is_done()) return close();
    // Closing over unread bytes would reset the connection, and the client might never see the refusal.
    has_left_.reset();
    ErrorCode ignored;
    std::ignore = socket_.shutdown(tcp::socket::shutdown_send, ignored);
    close_after(5);
    buffer_.clear();
    discard_input();
  }

  void discard_input() {
    socket_.async_read_some(buffer_.prepare(1 << 16), [self = shared_from_this()](ErrorCode error, size_t) {
      error ? self->close() : self->discard_input();
    });
  }

  HttpServer::State& server_;
  tcp::socket socket_;
  asio::steady_timer timer_;
  boost::beast::flat_buffer buffer_{1 << 17};
  std::optional<http::request_parser<http::string_body>> parser_;
  std::shared_ptr<std::atomic<bool>> has_left_;  // shared with the responder; null between requests
  std::string sending_;
  std::string waiting_;
  bool keeps_alive_ = false;
  bool takes_chunks_ = false;
  bool is_head_ = false;
  bool is_streaming_ = false;
  bool is_answered_ = false;
};

class PostingResponder final : public Responder {
 public:
  PostingResponder(asio::io_context& io, std::weak_ptr<Connection> connection,
                   std::shared_ptr<std::atomic<bool>> has_left)
      : io_(io), connection_(std::move(connection)), has_left_(std::move(has_left)) {}

  void send(Response response) override {
    post([response = std::move(response)](Connection& connection) { connection.send(response); }, true);
  }

  void stream(std::string events, bool is_last) override {
    post(
        [events = std::move(events), is_last](Connection& connection) { connection.stream(events, is_last); },
        is_last);
  }

  bool has_left() const override { return *has_left_; }

 private:
  void post(std::function<void(Connection&)> action, bool is_last) {
    if (is_last ? has_ended_.exchange(true) : has_ended_.load()) return;
    asio::post(io_, [weak = connection_, action = std::move(action)] {
      if (const auto connection = weak.lock()) action(*connection);
    });
  }

  asio::io_context& io_;
  std::weak_ptr<Connection> connection_;
  std::shared_ptr<std::atomic<bool>> has_left_;
  std::atomic<bool> has_ended_ = false;
};

void Connection::dispatch() {
  auto& message = parser_->get();
  keeps_alive_ = message.keep_alive();
  takes_chunks_ = message.version() >= 11;
  is_head_ = message.method() == http::verb::head;
  has_left_ = std::make_shared<std::atomic<bool>>();
  wait_without_limit();
  watch_for_leaving();
  Request request = {is_head_ ? "GET" : std::string(message.method_string()),
                     std::string(message.target().substr(0, message.target().find('?'))),
                     std::string(message[http::field::authorization]), std::move(message.body())};
  std::function<void()> handle =
      [&server = server_, request = std::move(request),
       responder = std::make_shared<PostingResponder>(server_.io, weak_from_this(), has_left_)] {
        if (responder->has_left()) return;
        if (SlowWork rest = server.handlers.on_request(request, responder))
          asio::post(server.slow_workers, std::move(rest));
      };
  if (message.method() != http::verb::post) return handle();
  asio::post(server_.workers, std::move(handle));
}

}  // namespace

void HttpServer::State::accept() {
  acceptor.async_accept([this](ErrorCode error, tcp::socket socket) {
    if (is_ending) return;
    if (!error) {
      std::ignore = socket.set_option(tcp::no_delay(true), error);  // or tokens would wait for each other
      (*connections.insert(std::make_shared<Connection>(*this, std::move(socket))).first)->read_request();
    }
    // At the limit, new clients wait in the system's queue.
    const auto go_on = [this](const auto& again, bool must_pause) -> void {
      if (!must_pause && connections.size() < kMostConnections) return accept();
      pause.expires_after(std::chrono::milliseconds(50));
      pause.async_wait([again](ErrorCode) { again(again, false); });
    };
    go_on(go_on, error.failed());
  });
}

void HttpServer::State::await_signal() {
  signals.async_wait([this](ErrorCode error, int) {
    if (error) return;
    if (std::exchange(is_ending, true)) std::_Exit(1);
    std::ignore = acceptor.close(error);
    for (const auto& connection : std::vector(connections.begin(), connections.end())) {
      if (!connection->is_answering()) connection->close();
    }
    if (!connections.empty())
      note("finishing {}; a second signal ends them", count_text(connections.size(), "request"));
    end_if_done();
    await_signal();
  });
}

HttpServer::HttpServer(const std::string& host, int port, HttpHandlers handlers)
    : state_(std::make_unique<State>()) {
  State& state = *state_;
  state.handlers = std::move(handlers);
  if (rlimit files{}; getrlimit(RLIMIT_NOFILE, &files) == 0) {
    files.rlim_cur = std::max(files.rlim_cur, std::min<rlim_t>(files.rlim_max, 2 * kMostConnections));
    setrlimit(RLIMIT_NOFILE, &files);
  }
  try {
    const tcp::endpoint wanted(asio::ip::make_address(host == "localhost" ? "127.0.0.1" : host), port);
    state.acceptor = tcp::acceptor(state.io, wanted);
    state.address = state.acceptor.local_endpoint();
  } catch (const boost::system::system_error& error) {
    throw InputError(
        "cannot listen on host={} port={}: {}; give an IP address of this machine and a free port", host,
        port, error.code().message());
  }
  state.accept();
  state.await_signal();
  state.thread = std::thread([&state] { state.io.run(); });
}

HttpServer::~HttpServer() { stop(); }

void HttpServer::stop() {
  state_->io.stop();
  if (state_->thread.joinable()) state_->thread.join();
  for (asio::thread_pool* workers : {&state_->workers, &state_->slow_workers}) {
    workers->stop();
    workers->join();
  }
}

std::string HttpServer::url() const {
  const std::string host = state_->address.address().to_string();
  return fmt::format("http://{}:{}", state_->address.address().is_v6() ? '[' + host + ']' : host,
                     state_->address.port());
}

bool HttpServer::is_on_loopback() const { return state_->address.address().is_loopback(); }

}  // namespace stridewise::serve
