// The shapes that the builder works out, and the mistakes that it catches. The engine's tests run its output.
#include <gmock/gmock.h>

#include <stdexcept>

#include "xla/stablehlo/elementwise.h"
#include "xla/stablehlo/layout.h"
#include "xla/stablehlo/reductions.h"

namespace stridewise::xla {
namespace {

using ::testing::HasSubstr;

auto mistake(const char* text) { return ::testing::ThrowsMessage<std::logic_error>(HasSubstr(text)); }

TEST(Builder, ShapesFollowNumPy) {
  Builder builder;
  const Value x = builder.argument({Type::bf16, {2, 3, 5}});
  const Value w = builder.argument({Type::bf16, {7, 2, 5}});
  EXPECT_EQ(einsum("btd,obd->tob", x, w, Type::f32).shape, (Shape{Type::f32, {3, 7, 2}}));
  EXPECT_EQ((x > reduce_max(x, {0, -1})).shape, (Shape{Type::pred, {2, 3, 5}}));
  EXPECT_EQ(unsqueeze(reshape(x, {-1, 5}), -2).dims(), (Dims{6, 1, 5}));
  EXPECT_EQ(take(w, builder.argument({Type::s32, {4}})).dims(), (Dims{4, 2, 5}));
  EXPECT_EQ(argmax(x).shape, (Shape{Type::s32, {2, 3}}));
}

TEST(Builder, AMistakeIsNamedWhereItIsMade) {
  Builder builder;
  const Value x = builder.argument({Type::f32, {2, 3}});
  EXPECT_THAT([&] { x + convert(x, Type::bf16); }, mistake("f32[2,3] meets bf16[2,3]"));
  EXPECT_THAT(([&] { x + transpose(x, {1, 0}); }), mistake("does not broadcast"));
  EXPECT_THAT([&] { reshape(x, {4}); }, mistake("cannot become f32[4]"));
  EXPECT_THAT([&] { einsum("ij,jk->ik", x, x); }, mistake("ij,jk->ik does not fit"));
}

}  // namespace
}  // namespace stridewise::xla
