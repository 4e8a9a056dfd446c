// From a server's bytes and their times to figures, with no clock.
#include "lab/load/figures.h"

#include <gmock/gmock.h>

#include "lab/load/capacity.h"
#include "lab/load/loader.h"

namespace stridewise::load {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

constexpr const char* kToken = "data: {\"choices\":[{\"text\":\"a\"}]}\n\n";
constexpr const char* kEnd = "data: {\"choices\":[{\"text\":\"\",\"finish_reason\":\"length\"}]}\n\n";

// The pieces come a second apart, from time 1 on.
Reply read_reply(const std::vector<std::string>& pieces, long status = 200, const char* broken = "") {
  Reply reply = {.asked_tokens = 9};
  ReplyReader reader(reply);
  double now = 0;
  for (const std::string& piece : pieces) reader.take(piece, ++now);
  reader.end(status, broken);
  return reply;
}

TEST(Reply, IsTimedByItsTokensAndCountedByItsUsage) {
  const Reply reply = read_reply(
      {": ping\r\n\r\ndata: {\"choices\":[{\"delta\":{\"role\":\"assistant\",\"content\":\"\"}}]}\r\n\r\n",
       R"(data:{"choices":[{"delta":{"reasoning_con)", "tent\":\"hm\"}}]}\n\n",
       "data: {\"choices\":[{\"delta\":{\"content\":\"four of them\"}}]}\n\n",
       "data: {\"choices\":[{\"delta\":{\"content\":\"four more\"},\"finish_reason\":\"length\"}]}\n\n",
       R"(data: {"choices":[],"usage":{"prompt_tokens":20,"completion_tokens":9,"prompt_tokens_details":{"cached_tokens":16}}}

data: [DONE])"});
  ASSERT_FALSE(reply.failure) << reply.cause;
  EXPECT_THAT(reply.token_times, ElementsAre(3, 4, 5));
  EXPECT_EQ(reply.time_per_token(), 2.0 / 8);
  EXPECT_EQ(reply.cached_tokens, 16);
}

TEST(Reply, NamesWhyItFailed) {
  EXPECT_FALSE(read_reply({kToken, kEnd}).failure);
  EXPECT_EQ(read_reply({kToken}).failure, Failure::cut);
  EXPECT_EQ(read_reply({kToken, kEnd}, 200, "reset").failure, Failure::cut);
  EXPECT_EQ(read_reply({}, 0, "refused").failure, Failure::connection);
  EXPECT_EQ(read_reply({kToken, "data: {\"error\":\"x\"}\n\ndata: [DONE]\n\n"}).failure, Failure::error);
  EXPECT_EQ(read_reply({"data: <html>\n\n"}).failure, Failure::malformed);
  EXPECT_EQ(read_reply({R"({"choices":[{"text":"not streamed"}]})"}).failure, Failure::malformed);
  EXPECT_EQ(read_reply({kEnd, "data: [DONE]\n\n"}).failure, Failure::malformed);
  EXPECT_EQ(read_reply(std::vector<std::string>(2000, kToken)).failure, Failure::malformed);
  EXPECT_EQ(read_reply({R"({"error":{"message":"too long\u001b"}})"}, 400).cause, "HTTP 400: too long?");
}

TEST(Figures, TimeOnlyWhatCompleted) {
  Traffic traffic = {.seconds = 10};
  for (const double first : {0.1, 0.2, 0.3, 0.9}) {
    traffic.replies.push_back({.asked_tokens = 5,
                               .due = 1,
                               .token_times = {1 + first, 1.04 + first, 1.08 + first},
                               .output_tokens = 5});
  }
  traffic.replies.push_back({.token_times = {0.001}, .failure = Failure::cut});
  const Row row = {metrics_of(figures_of(traffic, {500, 25}), {})};
  for (const auto& [name, value] : {std::pair{"completed", 4.0},
                                    {"failed_cut", 1},
                                    {"output_throughput", 2},
                                    {"goodput", 0.3},
                                    {"median_ttft_ms", 250},
                                    {"mean_ttft_ms", 375},
                                    {"p99_ttft_ms", 882},
                                    {"median_tpot_ms", 20},
                                    {"median_itl_ms", 40}})
    EXPECT_NEAR(row.metric(name).value(), value, 1e-6) << name;
  EXPECT_EQ(figures_of(traffic, {500, 19}).good, 0);

  EXPECT_TRUE(doubts_about(figures_of(traffic, {})).empty());
  traffic.client_lag = 0.02;
  EXPECT_THAT(doubts_about(figures_of(traffic, {})), ElementsAre(HasSubstr("the client itself")));
}

TEST(Arrivals, HaveExponentialGaps) {
  std::mt19937_64 random(1);  // NOLINT(cert-msc51-cpp): the test must repeat
  const std::vector<double> times = poisson_arrivals(20000, 50, random);
  int long_gaps = 0;
  for (size_t i = 1; i < times.size(); ++i) long_gaps += times[i] - times[i - 1] > 1.0 / 50 ? 1 : 0;
  EXPECT_NEAR(times.back(), 400, 1);
  EXPECT_NEAR(long_gaps / 20000.0, std::exp(-1), 0.01);
}

// One slot, whose requests take 0.1 s each and give their first token at the end.
Figures one_slot_queue(const Pressure& pressure, const Targets& targets, std::mt19937_64& random) {
  const std::vector<double> arrivals =
      poisson_arrivals(pressure.requests, std::max(pressure.request_rate, 1e-9), random);
  Traffic traffic;
  for (int i = 0; i < pressure.requests; ++i) {
    const double due = pressure.request_rate > 0  ? arrivals[i]
                       : i < pressure.concurrency ? 0
                                                  : traffic.replies[i - pressure.concurrency].token_times[0];
    traffic.seconds = std::max(traffic.seconds, due) + 0.1;
    traffic.replies.push_back({.due = due, .token_times = {traffic.seconds}, .output_tokens = 1});
  }
  return figures_of(traffic, targets);
}

// In such a queue the chance to wait under one service time is (1 - r) e^r at utilization r, by Erlang's
// formula. That is 0.9 at r = 0.3917.
TEST(Capacity, IsThatOfQueueingTheory) {
  std::mt19937_64 random(2);  // NOLINT(cert-msc51-cpp): the test must repeat
  const auto capacity_for = [&](const Targets& targets, int requests) {
    return find_capacity(targets, requests,
                         [&](const Pressure& one) { return one_slot_queue(one, targets, random); });
  };
  EXPECT_NEAR(capacity_for({200}, 20000).rate.value, 3.917, 0.3);
  int covered = 0;
  for (int run = 0; run < 40; ++run) {
    const Interval rate = capacity_for({200}, 40).rate;
    covered += rate.low <= 3.917 && 3.917 <= rate.high ? 1 : 0;
  }
  EXPECT_GE(covered, 34);
  EXPECT_FALSE(capacity_for({90}, 40).best);
  EXPECT_LE(capacity_for({1e6}, 40).rate.high, 10.001);  // however patient its clients are
}

// 32 slots at 200 tokens a second each, for answers of 10 tokens and, one time in ten, 910: 64 a second.
TEST(Capacity, HasATrueCeilingWhenAnswersDifferInLength) {
  std::mt19937_64 random(4);  // NOLINT(cert-msc51-cpp): the test must repeat
  const auto serve = [&](const Pressure& pressure) {
    const std::vector<double> arrivals =
        poisson_arrivals(pressure.requests, std::max(pressure.request_rate, 1e-9), random);
    std::vector<double> slots(32);
    std::vector<double> clients(std::max(pressure.concurrency, 1));
    Traffic traffic;
    for (const double arrival : arrivals) {
      double& client = *std::ranges::min_element(clients);
      double& slot = *std::ranges::min_element(slots);
      Reply reply = {.due = pressure.request_rate > 0 ? arrival : client,
                     .output_tokens = random() % 10 == 0 ? 910 : 10};
      slot = std::max(slot, reply.due);
      while (std::ssize(reply.token_times) < reply.output_tokens) reply.token_times.push_back(slot += 0.005);
      traffic.seconds = std::max(traffic.seconds, client = slot);
      traffic.replies.push_back(reply);
    }
    return figures_of(traffic, {200});
  };
  for (int run = 0; run < 5; ++run) EXPECT_NEAR(find_capacity({200}, 40, serve).rate.value, 55, 20);
}

}  // namespace
}  // namespace stridewise::load
