// The families with states, latents, shared caches or several kinds of layer, against transformers in
// float32.
#include <gmock/gmock.h>

#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "backends/support/backends.h"
#include "backends/support/scenario.h"
#include "base/json.h"
#include "inference/plain_model.h"
#include "support/files.h"

namespace stridewise::testing {
namespace {

using Tokens = std::vector<int32_t>;

struct Reference {
  explicit Reference(const fs::path& folder) {
    const bool has_long = fs::exists(folder / "expected-long.json");
    const Json expected = read_json(folder / (has_long ? "expected-long.json" : "expected.json"));
    tokens = expected["tokens"].get<Tokens>();
    logprobs = expected["logprobs"].get<std::vector<double>>();
  }

  int length() const { return static_cast<int>(tokens.size()); }

  // Prompts of these lengths, each then continued to the end.
  double worst_error(LoadedModel& loaded, EngineSettings settings, const std::vector<int>& prompts) const {
    settings.slots = static_cast<int>(prompts.size());
    settings.prefill_capacity = std::ranges::max(prompts);
    settings.ar_capacity = settings.planned_length.emplace(length());
    settings.compile_options = quick_to_compile();
    const auto actual = forced_logprobs(*loaded.open(settings), tokens, prompts);
    double worst = 0;
    for (size_t slot = 0; slot < actual.size(); ++slot) {
      for (size_t i = 0; i < actual[slot].size(); ++i) {
        const double error = std::abs(actual[slot][i] - logprobs.at(prompts[slot] - 1 + i));
        worst = std::isnan(error) ? 1e30 : std::max(worst, error);
      }
    }
    return worst;
  }

  Tokens tokens;
  std::vector<double> logprobs;
};

double plain_error(const OpenModel& open, const Reference& reference) {
  std::set<int> wanted;
  for (int i = 0; i + 1 < reference.length(); ++i) wanted.insert(i);
  double worst = 0;
  for (const auto& [at, logits] :
       plain_logits(open.model.architecture, *open.source, reference.tokens, wanted)) {
    const double error = std::abs(logprob_of(logits, reference.tokens[at + 1]) - reference.logprobs[at]);
    worst = std::isnan(error) ? 1e30 : std::max(worst, error);
  }
  return worst;
}

TEST(NewerFamilies, PlainLoopsAgreeFromFoldersAndFromGguf) {
  for (const std::string& family : newer_families()) {
    const Reference reference(data_path("tiny-models/" + family));
    EXPECT_LT(plain_error(tiny_model(family), reference), 3e-4) << family;
    if (family == "phi3_short") continue;
    OpenModel converted(data_path("gguf/" + family + ".gguf").string());
    // The converter drops this one's unusual pattern of windows and its scale of the scores.
    if (family == "gemma3") converted.model.architecture = tiny_model(family).model.architecture;
    EXPECT_LT(plain_error(converted, reference), 3e-4) << family << ".gguf";
  }
}

TEST(NewerFamilies, TheReferenceNoticesAFault) {
  OpenModel open = tiny_model("qwen3_5");
  open.model.architecture.layers[1].delta.heads_alternate = true;
  EXPECT_GT(plain_error(open, Reference(open.model.path)), 0.01);
}

RUN_ON_EACH_BACKEND(EachNewerFamily);

TEST_P(EachNewerFamily, MatchesTransformersInSeveralLayouts) {
  int index = 0;
  for (const std::string& family : newer_families()) {
    const auto [model, source] = tiny_model(family);
    const Reference reference(model.path);
    const auto loaded = backend().load(model.architecture, *source, {.weight_dtype = ElementType::f32}, 2);
    // On XLA each length of prompt is a program.
    const int longest = reference.length() * 3 / 4;
    const std::vector<int> prompts =
        on_xla() ? std::vector{longest, longest - 7} : std::vector{longest, 1, 11};
    for (int tries = on_xla() ? 1 : 6; tries > 0; --tries) {
      const AxisOrder order = all_axis_orders()[index++ * 7 % 24];
      const EngineSettings settings = {
          .prefill_order = order,
          .ar_order = {order[2], order[0], order[3], order[1]},
          .attention = index % 3 == 0 ? AttentionChoice::dot_product : AttentionChoice::flash,
          .threads = 1 + index % 2};
      EXPECT_LT(reference.worst_error(*loaded, settings, prompts), 3e-4)
          << family << " " << order_text(order);
    }
  }
}

TEST(NewerFamilies, EveryInstructionSetAgreesAndRoundedCachesStayNear) {
  for (const std::string family : {"qwen3_5_moe", "lfm2", "gemma4", "gpt_oss", "deepseek_v3"}) {
    const auto [model, source] = tiny_model(family);
    const Reference reference(model.path);
    for (const std::string& isa : cpu::available_isas()) {
      const auto loaded = cpu::backend().load(model.architecture, *source, {.isa = isa}, 1);
      EXPECT_LT(reference.worst_error(*loaded, {}, {reference.length() - 6}), 3e-4) << family << " " << isa;
      EXPECT_LT(
          reference.worst_error(*loaded, {.key_type = CacheType::f16, .value_type = CacheType::f16}, {30}),
          0.05)
          << family;
    }
  }
}

TEST(NewerFamilies, AWindowedLayerHoldsOnlyItsWindowAndALatentOneOnlyItsLatents) {
  const EngineSettings settings = {.prefill_capacity = 100, .ar_capacity = 100};
  // Keys and values of 2 heads of 16 floats, in a layer with a window of 8 and in a full one.
  EXPECT_EQ(cpu::engine_bytes(tiny_model("gpt_oss").model.architecture, settings).cache,
            2 * 32 * 4 * (8 + 8 + 200));
  // A latent of 16 floats and a rotary key of 8, in 3 layers.
  EXPECT_EQ(cpu::engine_bytes(tiny_model("deepseek_v3").model.architecture, settings).cache,
            24 * 4 * 3 * 200);
}

// The expected values are transformers', on the weights as other programs decode them.
TEST(QuantizedFolders, AgreeAndKeepTheirCodes) {
  const std::map<std::string, ElementType> types = {
      {"fp8_tensor", ElementType::fp8}, {"fp8_channel", ElementType::fp8},
      {"fp8_block", ElementType::fp8},  {"awq", ElementType::int4_g128},
      {"gptq", ElementType::int4_g32},  {"gptq_reordered", ElementType::recoded},
      {"packed", ElementType::int4_g32}};
  for (const auto& [name, type] : types) {
    const OpenModel open(data_path("quantized-folders/" + name).string());
    const Reference reference(open.model.path);
    EXPECT_EQ(open.model.stored_type, type) << name;
    EXPECT_LT(plain_error(open, reference), 1e-4) << name;
    const auto loaded = cpu::backend().load(open.model.architecture, *open.source, {}, 2);
    EXPECT_TRUE(loaded->open({})->info().integer_matmul) << name;
    EXPECT_LT(reference.worst_error(*loaded, {}, {9}), 0.1) << name;
  }
}

}  // namespace
}  // namespace stridewise::testing
