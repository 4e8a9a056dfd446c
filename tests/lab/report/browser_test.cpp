// The page in headless Chromium, which is kept from resolving any host.
#include <gmock/gmock.h>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"
#include "lab/history/history.h"
#include "lab/report/sample_rows.h"
#include "lab/rows/run_files.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

using ::testing::ContainsRegex;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

struct Rendering {
  std::string document;
  std::vector<std::string> console;
};

struct BrowserTest : ::testing::Test {
  void SetUp() override {
    if (!find_program("chromium")) GTEST_SKIP() << "needs chromium";
  }

  Rendering render(const std::string& page) const {
    const ChildResult browser = run_child(
        {"chromium", "--headless", "--no-sandbox", "--disable-gpu", "--disable-dev-shm-usage",
         "--no-proxy-server", "--host-resolver-rules=MAP * ~NOTFOUND", "--disable-background-networking",
         "--disable-component-update", "--user-data-dir=" + (folder.path() / "profile").string(),
         "--enable-logging=stderr", "--dump-dom", "file://" + folder.write("page.html", page).string()},
        {.environment = {{"HOME", folder.path().string()}}, .capture = true});
    EXPECT_EQ(browser.status, 0) << browser.err;
    Rendering rendering{browser.out, split(browser.err, '\n')};
    std::erase_if(rendering.console,
                  [](const std::string& line) { return line.find(":CONSOLE") == std::string::npos; });
    return rendering;
  }

  ScratchFolder folder;
};

// So a silent console means that the page asked for nothing.
TEST_F(BrowserTest, AnyRequestOrScriptWouldShowInTheConsole) {
  const std::string page = page_of_rows({own_row({0, 1, 2, 3}, {0, 1, 2, 3}, 10)}, folder.path());
  const std::string console = join(render(page + "<img src=picture.png><script>1</script>").console, "\n");
  EXPECT_THAT(console, HasSubstr("picture.png"));
  EXPECT_THAT(console, HasSubstr("inline script"));
}

TEST_F(BrowserTest, AFullSweepWithHostileNamesIsTextAndLeavesTheConsoleSilent) {
  const std::string hostile =
      R"("'></title></code></pre></svg><img src=x onerror=alert(1)><script>alert(2)</script>{}<!--)";
  std::vector<Json> rows = full_sweep(own_row);
  for (Json& row : rows) {
    for (const char* key :
         {"model", "device", "build", "quantization", "quality_reference", "reason", "anchor"}) {
      row["dimensions"][key] = hostile;
    }
    row["dimensions"]["run_name"] = "run/point";
  }
  rows[0]["dimensions"].update({{"status", "wrong"}, {"reason", hostile}, {"xla_" + hostile, "1"}});
  rows[1]["dimensions"].update({{"quantization", hostile + "2"}, {"xla_" + hostile, "2"}});
  rows[51]["metrics"].update({{hostile + "_gigaops_per_second", 5}, {hostile + "_traffic_gb_per_second", 5}});
  folder.write("point/tensorboard/autoregress/operations.txt", hostile + " 1.000 100.0%\n");
  for (const char* sweep : {"first", "second"}) {
    rows[51]["dimensions"]["sweep_id"] = sweep;
    record_run((folder.path() / "history.sqlite").string(), "sweep", typed_rows({rows[51]}));
  }

  for (const bool is_tuned : {false, true}) {
    if (is_tuned) {
      rows[0]["dimensions"]["sweep_id"] = "tuned";
      folder.write(kTuningFile, dump_json({{"sweep_id", "tuned"},
                                           {"summary", hostile},
                                           {"changed_arguments", hostile},
                                           {"config_file", hostile},
                                           {"notes", {hostile}}}));
    }
    const Rendering rendering = render(page_of_rows(rows, folder.path()));
    EXPECT_THAT(rendering.console, IsEmpty());
    EXPECT_THAT(rendering.document, Not(ContainsRegex("<(img|script|!--)")));
    EXPECT_THAT(rendering.document, HasSubstr("&lt;script&gt;alert(2)&lt;/script&gt;{}&lt;!--</h1>"));
    EXPECT_THAT(rendering.document, Not(HasSubstr("class=\"missing\"")));
    EXPECT_THAT(rendering.document, HasSubstr("</main>\n<footer>"));
  }
}

}  // namespace
}  // namespace stridewise::testing
