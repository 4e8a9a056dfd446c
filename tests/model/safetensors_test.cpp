#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "helpers.h"

namespace stridewise::testing {
namespace {

struct RawTensor {
  std::string type;
  std::vector<int64_t> shape;
  std::string bytes;

  float at(size_t index) const {
    float value = 0;
    std::memcpy(&value, &bytes.at(4 * index), 4);
    return value;
  }
};
using RawTensors = std::map<std::string, RawTensor>;

/// A tiny model's tensors, to be changed and saved again.
class Safetensors : public ::testing::Test {
 protected:
  void load(const std::string& family) {
    folder.write("config.json", read_bytes(tiny_path(family) / "config.json"));
    const std::string file = read_bytes(tiny_path(family) / "model.safetensors");
    uint64_t length = 0;
    std::memcpy(&length, file.data(), 8);
    const auto header = nlohmann::json::parse(file.substr(8, length));
    for (const auto& [name, entry] : header.items()) {
      if (name == "__metadata__") continue;
      const auto offsets = entry["data_offsets"].get<std::vector<size_t>>();
      tensors[name] = {"F32", entry["shape"].get<std::vector<int64_t>>(),
                       file.substr(8 + length + offsets[0], offsets[1] - offsets[0])};
    }
  }

  static std::string serialized(const RawTensors& chosen) {
    nlohmann::json header;
    std::string data;
    for (const auto& [name, tensor] : chosen) {
      header[name] = {{"dtype", tensor.type},
                      {"shape", tensor.shape},
                      {"data_offsets", {data.size(), data.size() + tensor.bytes.size()}}};
      data += tensor.bytes;
    }
    const std::string text = header.dump();
    const uint64_t length = text.size();
    return std::string(reinterpret_cast<const char*>(&length), 8) + text + data;
  }

  const std::filesystem::path& saved() {
    folder.write("model.safetensors", serialized(tensors));
    return folder.path();
  }

  RawTensor take(const std::string& name) { return tensors.extract(name).mapped(); }

  ScratchFolder folder;
  RawTensors tensors;
};

TEST_F(Safetensors, EveryFamilyUsesEachStoredValueOnce) {
  for (const char* family :
       {"llama", "llama3.1", "mistral", "mixtral", "qwen2", "qwen3", "gemma", "gemma2", "gpt2"}) {
    tensors.clear();
    load(family);
    size_t bytes = 0;
    for (const auto& [name, tensor] : tensors) bytes += tensor.bytes.size();
    EXPECT_EQ(parameter_count(OpenModel(tiny_path(family)).model.architecture), bytes / 4) << family;
  }
}

TEST_F(Safetensors, GemmasNormsGetTheirOne) {
  load("gemma2");
  EXPECT_EQ(OpenModel(saved()).values({Role::mlp_norm, 1})[5],
            1 + tensors["model.layers.1.pre_feedforward_layernorm.weight"].at(5));
}

TEST_F(Safetensors, Gpt2LoadsWithoutItsPrefixAndWithMaskBuffers) {
  load("gpt2");
  for (const auto& [name, tensor] : RawTensors(tensors))
    tensors[replaced(name, "transformer.", "")] = take(name);
  tensors["h.0.attn.bias"] = {"BOOL", {1, 1, 2, 2}, "\1\1\1\1"};
  const OpenModel opened(saved());
  expect_same_weights(opened, OpenModel(tiny_path("gpt2")));
  EXPECT_EQ(opened.values({Role::value, 1})[3 * 32 + 5],
            tensors["h.1.attn.c_attn.weight"].at(5 * 96 + 64 + 3));
}

TEST_F(Safetensors, WideTransposedMatricesAreReadFromAnyRow) {
  load("gpt2");
  folder.write("config.json",
               replaced(read_bytes(folder.path() / "config.json"), "\"n_inner\": null", "\"n_inner\": 600"));
  std::vector<float> counting(size_t{32} * 600);
  std::iota(counting.begin(), counting.end(), 0.0F);
  const std::string bytes(reinterpret_cast<const char*>(counting.data()), counting.size() * 4);
  for (const std::string mlp : {"transformer.h.0.mlp.", "transformer.h.1.mlp."}) {
    tensors[mlp + "c_fc.weight"] = {"F32", {32, 600}, bytes};
    tensors[mlp + "c_fc.bias"] = {"F32", {600}, bytes.substr(0, 2400)};
    tensors[mlp + "c_proj.weight"] = {"F32", {600, 32}, bytes};
  }
  std::vector<float> rows(size_t{350} * 32);
  OpenModel(saved()).weights->read_rows({Role::up}, 250, 350, rows.data());
  for (size_t i = 0; i < rows.size(); ++i) ASSERT_EQ(rows[i], i % 32 * 600 + 250 + i / 32);
}

TEST_F(Safetensors, MixtralsExpertsMayBeStacked) {
  load("mixtral");
  for (const std::string layer : {"model.layers.0.", "model.layers.1."}) {
    RawTensor gate_up = {"F32", {4, 96, 32}};
    RawTensor down = {"F32", {4, 32, 48}};
    for (int expert = 0; expert < 4; ++expert) {
      const std::string stem = fmt::format("{}block_sparse_moe.experts.{}.", layer, expert);
      gate_up.bytes += take(stem + "w1.weight").bytes + take(stem + "w3.weight").bytes;
      down.bytes += take(stem + "w2.weight").bytes;
    }
    tensors[layer + "mlp.experts.gate_up_proj"] = gate_up;
    tensors[layer + "mlp.experts.down_proj"] = down;
    tensors[layer + "mlp.gate.weight"] = take(layer + "block_sparse_moe.gate.weight");
  }
  expect_same_weights(OpenModel(saved()), OpenModel(tiny_path("mixtral")));
}

TEST_F(Safetensors, The16BitTypesAreWidenedAndOutrankTheConfigsType) {
  load("llama");
  for (auto& [name, tensor] : tensors) {
    const bool is_table = name == "lm_head.weight";
    std::string halves;
    for (size_t i = 0; i < tensor.bytes.size() / 4; ++i) halves += is_table ? "\x01\xC1" : "\xA0\x3F";
    tensor = {is_table ? "F16" : "BF16", tensor.shape, halves};
  }
  const OpenModel opened(saved());
  EXPECT_EQ(opened.model.stored_type, ElementType::bf16);
  EXPECT_EQ(opened.model.type_of({Role::output}), ElementType::f16);
  EXPECT_THAT(opened.values({Role::down}), ::testing::Each(1.25F));
  EXPECT_THAT(opened.values({Role::output}), ::testing::Each(-2.501953125F));
}

TEST_F(Safetensors, ShardsAreJoinedAndMustAllBeThere) {
  load("llama");
  folder.write("b.safetensors", serialized({{"lm_head.weight", take("lm_head.weight")}}));
  folder.write("a.safetensors", serialized(tensors));
  const std::string index =
      R"({"weight_map": {"model.norm.weight": "a.safetensors", "lm_head.weight": "b.safetensors"}})";
  folder.write("model.safetensors.index.json", index);
  expect_same_weights(OpenModel(folder.path()), OpenModel(tiny_path("llama")));

  std::filesystem::remove(folder.path() / "b.safetensors");
  EXPECT_THAT(error_opening(folder.path()), HasSubstr("b.safetensors is missing"));
  folder.write("model.safetensors.index.json", replaced(index, "b.safe", "../b.safe"));
  EXPECT_THAT(error_opening(folder.path()), HasSubstr("not a file of the model's folder"));
}

TEST_F(Safetensors, ATiedMatrixMayBeStoredTwiceButNotDiffer) {
  load("qwen3");
  tensors["lm_head.weight"] = tensors["model.embed_tokens.weight"];
  tensors["model.layers.0.self_attn.rotary_emb.inv_freq"] = tensors["model.norm.weight"];
  expect_same_weights(OpenModel(saved()), OpenModel(tiny_path("qwen3")));
  tensors["lm_head.weight"].bytes[2] ^= 1;
  EXPECT_THAT(error_opening(saved()), HasSubstr("tie_word_embeddings"));
}

TEST_F(Safetensors, NamesATensorThatIsUnexpectedMissingOrOfAnotherKind) {
  load("llama");
  tensors["model.layers.0.self_attn.q_proj.bias"] = tensors["model.norm.weight"];
  EXPECT_THAT(error_opening(saved()), HasSubstr("unexpected tensor model.layers.0.self_attn.q_proj.bias"));
  tensors["lm_head.weight"].shape = {32, 96};
  EXPECT_THAT(error_opening(saved()), AllOf(HasSubstr("[32, 96]"), HasSubstr("[96, 32]")));
  tensors["lm_head.weight"].shape = {int64_t{1} << 40, int64_t{1} << 40};
  EXPECT_THAT(error_opening(saved()), HasSubstr("do not match its shape"));
  tensors["lm_head.weight"].type = "F8_E5M2";
  EXPECT_THAT(error_opening(saved()), HasSubstr("F8_E5M2"));
  take("lm_head.weight");
  EXPECT_THAT(error_opening(saved()), HasSubstr("lm_head.weight is missing"));
}

TEST_F(Safetensors, SaysWhatABrokenFileIs) {
  load("llama");
  const std::string good = serialized(tensors);
  const std::map<std::string, std::string> causes = {
      {"", "empty"},
      {good.substr(0, 5), "cut short"},
      {good.substr(0, 100), "cut short"},
      {good.substr(0, good.size() - 1), "cut short"},
      {replaced(good, "\"dtype\"", "\"dtypo\""), "damaged"},
      {replaced(good, "\"dtype\"", "dtype  "), "damaged"},
      {"version https://git-lfs.github.com/spec/v1\noid sha256:0\nsize 1\n", "git lfs pull"},
      {"\n<!DOCTYPE html><html>Sign in</html>", "HTML"},
      {"PK\x03\x04 archive/data.pkl", "PyTorch"},
      {"Entry not found", "not a safetensors file"}};
  for (const auto& [content, cause] : causes) {
    const auto path = folder.write("model.safetensors", content);
    EXPECT_THAT(error_opening(folder.path()), AllOf(HasSubstr(path.string()), HasSubstr(cause)));
  }
}

TEST_F(Safetensors, SaysWhatAFolderWithoutThemIs) {
  EXPECT_THAT(error_opening(folder.path()), HasSubstr("no config.json"));
  EXPECT_THAT(error_opening(folder.path() / "typo"), HasSubstr("No such file"));
  load("llama");
  EXPECT_EQ(find_model(config_for(folder.path())).architecture.depth(), 2);
  EXPECT_THAT(error_opening(folder.path()), HasSubstr("no weights"));
  folder.write("pytorch_model.bin", "PK");
  EXPECT_THAT(error_opening(folder.path()),
              AllOf(HasSubstr("pytorch_model.bin"), HasSubstr("save_pretrained")));

  folder.write("run/checkpoints/0/items/_METADATA", "{}");
  for (const auto& path :
       {folder.path() / "run", folder.path() / "run/checkpoints/0/items", {"gs://bucket/0/items"}}) {
    EXPECT_THAT(error_opening(path), AllOf(HasSubstr("Orbax"), HasSubstr("export")));
  }
}

}  // namespace
}  // namespace stridewise::testing
