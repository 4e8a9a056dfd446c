// Ranking rows of estimates and writing their shortlist, with no compiler.
#include "lab/search/shortlist.h"

#include <gmock/gmock.h>

#include "lab/search/target_ranking_text.h"
#include "support/files.h"
#include "support/rows.h"

namespace stridewise {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;

struct MadeUpPoint {
  std::string order;  ///< of both caches
  int batch = 0;
  int64_t cycles = 0;  ///< 0 if it does not fit
  std::string program;
};

SweepResult made_up_sweep(const std::filesystem::path& folder, const std::vector<MadeUpPoint>& points) {
  SweepResult result{.folder = folder};
  for (const auto& [digits, batch, cycles, program] : points) {
    const AxisOrder order = parse_axis_order(digits, "order");
    const std::string text = order_text(order);
    result.points.push_back(
        {{{kPrefillOrderKey, text}, {kArOrderKey, text}, {"per_device_batch_size", std::to_string(batch)}}});
    result.rows.push_back(
        testing::typed_row({{"metrics",
                             {{"estimated_generate_cycles", cycles},
                              {"estimated_bytes_per_device", 1000},
                              {"global_batch_size", 4 * batch}}},
                            {"dimensions",
                             {{"status", cycles > 0 ? "ok" : "oom"},
                              {"target", "v6e-4"},
                              {"inference_microbenchmark_stages", "generate"},
                              {"generate_program", program},
                              {"two_axis_order_product_id", std::to_string(order_pair_id(order, order))},
                              {kPrefillOrderKey, text},
                              {kArOrderKey, text}}}}));
  }
  return result;
}

std::vector<std::vector<size_t>> points_in_order(const TargetRanking& ranking) {
  std::vector<std::vector<size_t>> points;
  points.reserve(ranking.programs.size());
  for (const RankedProgram& program : ranking.programs) points.push_back(program.points);
  return points;
}

class Shortlist : public ::testing::Test {
 protected:
  testing::ScratchFolder folder_;
  SweepResult result_ = made_up_sweep(folder_.path(), {{"0123", 8, 0, ""},
                                                       {"1203", 2, 900, "a"},
                                                       {"0231", 2, 600, "b"},
                                                       {"0213", 2, 600, "b"},
                                                       {"0231", 1, 400, "b"}});
};

TEST_F(Shortlist, RanksByCyclesForEachTokenOrForEachStep) {
  EXPECT_THAT(points_in_order(rank_estimates(result_)),
              ElementsAre(ElementsAre(2, 3), ElementsAre(4), ElementsAre(1), ElementsAre(0)));
  for (Row& row : result_.rows) row.set_dimension(kConfigDimension, R"({"goal": "latency"})");
  EXPECT_THAT(points_in_order(rank_estimates(result_)),
              ElementsAre(ElementsAre(4), ElementsAre(2, 3), ElementsAre(1), ElementsAre(0)));
}

TEST_F(Shortlist, IsAMetadataFileForEachChoiceOfTheOtherKeys) {
  const std::filesystem::path stale = folder_.write("shortlist-3.json", "{}");
  const TargetRanking ranking = rank_estimates(result_);
  const std::vector<ShortlistFile> files = write_shortlist(result_, ranking);
  ASSERT_EQ(files.size(), 2);
  EXPECT_FALSE(std::filesystem::exists(stale));
  EXPECT_EQ(arguments_text(files[1].settings), "per_device_batch_size=1");

  const Json file = read_json(folder_.path() / "shortlist.json");
  EXPECT_TRUE(std::ranges::all_of(file, &Json::is_string));
  EXPECT_EQ(file["flatten_microbenchmark_results"], "true");
  EXPECT_EQ(file["two_axis_order_product_id_list"], "75:200");
  EXPECT_EQ(file["prefill_cache_axis_order_list"], "0,2,3,1:1,2,0,3");
  EXPECT_EQ(file["ar_cache_axis_order_list"], "0,2,3,1:1,2,0,3");
  EXPECT_EQ(read_metadata(files[0].path).pairs.at(1).orders.back().second, "1,2,0,3");

  const std::string text = target_ranking_text(result_, ranking, files);
  for (const char* part :
       {"Nothing was run", "1.50x", "does not fit", "per_device_batch_size=2 inference_metadata_file="})
    EXPECT_THAT(text, HasSubstr(part));
}

TEST_F(Shortlist, KeepsTheBestEight) {
  std::vector<MadeUpPoint> points;
  for (const AxisOrder& order : all_axis_orders())
    points.push_back({order_digits(order), 1, 100 - std::ssize(points), order_digits(order)});
  const SweepResult result = made_up_sweep(folder_.path(), points);
  const Metadata metadata = read_metadata(write_shortlist(result, rank_estimates(result)).at(0).path);
  ASSERT_EQ(metadata.pairs.size(), 8);
  EXPECT_EQ(metadata.pairs.front().id, "575");
}

}  // namespace
}  // namespace stridewise
