// One streamed answer of an OpenAI-compatible server: when its tokens came, or why it failed.
#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/json.h"

namespace stridewise::load {

enum class Failure {
  connection,  ///< no answer began
  status,      ///< an HTTP status other than 200
  error,       ///< the stream held an error
  cut,         ///< it ended before the answer did
  stalled,
  malformed,  ///< it was no stream of tokens
};

inline constexpr std::array kFailureNames = {"connection", "status", "error", "cut", "stalled", "malformed"};

struct ScoredToken {
  std::string text;
  std::vector<std::pair<std::string, double>> likeliest;  ///< with their log-probabilities; itself included
};

struct Reply {
  int asked_tokens = 0;
  double due = 0;                    ///< when it was to be sent
  std::vector<double> token_times;   ///< of each event that held any
  std::optional<int> prompt_tokens;  ///< by the server's own count, as are the next two
  std::optional<int> output_tokens;
  std::optional<int> cached_tokens;
  std::string text;
  std::vector<ScoredToken> scores;  ///< if they were asked for and offered
  std::string finish_reason;
  std::optional<Failure> failure;
  std::string cause;

  void fail(Failure kind, std::string_view why);

  // Of a reply that did not fail, in seconds.
  double first_token_time() const { return token_times.front() - due; }
  double whole_time() const { return token_times.back() - due; }
  /// Nothing for a single token.
  std::optional<double> time_per_token() const;
};

/// Fills in a reply from server-sent events, in pieces that may be cut anywhere.
class ReplyReader {
 public:
  explicit ReplyReader(Reply& reply) : reply_(reply), last_event_(reply.due) {}

  /// False once the reply has failed.
  bool take(std::string_view bytes, double now);

  /// `status` is 0 if no answer began. `broken` is why the connection failed, if it did.
  void end(long status, std::string_view broken);

  double last_event() const { return last_event_; }
  bool is_done() const { return is_done_; }

 private:
  void take_line(std::string_view line, double now);
  void take_event(const Json& event, double now);

  Reply& reply_;
  std::string unfinished_line_;
  std::string other_text_;  ///< the first of what was no event, for a message
  double last_event_;
  size_t events_ = 0;
  bool is_done_ = false;
};

}  // namespace stridewise::load
