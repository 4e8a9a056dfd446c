#include "base/process.h"
#include "base/text.h"
#include "cli/checks.h"

namespace stridewise::testing {
namespace {

std::vector<std::string> completions_of(const std::string& line) {
  const ChildResult result =
      run_child({"bash", "-c",
                 R"(source "$0"; COMP_LINE=$2 COMP_POINT=${#2}; _stridewise "$1"; echo "${COMPREPLY[*]}")",
                 data_path("../../packaging/completion.bash"), STRIDEWISE_PROGRAM, "stridewise " + line},
                {.capture = true});
  return split(result.out, ' ');
}

TEST(Completion, OffersCommandsActionsOptionsKeysAndValues) {
  using ::testing::ElementsAre;
  EXPECT_THAT(completions_of("s"), ElementsAre("serve", "score", "sweep"));
  EXPECT_THAT(completions_of("job c"), ElementsAre("cancel", "collect"));
  EXPECT_THAT(completions_of("history e"), ElementsAre("export"));
  EXPECT_THAT(completions_of("flags --ex"), ElementsAre("--explain"));
  EXPECT_THAT(completions_of("fusion --model"), ElementsAre("--model-type"));
  EXPECT_THAT(completions_of("bench a.yml quanti"), ElementsAre("quantization=", "quantize_kvcache="));
  EXPECT_THAT(completions_of("bench huge"), ElementsAre("huge_pages="));
  EXPECT_THAT(completions_of("bench --h"), ElementsAre("--help", "--help-all"));
  EXPECT_THAT(completions_of("sweep sweep.thr"), ElementsAre("sweep.threads="));
  EXPECT_THAT(completions_of("sweep sweep.quantization=int8:int4"), ElementsAre("int4", "int4w"));
  EXPECT_THAT(completions_of("bench reshape_q=t"), ElementsAre("true"));
  EXPECT_THAT(completions_of("estimate model_name=gemma-"), ElementsAre("gemma-2b", "gemma-7b"));
  EXPECT_THAT(completions_of("decode model=./"), ElementsAre(""));
}

}  // namespace
}  // namespace stridewise::testing
