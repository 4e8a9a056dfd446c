#include "lab/measure/points.h"

#include <gmock/gmock.h>

#include "base/error.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;

std::vector<std::string> folders_of(const std::vector<std::string>& arguments,
                                    const std::vector<LayoutPair>& pairs = {}) {
  std::vector<std::string> folders;
  for (const SweepPoint& point : sweep_points(load_config(arguments), pairs)) folders.push_back(point.folder);
  return folders;
}

Metadata metadata_of(std::string_view text) {
  return read_metadata(ScratchFolder().write("metadata.json", text));
}

TEST(Points, AxesAreCrossed) {
  EXPECT_THAT(folders_of({"sweep.ar_cache_axis_order=0213:1203", "sweep.reshape_q=true:false"}),
              ElementsAre("194-1203-0213-reshape_q=True", "194-1203-0213-reshape_q=False",
                          "200-1203-1203-reshape_q=True", "200-1203-1203-reshape_q=False"));
  EXPECT_EQ(folders_of({"sweep.prefill_cache_axis_order=all", "sweep.ar_cache_axis_order=all"}).size(), 576);
}

TEST(Points, KeysOfOneAxisMoveInStepWhichIsAlsoTheDefault) {
  const std::vector<std::string> folders =
      folders_of({"sweep.prefill_cache_axis_order,ar_cache_axis_order=all"});
  ASSERT_EQ(folders.size(), 24);
  EXPECT_EQ(folders.back(), "575-3210-3210");
  EXPECT_EQ(folders, folders_of({}));
}

TEST(Points, EachHasAFolderOfItsOwnInsideTheRun) {
  EXPECT_THAT(folders_of({"sweep.ar_cache_axis_order=0213:1203:0213"}),
              ElementsAre("194-1203-0213", "200-1203-1203", "194-1203-0213+2"));
  EXPECT_THAT(folders_of({}, {{"../x", {{kPrefillOrderKey, "0,1,2,3"}, {kArOrderKey, "0,1,2,3"}}}}),
              ElementsAre(".._x-0123-0123"));
}

TEST(Points, SettingsAreQuotedForAShell) {
  EXPECT_EQ(arguments_text({{"a", "0,1"}, {"b", "it's $x"}}), R"(a=0,1 b='it'\''s $x')");
}

TEST(MetadataFile, EverySpellingGivesTheCleanFilesResult) {
  const Metadata clean = metadata_of(R"({"two_axis_order_product_id_list": "50:74",
      "prefill_cache_axis_order_list": "0,2,1,3:0,2,3,1", "ar_cache_axis_order_list": "0,2,1,3:0,2,1,3",
      "flatten_microbenchmark_results": "true"})");
  EXPECT_THAT(folders_of({}, clean.pairs), ElementsAre("50-0213-0213", "74-0231-0213"));
  for (
      const char* text :
      {R"({"two_axis_order_product_id_list": [50, 74], "prefill_cache_axis_order_list": [[0,2,1,3], [0,2,3,1]],
            "ar_cache_axis_order_list": ["0, 2, 1, 3", "0213"], "flatten_microbenchmark_results": true})",
       "\xEF\xBB\xBF{\"two_axis_order_product_id_list\": \"50, 74\",\r\n\"prefill_cache_axis_order_list\": "
       "\"0213,0231\",\r\n"
       "\"ar_cache_axis_order_list\": \"0, 2, 1, 3 : 0, 2, 1, 3:\", \"flatten_microbenchmark_results\": "
       "True}\r\n"}) {
    const Metadata metadata = metadata_of(text);
    EXPECT_EQ(folders_of({}, metadata.pairs), folders_of({}, clean.pairs));
    EXPECT_EQ(metadata.labels, clean.labels);
  }
}

TEST(MetadataFile, TheShortestListEndsTheSweepAndIdsAreOptional) {
  const Metadata metadata =
      metadata_of(R"({"prefill_cache_axis_order_list": "0231:0123", "ar_cache_axis_order_list": [0,2,1,3]})");
  EXPECT_THAT(folders_of({}, metadata.pairs), ElementsAre("74-0231-0213"));
}

TEST(MetadataFile, AFaultIsNamed) {
  const auto refusal = [](const char* text, const char* cause) {
    EXPECT_THAT([&] { metadata_of(text); }, ThrowsMessage<InputError>(HasSubstr(cause)));
  };
  refusal("[]", "JSON object");
  refusal(R"({"prefill_cache_axis_order_list": "0123"})", "has no ar_cache_axis_order_list");
  refusal(R"({"prefill_cache_axis_order_list": "0,1,2,3,0,2,1,3"})", "prefill_cache_axis_order_list");
  refusal(R"({"prefill_cache_axis_order_list": []})", "is empty");
}

}  // namespace
}  // namespace stridewise::testing
