#include "base/process.h"
#include "serve/running_server.h"

namespace stridewise::testing {
namespace {

TEST_F(Server, ItsPageChatsInABrowserAndShowsTextAsText) {
  if (!find_program("chromium")) GTEST_SKIP() << "needs chromium";
  start({"max_target_length=20000"});
  const ChildResult result = run_child({"python3", data_path("use_chat_page.py"),
                                        fmt::format("http://127.0.0.1:{}/", port), folder.path() / "profile"},
                                       {.capture = true});
  ASSERT_EQ(result.status, 0) << result.err;
  const Json page = Json::parse(result.out);
  EXPECT_EQ(page["complaints"], Json::array());
  EXPECT_EQ(page["paragraphs"][0], Json::array({"user", "<b>hi</b>"}));
  EXPECT_GE(page["paragraphs"].size(), 3);  // a random model may end one of its replies at once
  EXPECT_THAT(page["header"].get<std::string>(),
              ::testing::ContainsRegex("[1-9][0-9]* of [0-9]+ prompt tokens reused.*[1-9][0-9]* reusable"));
}

}  // namespace
}  // namespace stridewise::testing
