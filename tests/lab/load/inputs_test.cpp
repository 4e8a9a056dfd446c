// What users type or save for a load: commands, addresses and datasets.
#include <gmock/gmock.h>

#include "base/error.h"
#include "lab/load/prompts.h"
#include "lab/load/server_host.h"
#include "lab/measure/points.h"
#include "support/files.h"

namespace stridewise::load {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

TEST(ServerCommand, IsSplitOnceAndThenFilled) {
  const Config config = load_config(std::vector<std::string>{
      R"(server=A=1 run --port={port} \
         -m "a \"b\" {model}" '{"x": {n}}' {flag} c\ d '')",
      "server.model=x; rm {n} $(y)", "server.n=4", "server.flag="});
  EXPECT_THAT(server_command(config).filled_with({{"port", "81"}}),
              ElementsAre("env", "A=1", "run", "--port=81", "-m", R"(a "b" x; rm {n} $(y))", R"({"x": 4})",
                          "c d", ""));
}

TEST(ServerCommand, NamesWhatIsWrongWithIt) {
  for (const auto& [words, cause] : std::vector<std::pair<std::vector<std::string>, std::string>>{
           {{}, "give url="},
           {{"server=run"}, "needs {port}"},
           {{"server=run {port} {t}"}, "give server.t="},
           {{"server=run {port}", "server.t=1"}, "has no {t}"},
           {{"server=run {port} > log"}, "without a shell"},
           {{"server=run {port} 'a"}, "never closed"},
           {{"url=http://me:secret@127.0.0.1"}, "api_key"},
           {{"server=run {port} --key=k3y", "api_key=k3y"}, "write {api_key}"},
           {{"server=HF_TOKEN=abc run {port}"}, "set HF_TOKEN in the environment"},
           {{"url=file:///etc"}, "no http"},
           {{"url=127.0.0.1", "requests=2", "concurrency=3"}, "never reach"}}) {
    const Config config = load_config(words);
    EXPECT_THAT([&] { check_load_config(config); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

TEST(Address, IsTheRootHoweverItIsTyped) {
  for (const char* url : {"127.0.0.1:80", "http://127.0.0.1:80/", "http://127.0.0.1:80/v1/",
                          "127.0.0.1:80/v1/chat/completions"})
    EXPECT_EQ(address_of(url, "").root, "http://127.0.0.1:80");
}

TEST(Dataset, TakesEachFormOfARequest) {
  const testing::ScratchFolder folder;
  const Json asked = Json::array({{{"role", "user"}, {"content", "Hi"}}});
  for (
      const char* text :
      {R"([{"conversations": []}, {"id": 1, "conversations": [{"from": "gpt", "value": "lost"}, {"from": "human", "value": "Hi"},
           {"from": "gpt", "value": "twelve bytes"}, {"from": "human", "value": "later"}]}])",
       ("\xEF\xBB\xBF\r\n"
        R"({"Messages": [{"Role": " User", "Content": "Hi"}], "max_tokens": "3"})"
        "\r\n\r\n"),
       R"({"custom_id": "a", "body": {"messages": [{"role": "user", "content": "Hi"}], "max_completion_tokens": 3}})",
       R"({"messages": [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "nine more"}]})",
       R"({"prompt": "Hi", "max_tokens": 3})"}) {
    const std::vector<Prompt> prompts = read_dataset(folder.write("requests", text));
    ASSERT_EQ(prompts.size(), 1) << text;
    EXPECT_EQ(prompts[0].messages, asked) << text;
    EXPECT_EQ(prompts[0].output_tokens, 3) << text;
  }
  for (const auto& [text, cause] :
       {std::pair{"", "holds no request"},
        {"{\"prompt\": \"a\"}\n{\"prompt\": ", "line 2 is no JSON"},
        {R"([{"messages": [{"role": "usr"}]}])", "entry 1: the role `usr`"},
        {R"({"prompt": "a", "max_tokens": -1})", "line 1: -1 is no number of tokens"}}) {
    const fs::path file = folder.write("requests", text);
    EXPECT_THAT([&] { read_dataset(file); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  }
}

TEST(Dataset, SharesNoPrefixWithAnEarlierPass) {
  const testing::ScratchFolder folder;
  Datasets datasets;
  PromptSource source(
      {.output_tokens = 9,
       .dataset_file = folder.write("a.jsonl", "{\"prompt\": \"Same 1\"}\n{\"prompt\": \"Same 2\"}")},
      datasets);
  const auto start_of_next = [&] {
    const std::string text = source.next().messages[0]["content"];
    return text.substr(0, text.find("Same"));
  };
  const std::string first = start_of_next();
  EXPECT_EQ(start_of_next(), first);
  EXPECT_NE(start_of_next(), first);
}

TEST(Dataset, PartsOfAMessageAreJoinedForACompletion) {
  const Prompt prompt = {
      .messages =
          Json::parse(R"([{"content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}])")};
  EXPECT_EQ(Json::parse(request_for(prompt, {}).body)["prompt"], "a\nb");
}

TEST(Examples, NameServersThatCanBeStarted) {
  for (const auto& file : fs::directory_iterator(testing::data_path("../../examples/servers"))) {
    const Config config = load_config(std::vector<std::string>{file.path(), "server.model=m"});
    for (const SweepPoint& point : sweep_points(config, {}))
      EXPECT_THAT(server_command(config.with(point.settings)).filled_with({{"port", "1"}}),
                  ::testing::Contains("--port"));
  }
}

}  // namespace
}  // namespace stridewise::load
