// The command, against servers that it starts.
#include <gmock/gmock.h>

#include <set>

#include "support/program.h"
#include "support/stand_in_server.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

class Load : public ::testing::Test {
 protected:
  void SetUp() override { SKIP_WITHOUT_PYTHON(); }

  ProgramResult load(const std::string& options, const Arguments& more) const {
    return stridewise(Arguments{"load", "server=" + stand_in_server("--record record " + options),
                                "output_tokens=30", "--json"} +
                      more);
  }
  ProgramResult stridewise(const Arguments& arguments) const {
    return run_program(arguments, {.environment = {{"STRIDEWISE_HISTORY", folder.path() / "history"}},
                                   .folder = folder.path()});
  }

  ScratchFolder folder;
};

TEST_F(Load, SendsTheWorkloadAndRecordsIt) {
  const Arguments workload = {"prompt_tokens=207", "endpoint=chat", "shared_prefix=0.5",
                              "concurrency=3",     "requests=7",    "api_key=s3cret"};
  for (int run = 0; run < 2; ++run) {
    const ProgramResult result = load("--key {api_key} --per-event 4", workload + Arguments{"run_name=a"});
    ASSERT_EQ(result.status, 0) << result.err;
    const Json figures = result.json();
    EXPECT_EQ(figures["completed"], 7);
    EXPECT_EQ(figures["total_input_tokens"], 7 * 207);
    EXPECT_EQ(figures["total_output_tokens"], 7 * 30);
    EXPECT_EQ(figures["cached_tokens"], 7);
  }
  std::set<std::string> starts;
  std::set<std::string> prompts;
  for (const Json& body : recorded(folder.path() / "record", "messages")) {
    if (body["max_tokens"] != 30) continue;
    const std::vector<std::string> words =
        split(*prompts.insert(body["messages"][0]["content"].get<std::string>()).first, ' ');
    starts.insert(join(std::span(words).first(100), " "));
  }
  EXPECT_EQ(prompts.size(), 14);
  EXPECT_EQ(starts.size(), 2);  // one for each run

  EXPECT_THAT(read_text(folder.path() / "maxtext_output/a/results.jsonl"), Not(HasSubstr("s3cret")));
  EXPECT_THAT(read_text(folder.path() / "maxtext_output/a/report.html"), HasSubstr("id=distributions"));
  const std::string points = stridewise({"history", "points"}).out;
  EXPECT_THAT(points, HasSubstr("median_ttft_ms="));
  each_line(points, [](std::string_view line) { EXPECT_LE(line.size(), 80) << line; });
}

TEST_F(Load, CountsFailuresByCause) {
  const ProgramResult result = load("--mode faulty", {"concurrency=5", "requests=10", "stall_seconds=2"});
  const Json figures = result.json();
  for (const char* name : {"completed", "failed_status", "failed_cut", "failed_stalled", "failed_error"})
    EXPECT_EQ(figures[name], 2) << name;
  EXPECT_EQ(figures["total_output_tokens"], 60);
  EXPECT_THAT(result.err, HasSubstr("8 of 10 requests failed: 2 status (HTTP 400: not this one)"));
}

TEST_F(Load, SaysWhyItCouldNotMeasure) {
  for (const auto& [options, status, cause] : {std::tuple{"--mode dies", 1, "no such quantization"},
                                               {"--mode crash", 1, "it ended with exit status 3"},
                                               {"--key other", 2, "give its key as api_key"},
                                               {"--mode no_usage,short", 2, "give tokenizer_path"}}) {
    const ProgramResult result = load(options, {});
    EXPECT_EQ(result.status, status) << options;
    EXPECT_THAT(result.json().value("error", ""), HasSubstr(cause));
  }
  EXPECT_THAT(load("--mode never", {"startup_seconds=0.5"}).err,
              HasSubstr("not healthy within startup_seconds=0.5"));
  EXPECT_EQ(load("--mode no_usage", {"requests=2"}).json()["total_output_tokens"], 60);
}

TEST_F(Load, HoldsAThousandStreamsUnderTheUsualLimitOnFiles) {
  const Json figures = run_json({"load", "server=" + stand_in_server("--first-ms 500"), "concurrency=1100",
                                 "requests=1100", "warmup_requests=0", "prompt_tokens=8", "output_tokens=2"},
                                {.limits = "-Sn 1024"});
  EXPECT_EQ(figures["completed"], 1100);
}

TEST_F(Load, FindsACapacityOrSaysThatThereIsNone) {
  const Json found =
      load("--first-ms 10 --slots 2", {"max_ttft_ms=60000", "prompt_tokens=8", "run_name=c"}).json();
  EXPECT_GT(found["capacity_requests_per_second"], 0);
  EXPECT_LE(found["capacity_requests_per_second_high"], 200);
  EXPECT_GT(found["trials"].size(), 2);
  EXPECT_THAT(read_text(folder.path() / "maxtext_output/c/report.html"), HasSubstr("<dt>Capacity"));
  EXPECT_THAT(load("--first-ms 10", {"max_ttft_ms=5"}).err,
              HasSubstr("no rate that was tried meets max_ttft_ms=5"));
}

}  // namespace
}  // namespace stridewise::testing
