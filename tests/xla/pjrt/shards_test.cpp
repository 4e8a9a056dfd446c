#include "xla/pjrt/shards.h"

#include <gmock/gmock.h>

#include <numeric>
#include <span>

namespace stridewise::xla {
namespace {

TEST(Shards, AreBlocksOfTheWholeArray) {
  const Shape whole{Type::u16, {2, 4, 4}};
  const Shape shard{Type::u16, {2, 2, 2}};
  std::vector<uint16_t> values(32);
  std::iota(values.begin(), values.end(), 0);

  std::vector<uint16_t> piece(8);
  cut_shard(whole, shard, {0, 2, 2}, std::as_bytes(std::span(values)).data(),
            std::as_writable_bytes(std::span(piece)).data());
  EXPECT_THAT(piece, ::testing::ElementsAre(10, 11, 14, 15, 26, 27, 30, 31));

  std::vector<uint16_t> placed(32);
  place_shard(whole, shard, {0, 0, 2}, std::as_bytes(std::span(piece)).data(),
              std::as_writable_bytes(std::span(placed)).data());
  EXPECT_THAT(placed, ::testing::ElementsAreArray({0, 0, 10, 11, 0, 0, 14, 15, 0, 0, 0, 0, 0, 0, 0, 0,
                                                   0, 0, 26, 27, 0, 0, 30, 31, 0, 0, 0, 0, 0, 0, 0, 0}));
}

}  // namespace
}  // namespace stridewise::xla
