#include "support/files.h"

#include <nlohmann/json.hpp>

#include "base/text.h"
#include "config/keys.h"
#include "config/yaml.h"
#include "support/configs.h"

namespace stridewise::testing {
namespace {

std::string warnings_of(const std::vector<std::string>& arguments) {
  ::testing::internal::CaptureStderr();
  config_of(arguments);
  return ::testing::internal::GetCapturedStderr();
}

TEST(ConfigFiles, LaterSourcesWin) {
  const ScratchFolder folder;
  folder.write("base.yml", "threads: 1\nwindows: 1\ncache_fill: 1\nhead_dim: 1\n");
  folder.write("models/mine.yml", "head_dim: 3\n");
  folder.write("middle.yml", "base_config: base.yml\nwindows: 2\ncache_fill: 2\n");
  const auto top = folder.write("é a/b/top.yml", "base_config: middle.yml\nmodel_name: mine\nhead_dim: 2\n");
  const Config config = config_of({top, "cache_fill=3", "cache_fill=4"});
  EXPECT_EQ(config.integer("threads"), 1);
  EXPECT_EQ(config.integer("windows"), 2);
  EXPECT_EQ(config.integer("head_dim"), 3);
  EXPECT_EQ(config.integer("cache_fill"), 4);
  EXPECT_EQ(config.origin("windows"), Origin::file);
  EXPECT_EQ(config.origin("head_dim"), Origin::preset);
  EXPECT_EQ(config.origin("dtype"), Origin::builtin);
  EXPECT_THAT([&] { config_of({top, "head_dim=9"}); }, refuses_with("models/mine.yml"));
}

TEST(ConfigFiles, ReadAsPeopleSaveThem) {
  const ScratchFolder folder;
  const Config config = config_of({folder.write("c.yaml",
                                                "\xEF\xBB\xBFreshape_q: True # why\r\n"
                                                "ar_cache_axis_order:\u00A00213\r\n"
                                                "prefill_cache_axis_order: [0, 2,\r\n  3, 1,]\r\n"
                                                "quantization:\r\n"
                                                "mlp_activations:\r\n- gelu\r\n"
                                                "prompt: |\r\n  a\r\n  b\r\n")});
  EXPECT_TRUE(config.flag("reshape_q"));
  EXPECT_EQ(config.text("ar_cache_axis_order"), "0,2,1,3");
  EXPECT_EQ(config.text("prefill_cache_axis_order"), "0,2,3,1");
  EXPECT_EQ(config.text("quantization"), "");
  EXPECT_THAT(config.list("mlp_activations"), ::testing::ElementsAre("gelu"));
  EXPECT_EQ(config.text("prompt"), "a\nb\n");
  EXPECT_EQ(config_of({folder.write("empty.yml", "# nothing\n")}).integer("head_dim"), 128);
}

TEST(ConfigFiles, ABadFileIsNamedWithTheCause) {
  const ScratchFolder folder;
  const auto loading_file = [&](std::string_view text) {
    return [path = folder.write("bad.yml", text)] { config_of({path}); };
  };
  EXPECT_THAT(loading_file("isa: auto\nthreads: x\n"), refuses_with("bad.yml:2", "threads"));
  EXPECT_THAT(loading_file("isa: auto\nprompt: a: b\n"), refuses_with("bad.yml", "line 2"));
  EXPECT_THAT(loading_file("threads=2\n"), refuses_with("bad.yml", "key: value"));
  EXPECT_THAT(loading_file("prompt: [a, b]\n"), refuses_with("prompt", "one value"));
  EXPECT_THAT(loading_file("mesh_axes: &a [*a]\n"), refuses_with("contains itself"));
  EXPECT_THAT(loading_file("base_config: gone.yml\n"), refuses_with("bad.yml", "gone.yml"));
  folder.write("back.yml", "base_config: ./bad.yml\n");
  EXPECT_THAT(loading_file("base_config: back.yml\n"), refuses_with("loop"));
  EXPECT_THAT([&] { config_of({folder.path() / "base.yml"}); }, refuses_with("No such file"));
}

TEST(ConfigFiles, AnUnknownKeyAndAMissingStockBaseAreOnlyReported) {
  const ScratchFolder folder;
  EXPECT_THAT(warnings_of({folder.write("c.yml", "reshape_k: true\n")}),
              ::testing::HasSubstr("mean reshape_q"));
  EXPECT_THAT(warnings_of({"src/maxtext/configs/base.yml"}), ::testing::HasSubstr("built-in defaults"));
  EXPECT_EQ(
      config_of({folder.write("a/b/c/d/e.yml", "base_config: base.yml\nthreads: 2\n")}).integer("threads"),
      2);
}

TEST(ConfigFiles, HoldSweepAxesThatAnArgumentCanPin) {
  const ScratchFolder folder;
  const auto path = folder.write("c.yml",
                                 "sweep.threads: 1:2\n"
                                 "sweep:\n"
                                 "  ar_cache_axis_order: [0213, [1, 2, 0, 3], '2,0,1,3']\n"
                                 "  quantization: [null, int8]\n");
  const std::vector<SweepAxis> axes = config_of({path}).sweep_axes();
  ASSERT_EQ(axes.size(), 3);
  EXPECT_THAT(axes[0].values, ::testing::ElementsAre("1", "2"));
  EXPECT_THAT(axes[1].values, ::testing::ElementsAre("0,2,1,3", "1,2,0,3", "2,0,1,3"));
  EXPECT_THAT(axes[2].values, ::testing::ElementsAre("", "int8"));
  EXPECT_EQ(config_of({path, "threads=4"}).sweep_axes().size(), 2);
}

TEST(ConfigFiles, ATokenizerMayLieBesideTheConfig) {
  const ScratchFolder folder;
  const auto tokenizer = folder.write("assets/t.model", "");
  EXPECT_EQ(config_of({folder.write("c.yml", "tokenizer_path: assets/t.model")}).text("tokenizer_path"),
            tokenizer);
}

TEST(SavedConfig, LoadsAgainWithoutItsSecrets) {
  const Config config = config_of({"model_name=gemma-7b", "override_model_config=true", "base_emb_dim=2048",
                                   "hf_access_token=hf_secret", "prompt=\"a\": #b\n\\ 🦙", "run_name=007",
                                   "mesh_axes=[a, [1, '2']]", "local_sa_block_q=None", "adam_eps=1e-8"});
  EXPECT_THAT(config.to_yaml(), ::testing::Not(::testing::HasSubstr("hf_secret")));
  EXPECT_THAT(config.to_yaml(), ::testing::HasSubstr("adam_eps: 1.0e-08\n"));
  const ScratchFolder folder;
  const Config again = config_of({folder.write("config.yml", config.to_yaml())});
  EXPECT_EQ(dump_json(again.to_json()), dump_json(config.to_json()));
  EXPECT_EQ(again.integer("emb_dim"), 2048);
  EXPECT_EQ(again.origin("weight_dtype"), Origin::builtin);
}

TEST(SavedConfig, LeavesOutAShapeThatAModelReplaces) {
  EXPECT_FALSE(config_of({"model=a/b"}).to_json().contains("emb_dim"));
  EXPECT_EQ(Config().to_json().at("emb_dim"), 2048);
}

// A sweep is known again by this text, so it must stay as release 0.1.0 wrote it.
TEST(SavedConfig, HoldsTheNewerBlocksKeysOnlyWhereAFileSetThem) {
  EXPECT_FALSE(Config().to_json().contains("kv_lora_rank"));
  const ScratchFolder folder;
  const auto path =
      folder.write("c.yml", "steps: 1\nmoba: false\nmlp_bias: false\nrope_factor: 40\nkv_lora_rank: 512\n");
  std::vector<std::string> keys;
  const Json saved = config_of({path}).to_json();
  for (const auto& item : saved.items()) keys.push_back(item.key());
  EXPECT_THAT(join(keys, " "),
              ::testing::EndsWith("metrics_dir mlp_bias moba kv_lora_rank steps rope_factor"));
}

std::vector<std::filesystem::path> maxtext_files() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(shared_path("maxtext-configs"))) {
    if (entry.path().extension() == ".yml") paths.push_back(entry.path());
  }
  return paths;
}

TEST(MaxTextFiles, AllLoadWithoutAWarning) {
  SKIP_WITHOUT_SHARED();
  ASSERT_GT(maxtext_files().size(), 30);
  for (const auto& path : maxtext_files()) EXPECT_EQ(warnings_of({path}), "") << path;
}

TEST(MaxTextFiles, BuiltInDefaultsAreThoseOfBaseYml) {
  SKIP_WITHOUT_SHARED();
  const auto path = shared_path("maxtext-configs/current/base.yml");
  const Config stock = config_of({path, "run_name=r"});
  const Config builtin = config_of({"run_name=r"});
  const std::vector<YamlEntry> entries = read_yaml_entries(path);
  EXPECT_EQ(entries.size(), 696);
  for (const YamlEntry& entry : entries) {
    const Key& key = *find_key(entry.name);
    if (key.use == KeyUse::ignored && key.default_value.empty()) continue;
    EXPECT_EQ(builtin.text(key.name), stock.text(key.name)) << key.name;
  }
  const ScratchFolder folder;
  EXPECT_EQ(config_of({folder.write("saved.yml", stock.to_yaml())}).to_yaml(), stock.to_yaml());
}

TEST(MaxTextFiles, BuiltInPresetsAreThoseOfTheFiles) {
  SKIP_WITHOUT_SHARED();
  for (const auto& path : maxtext_files()) {
    if (path.parent_path().filename() != "models") continue;
    const Config file = config_of({path});
    const Config builtin = config_of({"model_name=" + path.stem().string()});
    for (const KeyGroup& group : key_groups()) {
      for (const Key& key : group.keys) {
        // The eras differ on Mixtral's block and on which key holds its experts' width.
        const bool by_era = key.name == "decoder_block" || key.name == "base_moe_mlp_dim";
        if (by_era && file.integer("num_experts") > 1) continue;
        if (file.origin(key.name) != Origin::file && builtin.origin(key.name) != Origin::preset) continue;
        EXPECT_EQ(builtin.text(key.name), file.text(key.name)) << path << ' ' << key.name;
      }
    }
  }
}

}  // namespace
}  // namespace stridewise::testing
