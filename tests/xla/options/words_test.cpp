#include <gmock/gmock.h>
#include <rapidcheck.h>

#include <set>

#include "support/configs.h"
#include "xla/options/flag_sets.h"
#include "xla/options/flag_values.h"

namespace stridewise::xla {
namespace {

using ::testing::ElementsAre;

TEST(XlaWords, QuotesCountOnlyDirectlyAfterTheEqualsSign) {
  EXPECT_THAT(split_xla_flags("\t--a='x \\y'\r\n--b=\"p \\\"q\\\\\"--c=d'e --f=").read,
              ElementsAre("--a=x \\y", "--b=p \"q\\", "--c=d'e", "--f="));
  const XlaWords open = split_xla_flags("--a=\"x --b=1");
  EXPECT_THAT(open.read, ElementsAre("--a=x --b=1"));
  EXPECT_TRUE(open.unclosed_quote);
}

TEST(XlaWords, ReadingStopsAtTheFirstWordWithoutADash) {
  const XlaWords words = split_xla_flags("--a 1 --b=2");
  EXPECT_THAT(words.read, ElementsAre("--a"));
  EXPECT_THAT(words.dropped, ElementsAre("1", "--b=2"));
}

TEST(XlaWords, AnyValueSurvivesQuoting) {
  EXPECT_TRUE(rc::check([] {
    const auto value = *rc::gen::container<std::string>(rc::gen::elementOf(std::string("a '\"\\\n\t=-")));
    const XlaWords words = split_xla_flags(flags_text(std::vector<Flag>{{"a", value}, {"b"}}));
    RC_ASSERT(words.read == (std::vector<std::string>{"--a=" + value, "--b"}));
  }));
  EXPECT_THAT([] { flag_word({"xla_jf_dump_to", "a b"}, Channel::libtpu); }, testing::refuses_with("space"));
}

TEST(Catalogue, NamesAreUniqueAndEverySetHoldsValidLiveFlags) {
  std::set<std::string_view> names;
  for (const Channel channel : kChannels) {
    for (const FlagSpec& spec : catalogue(channel)) {
      EXPECT_TRUE(names.insert(spec.name).second) << spec.name;
      EXPECT_TRUE(spec.state < FlagState::inert || !spec.history.empty()) << spec.name;
    }
  }
  std::vector<FlagRule> rules(default_rules().begin(), default_rules().end());
  for (const FlagGroup& group : flag_groups())
    rules.insert(rules.end(), group.rules.begin(), group.rules.end());
  for (const FlagRule& rule : rules) {
    const FlagSpec* spec = find_flag(rule.name);
    ASSERT_NE(spec, nullptr) << rule.name;
    EXPECT_LT(spec->state, FlagState::inert) << rule.name;
    EXPECT_TRUE(is_valid_value(spec->type, likely_channel(rule.name).value_or(Channel::xla), rule.value))
        << rule.name;
  }
}

TEST(Catalogue, ANeighbourInAFamilyIsNoMisspelling) {
  EXPECT_EQ(misspelt_flag("xla_tpu_scoped_vmem_limit_kb"), "xla_tpu_scoped_vmem_limit_kib");
  EXPECT_EQ(misspelt_flag("xla_gpu_enable_trition_gemm"), "xla_gpu_enable_triton_gemm");
  EXPECT_EQ(misspelt_flag("XLA-DUMP-TO"), "xla_dump_to");
  for (const char* real : {"xla_gpu_enable_fast_min_max", "xla_dump_hlo_as_url", "xla_cpu_use_acl",
                           "xla_tpu_enable_sparse_core_collective_offload_nd_all_gather_v9"}) {
    EXPECT_EQ(misspelt_flag(real), std::nullopt) << real;
  }
}

}  // namespace
}  // namespace stridewise::xla
