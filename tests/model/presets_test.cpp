// MaxText's presets and keys for the families that are newer than Llama's.
#include <map>
#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "helpers.h"

namespace stridewise::testing {
namespace {

Architecture shape_from(const std::string& arguments) {
  return find_model(config_of(split(arguments, ' '))).architecture;
}

// transformers' counts for the text models, on its meta device.
TEST(NewerPresets, HaveTransformersParameterCounts) {
  constexpr int64_t kGemma3Padding = 64;  // the published vocabulary is this much larger than MaxText's
  const std::map<std::string, int64_t> counts = {{"qwen3-30b-a3b", 30'532'122'624},
                                                 {"qwen3-30b-a3b-base", 30'532'122'624},
                                                 {"qwen3-235b-a22b", 235'093'634'560},
                                                 {"qwen3-480b-a35b", 480'154'875'392},
                                                 {"qwen3.5-35b-a3b", 34'660'610'688},
                                                 {"qwen3.5-397b-a17b", 396'346'350'336},
                                                 {"gemma3-4b", 3'880'099'328},
                                                 {"gemma3-12b", 11'765'788'416},
                                                 {"gemma3-27b", 27'009'346'304 - kGemma3Padding * 5376},
                                                 {"gemma4-e2b", 4'628'569'344},
                                                 {"gemma4-e4b", 7'463'013'376},
                                                 {"gemma4-26b", 25'233'141'760},
                                                 {"gemma4-31b", 30'697'345'280},
                                                 {"gpt-oss-20b", 20'914'757'184},
                                                 {"gpt-oss-120b", 116'829'156'672},
                                                 {"deepseek3-671b", 671'026'404'352},
                                                 {"deepseek3-671b-2dfsdp", 671'026'404'352},
                                                 {"deepseek3-671b-batchsplit", 671'026'404'352},
                                                 {"deepseek3-test", 15'851'412'992},
                                                 {"deepseek3-tiny", 33'705'520},
                                                 {"kimi-k2-1t", 1'026'408'209'408},
                                                 {"olmo3-7b", 7'298'011'136},
                                                 {"olmo3-7b-pt", 7'298'011'136},
                                                 {"olmo3-32b", 32'233'522'176}};
  for (const auto& [name, count] : counts)
    EXPECT_EQ(parameter_count(shape_from("model_name=" + name)), count) << name;
}

TEST(NewerPresets, AreThePublishedModelsAndAgreeOnlyWithThose) {
  SKIP_WITHOUT_SHARED();
  const std::map<std::string, std::string> folders = {{"qwen3-30b-a3b-base", "qwen3-30b-a3b"},
                                                      {"qwen3.5-35b-a3b", "qwen3.5-35b-a3b"},
                                                      {"qwen3.5-397b-a17b", "qwen3.5-397b-a17b"},
                                                      {"gemma3-27b", "gemma-3-27b-it"},
                                                      {"gemma4-26b", "gemma-4-26b-a4b"},
                                                      {"gemma4-31b", "gemma-4-31b-it-nvfp4"},
                                                      {"gpt-oss-20b", "gpt-oss-20b"},
                                                      {"gpt-oss-120b", "gpt-oss-120b"},
                                                      {"deepseek3-671b-batchsplit", "deepseek-v3"},
                                                      {"olmo3-32b", "olmo-3.1-32b-instruct"}};
  for (const auto& entry : folders) {
    const std::string& name = entry.first;
    const std::string model = "model=" + shared_path("hf-configs/" + entry.second).string();
    const Architecture published = find_model(config_of({model, "model_name=" + name})).architecture;
    Architecture shape = shape_from("model_name=" + name);
    shape.vocab = published.vocab;
    shape.trained_context = published.trained_context;
    shape.draft_layers = published.draft_layers;
    EXPECT_TRUE(shape.layers == published.layers) << name;
    EXPECT_TRUE(shape.ropes == published.ropes) << name;
    EXPECT_TRUE(shape == published) << name;

    // Each key that the preset sets also agrees as an argument.
    const Config preset = config_of({"model_name=" + name});
    const Json values = preset.to_json();
    std::vector<std::string> arguments = {model};
    for (const auto& item : values.items()) {
      if (preset.origin(item.key()) == Origin::preset && item.key() != "vocab_size")
        arguments.push_back(fmt::format("{}={}", item.key(), preset.text(item.key())));
    }
    EXPECT_EQ(error_of([&] { find_model(config_of(arguments)); }), "no error") << name;

    for (const auto& other : folders) {
      if (other == entry) continue;
      EXPECT_THAT(error_of([&] {
                    find_model(config_of({model, "model_name=" + other.first}));
                  }),
                  HasSubstr(fmt::format("model_name={} contradicts", other.first)));
    }
  }
}

TEST(NewerPresets, KeepTheirShapeInASavedConfig) {
  const ScratchFolder folder;
  for (const std::string name :
       {"gemma4-e2b", "gemma4-26b", "gpt-oss-20b", "kimi-k2-1t", "qwen3.5-35b-a3b"}) {
    const Config config = config_of({"model_name=" + name});
    const Config saved = config_of({folder.write("config.yml", config.to_yaml())});
    EXPECT_TRUE(find_model(saved).architecture == find_model(config).architecture) << name;
  }
}

TEST(NewerPresets, AnUnbuiltOrImpossibleValueNamesItsKey) {
  for (const std::string arguments :
       {"llama2-7b attention_type=mla", "llama2-7b shared_experts=1", "llama2-7b partial_rotary_factor=0.5",
        "gpt3-52k rope_type=yarn", "qwen3-30b-a3b num_experts=1", "qwen3.5-35b-a3b gdn_num_value_heads=17",
        "qwen3.5-35b-a3b partial_rotary_factor=0.001", "gemma3-4b sliding_window_size=0",
        "gemma4-26b norm_topk_prob=false", "gemma4-31b global_num_kv_heads=5",
        "gemma4-e2b num_kv_shared_layers=34", "gpt-oss-20b mlp_activations_limit=-1",
        "gpt-oss-20b rope_max_timescale=1", "deepseek3-tiny qk_rope_head_dim=7",
        "deepseek3-tiny n_routing_groups=3", "deepseek3-tiny base_num_kv_heads=2",
        "olmo3-7b rope_factor=0"}) {
    const std::string key = split(split(arguments, ' ')[1], '=')[0];
    EXPECT_THAT(error_of([&] { shape_from("override_model_config=true model_name=" + arguments); }),
                HasSubstr(key));
  }
}

TEST(NewerKeys, AsArgumentsMustAgreeWithTheFilesUnlessAtTheirDefault) {
  const auto error_with = [](const std::string& model, const std::string& argument) {
    return error_of([&] { find_model(config_of({"model=" + tiny_path(model).string(), argument})); });
  };
  for (const std::string argument : {"attention_type=mla", "rope_type=yarn", "shared_experts=1",
                                     "mlp_bias=True", "routed_score_func=sigmoid"})
    EXPECT_THAT(error_with("llama", argument), HasSubstr(argument + " contradicts"));
  EXPECT_THAT(error_with("deepseek_v3", "kv_lora_rank=3"), HasSubstr("kv_lora_rank=3 contradicts"));
  EXPECT_EQ(error_with("gpt2", "mlp_bias=false"), "no error");
}

TEST(NewerKeys, YarnsSettingsMustAgreeWithAModelThatHasYarn) {
  const auto error_with = [](const std::string& argument) {
    return error_of([&] { find_model(config_of({"model=" + tiny_path("gpt_oss").string(), argument})); });
  };
  const Json stated = read_json(tiny_path("gpt_oss") / "config.json")["rope_scaling"];
  for (const auto& [key, field] :
       {std::pair{"rope_factor", "factor"},
        {"original_max_position_embeddings", "original_max_position_embeddings"}}) {
    const auto value = stated.at(field).get<double>();
    EXPECT_EQ(error_with(fmt::format("{}={}", key, value)), "no error");
    EXPECT_THAT(error_with(fmt::format("{}={}", key, 2 * value)),
                AllOf(HasSubstr(key), HasSubstr("contradicts")));
  }
}

TEST(NewerKeys, HaveBoundsOnlyWhereTheModelHasTheirPart) {
  for (const std::string argument :
       {"v_head_dim=None", "v_head_dim=-1", "beta_fast=-1", "rope_truncate=null"}) {
    EXPECT_TRUE(shape_from("model_name=llama2-7b " + argument) == shape_from("model_name=llama2-7b"));
    EXPECT_THAT(error_of([&] {
                  config_of({"model_name=deepseek3-tiny", "override_model_config=true", argument});
                }),
                HasSubstr(argument.substr(0, argument.find('='))));
  }
}

TEST(NewerKeys, WithNoEffectAreNamed) {
  ::testing::internal::CaptureStderr();
  EXPECT_TRUE(shape_from("model_name=llama2-7b kv_lora_rank=8") == shape_from("model_name=llama2-7b"));
  find_model(config_of({"model=" + tiny_path("llama").string(), "rope_factor=2"}));
  EXPECT_THAT(::testing::internal::GetCapturedStderr(),
              AllOf(HasSubstr("kv_lora_rank"), HasSubstr("rope_factor")));
}

}  // namespace
}  // namespace stridewise::testing
