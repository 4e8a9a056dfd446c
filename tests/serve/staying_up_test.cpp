// Bad, absent and too many clients.
#include <list>

#include "serve/running_server.h"

namespace stridewise::testing {
namespace {

// It would take minutes.
std::string endless_request(int choices, bool streams) {
  return http_request(
      "/v1/completions",
      Json{{"prompt", "a"}, {"max_tokens", 99'000}, {"ignore_eos", true}, {"n", choices}, {"stream", streams}}
          .dump());
}

TEST_F(Server, ABadFieldGets400AndItsName) {
  start();
  const Json bad = Json::parse(
      R"({"temperature": "hot", "n": 0, "max_tokens": 1.5, "stop": [1], "logit_bias": {"96": 1}, "prompt": [[96]],
      "top_p": 2, "suffix": "x", "response_format": {"type": "xml"}, "stream": 1, "seed": 0.5})");
  for (const auto& item : bad.items()) {
    const Reply reply = complete({{item.key(), item.value()}});
    EXPECT_EQ(reply.status, 400) << item.key();
    EXPECT_EQ(reply.json()["error"]["param"], Json(item.key()));
  }
  EXPECT_EQ(complete({{"max_tokens", 250}}).json()["error"]["code"], "context_length_exceeded");
  EXPECT_EQ(chat({{"messages", Json::array({{{"role", "user"}}})}}).json()["error"]["param"], "messages");
  EXPECT_EQ(chat({{"tool_choice", "required"}}).json()["error"]["param"], "tool_choice");
  EXPECT_EQ(complete(Json::object()).status, 200);
}

TEST_F(Server, ASchemaThatWouldNotBeEnforcedIsRefusedByName) {
  start();
  for (const auto& [schema, name] :
       {std::pair{R"({"properties": {"not": {"uniqueItems": true}}})", "uniqueItems"},
        {R"({"required": ["a"]})", "required property"},
        {R"({"default": {"maxItems": 5000}, "items": {"maxLength": 5000}})", "maxLength"}}) {
    const Reply reply = chat(
        {{"response_format", {{"type", "json_schema"}, {"json_schema", {{"schema", Json::parse(schema)}}}}}});
    EXPECT_EQ(reply.status, 400);
    EXPECT_THAT(reply.body, ::testing::HasSubstr(name));
  }
}

TEST_F(Server, RubbishIsRefusedAndDisturbsNobody) {
  start();
  const Client silent(port, "POST /v1/completions HTTP/1.1\r\nContent-Length: 9\r\n\r\n{");
  const auto status_of = [&](const std::string& bytes) { return Client(port, bytes).reply().status; };
  EXPECT_EQ(status_of("\x01\x02 rubbish\r\n\r\n"), 400);
  EXPECT_EQ(status_of(http_request("/v1/completions", "{\"prompt\": \"\xFF\"}")), 400);
  EXPECT_EQ(status_of(http_request("/v1/completions", std::string(100'000, '['))), 400);
  EXPECT_EQ(status_of(http_request("/v1/completions", std::string(4'000'001, ' '))), 413);
  EXPECT_EQ(status_of(http_request("/", "", "A: " + std::string(20'000, 'a') + "\r\n")), 431);
  EXPECT_EQ(get("/v1/completions").status, 405);
  EXPECT_EQ(get("/nothing").status, 404);
  const std::string twice =
      Client(port, http_request("/v1/completions", R"({"prompt": "a"})", "") + http_request("/health"))
          .reply()
          .body;
  EXPECT_THAT(twice, ::testing::ContainsRegex("text_completion.*200 OK"));
}

TEST_F(Server, AKeyGuardsAllButHealthMetricsAndThePage) {
  start({"api_key=private"});
  const auto status_with = [&](const std::string& key) {
    return Client(port, http_request("/v1/models", "",
                                     "Connection: close\r\nAuthorization: Bearer " + key + "\r\n"))
        .reply()
        .status;
  };
  EXPECT_EQ(status_with("private"), 200);
  EXPECT_EQ(status_with("privatE"), 401);
  EXPECT_EQ(complete(Json::object()).status, 401);
  EXPECT_EQ(get("/metrics").status, 200);
}

TEST_F(Server, AClientThatLeavesFreesItsPagesAndOneThatNeverReadsStallsNobody) {
  start({"max_target_length=100000"});
  for (const bool streams : {true, false}) {
    {
      const Client deaf(port, endless_request(2, streams));
      await([&] { return metric("sequences_running") == 2; });
      deaf.send_more("\r\n");
      EXPECT_EQ(complete(Json::object()).status, 200);
    }
    await([&] { return metric("cache_pages_held") == 0; });
  }
  EXPECT_EQ(metric("sequences_cancelled_total"), 4);
}

TEST_F(Server, AFullQueueGets429UntilThereIsRoom) {
  start({"max_target_length=100000", "per_device_batch_size=1"});
  std::list<Client> clients;
  for (const int waiting : {255, 511}) {
    clients.emplace_back(port, endless_request(256, false));
    await([&] { return metric("sequences_waiting") == waiting; });
  }
  EXPECT_EQ(complete({{"n", 2}}).status, 429);
  clients.clear();
  await([&] { return metric("sequences_waiting") == 0; });
  EXPECT_EQ(complete({{"n", 2}}).status, 200);
}

TEST_F(Server, SigtermFinishesWhatWasAccepted) {
  start({"max_target_length=100000", "per_device_batch_size=1"});
  std::optional<Client> blocker(std::in_place, port, endless_request(1, false));
  await([&] { return metric("sequences_running") == 1; });
  const Client waiting(port, http_request("/v1/completions", R"({"prompt": "a", "ignore_eos": true})"));
  await([&] { return metric("sequences_waiting") == 1; });
  program->kill(SIGTERM);
  await([&] { return get("/health").status == 0; });
  blocker.reset();
  EXPECT_EQ(waiting.reply().json()["usage"]["completion_tokens"], 16);
  EXPECT_EQ(program->wait().status, 0);
  program.reset();
}

TEST_F(Server, APortInUseIsNamed) {
  start();
  const ProgramResult second =
      run_program(Arguments{"serve", fmt::format("port={}", port)} + model_arguments());
  EXPECT_EQ(second.status, 2);
  EXPECT_THAT(second.err, ::testing::HasSubstr("in use"));
}

}  // namespace
}  // namespace stridewise::testing
