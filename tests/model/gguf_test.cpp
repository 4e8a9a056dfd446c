#include <fstream>
#include <set>

#include "helpers.h"
#include "model/gguf_file.h"

namespace stridewise::testing {
namespace {

std::filesystem::path gguf_fixture(const std::string& name) { return data_path("gguf/" + name + ".gguf"); }

template <typename T>
std::string raw_bytes(T value) {
  return {reinterpret_cast<const char*>(&value), sizeof value};
}

std::string gguf_string(const std::string& text) { return raw_bytes<uint64_t>(text.size()) + text; }

/// The Llama fixture with one more key. A second key of the right length keeps the tensors aligned.
std::string with_key(const std::string& key, uint32_t type, const std::string& value) {
  std::string added = gguf_string(key) + raw_bytes(type) + value;
  added += gguf_string(std::string(64 - (added.size() + 13) % 32, 'x')) + raw_bytes<uint32_t>(0) + "x";
  std::string file = read_bytes(gguf_fixture("llama3.1"));
  file[16] += 2;
  return file.insert(24, added);
}

TEST(Gguf, EachFamilyHasTheWeightsOfItsSafetensors) {
  for (const char* family : {"llama3.1", "mixtral", "qwen2", "qwen3", "gemma", "gemma2", "gpt2"}) {
    SCOPED_TRACE(family);
    const OpenModel converted(gguf_fixture(family));
    const OpenModel original(tiny_path(family));
    expect_same_weights(converted, original);
    EXPECT_EQ(windows_of(converted.model.architecture), windows_of(original.model.architecture));
    for (size_t i = 0; i < original.model.architecture.ropes.size(); ++i) {
      EXPECT_THAT(converted.model.architecture.ropes.at(i).frequencies,
                  Pointwise(FloatNear(1e-7F), original.model.architecture.ropes[i].frequencies));
    }
  }
}

TEST(Gguf, AGraniteHybridLoadsIfItHasNoMambaWeights) {
  const OpenModel converted(gguf_fixture("granitehybrid"));
  const OpenModel original(tiny_path("granite4"));
  expect_same_weights(converted, original);
  Architecture read = converted.model.architecture;
  read.family = original.model.architecture.family;
  EXPECT_TRUE(read == original.model.architecture);

  const ScratchFolder folder;
  const std::string hybrid =
      replaced(read_bytes(gguf_fixture("granitehybrid")), "blk.1.attn_q.weight", "blk.1.ssm_in.weight");
  EXPECT_THAT(error_opening(folder.write("m.gguf", hybrid)),
              HasSubstr("blk.1.ssm_in.weight is of a Mamba layer"));
}

TEST(Gguf, EveryQuantizedTypeDecodesAsGgufPyDoes) {
  const OpenModel quantized(gguf_fixture("quantized"));
  expect_same_weights(quantized, OpenModel(data_path("gguf/quantized")));
  std::set<std::string_view> types;
  for (const auto& [id, type] : quantized.model.tensor_types) types.insert(type_name(type));
  EXPECT_THAT(types,
              ElementsAre("bf16", "f32", "q4_0", "q4_1", "q4_k", "q5_0", "q5_1", "q5_k", "q6_k", "q8_0"));
}

void expect_blocks_to_give(const std::vector<WeightBlock>& blocks, const float* expected, int lowest,
                           int bits) {
  for (const WeightBlock& block : blocks) {
    for (int i = 0; i < WeightBlock::kSize; ++i) {
      ASSERT_TRUE(block.codes[i] >= lowest && block.codes[i] < lowest + (1 << bits));
      ASSERT_NEAR(block.scale * (block.steps[i / 16] * block.codes[i]) + block.offset * block.lifts[i / 16],
                  *expected++, 1e-7);
    }
  }
}

TEST(Gguf, BlocksKeepTheWidthOfTheirCodesAndStartAtAnyRow) {
  const OpenModel quantized(gguf_fixture("quantized"));
  const OpenModel decoded(data_path("gguf/quantized"));
  for (const auto& [id, type] : quantized.model.tensor_types) {
    if (is_float(type) || type == ElementType::q6_k) continue;
    SCOPED_TRACE(type_name(type));
    const TensorShape shape = shape_of(quantized.model.architecture, id);
    std::vector<WeightBlock> blocks((shape.rows - 3) * shape.columns / WeightBlock::kSize);
    quantized.weights->read_blocks(id, 3, shape.rows - 3, blocks.data());
    const int bits = type_name(type)[1] - '0';
    expect_blocks_to_give(blocks, &decoded.values(id)[3 * shape.columns],
                          type_name(type).ends_with("_k") ? 0 : -(1 << (bits - 1)), bits);
  }
}

TEST(Gguf, MetadataKeepsItsTypes) {
  const ScratchFolder folder;
  const std::string two_strings =
      raw_bytes<uint32_t>(8) + raw_bytes<uint64_t>(2) + gguf_string("a") + gguf_string("");
  const GgufFile file(folder.write("m.gguf", with_key("words", 9, two_strings)));
  EXPECT_THAT(file.texts("words"), ElementsAre("a", ""));
  EXPECT_EQ(file.integer("llama.block_count"), 2);
  EXPECT_EQ(file.number("llama.rope.freq_base"), 500000);
  EXPECT_EQ(file.text("absent"), std::nullopt);
  EXPECT_THAT(error_of([&] { file.integer("general.architecture"); }), HasSubstr("wrong type"));
}

TEST(Gguf, HonoursAWindowAndLinearScaling) {
  const ScratchFolder folder;
  folder.write("m.gguf", with_key("llama.attention.sliding_window", 4, raw_bytes<uint32_t>(8)));
  EXPECT_THAT(windows_of(OpenModel(folder.path()).model.architecture), ElementsAre(8, 8));
  folder.write("m.gguf", with_key("llama.rope.scaling.factor", 6, raw_bytes(4.0F)));
  EXPECT_EQ(OpenModel(folder.path()).model.architecture.ropes[0].frequencies[0], 0.25F);
}

TEST(Gguf, NamesWhatItRefuses) {
  const ScratchFolder folder;
  const std::string good = read_bytes(gguf_fixture("llama3.1"));
  const std::string query =
      "blk.0.attn_q.weight" + raw_bytes<uint32_t>(2) + raw_bytes<uint64_t>(32) + raw_bytes<uint64_t>(64);
  const std::vector<std::pair<std::string, std::string>> cases = {
      {replaced(good, query + raw_bytes<uint32_t>(0), query + raw_bytes<uint32_t>(4)),
       "blk.0.attn_q.weight has type Q4_2"},
      {replaced(good, gguf_string("llama"), gguf_string("mamba")), "mamba"},
      {replaced(good, "rope_freqs.weight", "rope_frogs.weight"), "unexpected tensor rope_frogs.weight"},
      {replaced(good, "blk.1.ffn_up.weight", "blk.7.ffn_up.weight"), "blk.1.ffn_up.weight is missing"},
      {with_key("llama.rope.scaling.type", 8, gguf_string("yarn")), "yarn"},
      {with_key("split.count", 2, raw_bytes<uint16_t>(2)), "name the first"},
      {with_key("huge", 8, raw_bytes(~uint64_t{0})), "damaged"},
      {replaced(good, "GGUF\3", "GGUF\1"), "version 1"},
      {good.substr(0, good.size() - 40), "cut short"},
      {good.substr(0, 300), "cut short"},
      {"<html>Too many requests</html>", "HTML"},
      {read_bytes(tiny_path("llama") / "model.safetensors"), "is a safetensors file"}};
  for (const auto& [content, cause] : cases) {
    EXPECT_THAT(error_opening(folder.write("m.gguf", content)), AllOf(HasSubstr("m.gguf"), HasSubstr(cause)));
  }
}

TEST(Gguf, AnUnsupportedTypeIsSizedAndThenRefusedByName) {
  const ScratchFolder folder;
  const std::string query =
      "blk.0.attn_q.weight" + raw_bytes<uint32_t>(2) + raw_bytes<uint64_t>(32) + raw_bytes<uint64_t>(64);
  const auto path =
      folder.write("m.gguf", replaced(read_bytes(gguf_fixture("llama3.1")), query + raw_bytes<uint32_t>(0),
                                      query + raw_bytes<uint32_t>(9)));
  EXPECT_EQ(find_model(config_for(path)).type_of({Role::query}), ElementType::q8_1);
  EXPECT_THAT(error_opening(path), AllOf(HasSubstr("m.gguf"), HasSubstr("Q8_1")));
}

TEST(Gguf, SplitFilesAreJoined) {
  // The first part of a split model has the metadata. Here a renamed tensor moves to the second.
  const ScratchFolder folder;
  const std::string name = gguf_string("rope_freqs.weight");
  const std::string first =
      replaced(with_key("split.count", 2, raw_bytes<uint16_t>(2)), name, gguf_string("rotary_emb.unused"));
  const auto path = folder.write("m-00001-of-00002.gguf", first);
  EXPECT_THAT(error_opening(path), HasSubstr("m-00002-of-00002.gguf is missing"));

  std::string second = "GGUF" + raw_bytes<uint32_t>(3) + raw_bytes<uint64_t>(1) + raw_bytes<uint64_t>(0) +
                       name + raw_bytes<uint32_t>(1) + raw_bytes<uint64_t>(8) + raw_bytes<uint32_t>(0) +
                       raw_bytes<uint64_t>(0);
  second.resize(96);
  for (int i = 0; i < 8; ++i) second += raw_bytes(2.0F);
  folder.write("m-00002-of-00002.gguf", second);
  EXPECT_EQ(OpenModel(folder.path()).model.architecture.ropes[0].frequencies[0], 0.5F);
}

TEST(Gguf, NoDamagedHeaderByteCrashes) {
  const ScratchFolder folder;
  const std::string good = read_bytes(gguf_fixture("long"));
  const size_t header_end = GgufFile(gguf_fixture("long")).tensors().front().offset;
  const auto path = folder.path() / "m.gguf";
  const Config config = config_for(path);
  int refused = 0;
  for (size_t i = 0; i < header_end; i += 3) {
    std::string damaged = good;
    damaged[i] = '\xFF';
    std::ofstream(path, std::ios::binary) << damaged;
    try {
      find_model(config);
    } catch (const InputError&) {
      ++refused;
    }
  }
  EXPECT_GT(refused, 100);
}

}  // namespace
}  // namespace stridewise::testing
