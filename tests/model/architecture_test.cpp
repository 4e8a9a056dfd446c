#include <cmath>
#include <map>

#include "helpers.h"

namespace stridewise::testing {
namespace {

/// A config.json with 4 layers, width 64, 4 heads and these further fields.
Architecture described(const std::string& family, const std::string& fields = "") {
  const ScratchFolder folder;
  folder.write("config.json", fmt::format(R"({{"model_type": "{}", "hidden_size": 64, "num_hidden_layers": 4,
      "num_attention_heads": 4, "num_key_value_heads": 2{}{}}})",
                                          family, fields.empty() ? "" : ", ", fields));
  return find_model(config_for(folder.path())).architecture;
}

Architecture preset(const std::string& name) {
  return find_model(config_of({"model_name=" + name})).architecture;
}

TEST(HfConfig, RealConfigsGiveThePublishedParameterCounts) {
  SKIP_WITHOUT_SHARED();
  const std::map<std::string, int64_t> counts = {
      {"llama-2-7b", 6'738'415'616},      {"llama-3-8b", 8'030'261'248},
      {"llama-3.1-8b", 8'030'261'248},    {"llama-3.2-1b-trimmed", 1'235'814'400},
      {"mistral-7b-v0.1", 7'241'732'096}, {"mistral-7b-instruct-v0.3", 7'248'023'552},
      {"mixtral-8x7b", 46'702'792'704},   {"qwen2.5-7b-instruct", 7'615'616'512},
      {"qwen3-0.6b", 596'049'920},        {"qwen3-4b-transformers5", 4'022'468'096},
      {"gemma-7b", 8'537'680'896},        {"gemma-2-2b-it", 2'614'341'888},
      {"tinyllama-1.1b", 1'100'048'384}};
  for (const auto& [name, count] : counts) {
    EXPECT_EQ(parameter_count(find_model(config_for(shared_path("hf-configs/" + name))).architecture), count)
        << name;
  }
}

TEST(HfConfig, NewerConfigsGiveTheCountsOfTransformersTextModels) {
  SKIP_WITHOUT_SHARED();
  const std::map<std::string, int64_t> counts = {{"deepseek-r1", 671'026'404'352},
                                                 {"deepseek-v3", 671'026'404'352},
                                                 {"devstral-small-2-24b", 23'572'403'200},
                                                 {"gemma-3-1b-it", 999'885'952},
                                                 {"gemma-3-27b-it", 27'009'346'304},
                                                 {"gemma-4-26b-a4b", 25'233'141'760},
                                                 {"gemma-4-31b-it-nvfp4", 30'697'345'280},
                                                 {"glm-4.7-trimmed", 352'796'472'320},
                                                 {"gpt-oss-120b", 116'829'156'672},
                                                 {"gpt-oss-20b", 20'914'757'184},
                                                 {"granite-3.3-8b-instruct", 8'170'864'640},
                                                 {"llama-3.1-70b", 70'553'706'496},
                                                 {"olmo-3.1-32b-instruct", 32'233'522'176},
                                                 {"phi-3-mini-128k-instruct", 3'821'079'552},
                                                 {"qwen3-30b-a3b", 30'532'122'624},
                                                 {"qwen3.5-122b-a10b", 122'111'526'912},
                                                 {"qwen3.5-27b", 26'895'998'464},
                                                 {"qwen3.5-35b-a3b", 34'660'610'688},
                                                 {"qwen3.5-397b-a17b", 396'346'350'336},
                                                 {"smollm3-3b", 3'075'098'624}};
  for (const auto& [name, count] : counts)
    EXPECT_EQ(parameter_count(find_model(config_for(shared_path("hf-configs/" + name))).architecture), count)
        << name;
}

TEST(HfConfig, AnUnsupportedQuantizationIsSizedAndThenRefusedByName) {
  const ScratchFolder folder;
  folder.write(
      "config.json",
      R"({"model_type": "llama", "quantization_config": {"quant_method": "bitsandbytes", "load_in_4bit": true}})");
  const Model model = find_model(config_for(folder.path()));
  EXPECT_EQ(model.stored_type, ElementType::nf4);
  EXPECT_THAT(error_of([&] { open_weights(model); }), HasSubstr("bitsandbytes"));
}

TEST(HfConfig, AbsentKeysTakeTheFamilysDefaults) {
  const ScratchFolder folder;
  const std::map<std::string, int64_t> counts = {{"gpt2", 124'439'808},      {"llama", 6'738'415'616},
                                                 {"mistral", 7'241'732'096}, {"mixtral", 46'702'792'704},
                                                 {"gemma", 8'537'680'896},   {"gemma2", 2'614'341'888}};
  for (const auto& [family, count] : counts) {
    folder.write("config.json", fmt::format("\xEF\xBB\xBF{{\"model_type\": \"{}\"}}\r\n", family));
    EXPECT_EQ(parameter_count(find_model(config_for(folder.path())).architecture), count) << family;
  }
}

TEST(HfConfig, StatedHeadDimGovernsProjectionsAndRope) {
  const Architecture model = described("llama", R"("head_dim": 32)");
  EXPECT_EQ(shape_of(model, {Role::query}).rows, 128);
  EXPECT_EQ(shape_of(model, {Role::attention_out}).columns, 128);
  EXPECT_EQ(model.ropes[0].frequencies.size(), 16);
  EXPECT_FLOAT_EQ(model.layers[0].attention.query_scale, 1 / std::sqrt(32.0F));
}

TEST(HfConfig, BothErasSpellRopeAlike) {
  const auto old_form =
      described("llama", R"("rope_theta": 256, "rope_scaling": {"type": "linear", "factor": 4})");
  const auto new_form =
      described("llama", R"("rope_parameters": {"rope_theta": 256, "rope_type": "linear", "factor": 4})");
  EXPECT_EQ(old_form.ropes[0].frequencies, new_form.ropes[0].frequencies);
  EXPECT_FLOAT_EQ(old_form.ropes[0].frequencies[0], 0.25F);
  EXPECT_FLOAT_EQ(old_form.ropes[0].frequencies[3], 0.25F / 8);
}

TEST(HfConfig, WindowsFollowEachFamilysRule) {
  EXPECT_THAT(windows_of(described("mistral")), ElementsAre(4096, 4096, 4096, 4096));
  EXPECT_THAT(windows_of(described("mistral", R"("sliding_window": null)")), ::testing::Each(0));
  EXPECT_THAT(windows_of(described("gemma2", R"("sliding_window": 8)")), ElementsAre(8, 0, 8, 0));
  EXPECT_THAT(windows_of(described("qwen2", R"("sliding_window": 8, "max_window_layers": 1)")),
              ::testing::Each(0));
  EXPECT_THAT(windows_of(described(
                  "qwen2", R"("sliding_window": 8, "max_window_layers": 1, "use_sliding_window": true)")),
              ElementsAre(0, 8, 8, 8));
  EXPECT_THAT(windows_of(described("gemma2", R"("sliding_window": 8, "layer_types":
      ["full_attention", "full_attention", "full_attention", "sliding_attention"])")),
              ElementsAre(0, 0, 0, 8));
}

TEST(HfConfig, HonoursBiasesActivationsAndScales) {
  const Architecture biased =
      described("llama", R"("attention_bias": true, "mlp_bias": True, "hidden_act": "gelu")");
  EXPECT_TRUE(biased.layers[3].attention.qkv_bias && biased.layers[3].attention.out_bias &&
              biased.layers[3].mlp_bias);
  EXPECT_EQ(biased.activation, Activation::gelu_erf);
  EXPECT_EQ(described("gemma", R"("hidden_act": "gelu")").activation, Activation::gelu_tanh);
  EXPECT_EQ(described("gpt2", R"("scale_attn_weights": false)").layers[0].attention.query_scale, 1);
  EXPECT_EQ(described("gemma2", R"("attn_logit_softcapping": null)").layers[0].attention.cap, 0);
}

TEST(HfConfig, NamesWhatItRefuses) {
  const std::map<std::string, std::string> named = {
      {R"("rope_scaling": {"rope_type": "longrope", "long_factor": [1]})", "long_factor"},
      {R"("rope_scaling": {"type": "dynamic", "factor": 4})", "dynamic"},
      {R"("rope_scaling": {"rope_type": "llama3", "factor": 8})", "freq_factor"},
      {R"("rope_scaling": "linear")", "rope_scaling"},
      {R"("rope_parameters": {"partial_rotary_factor": 0.5})", "partial_rotary_factor"},
      {R"("rope_parameters": {"full_attention": {"rope_theta": 5}})", "rope_parameters"},
      {R"("partial_rotary_factor": 0.5)", "partial_rotary_factor"},
      {R"("quantization_config": {"quant_method": "gptq"})", "quantization_config"},
      {R"("hidden_act": "mish")", "mish"},
      {R"("sliding_window": 8)", "sliding_window"},
      {R"("final_logit_softcapping": 30)", "final_logit_softcapping"},
      {R"("model_type": "mamba")", "mamba"},
      {R"("head_dim": 15)", "even"},
      {R"("num_key_value_heads": 3)", "multiple of num_key_value_heads"},
      {R"("num_attention_heads": 0)", "num_attention_heads is 0"},
      {R"("vocab_size": 1e12)", "vocab_size"},
      {R"("vocab_size": "many")", "vocab_size"},
      {R"("rms_norm_eps": -1)", "rms_norm_eps"},
      {R"("tie_word_embeddings": "no")", "tie_word_embeddings"}};
  for (const auto& entry : named) {
    EXPECT_THAT(error_of([&] { described("llama", entry.first); }),
                AllOf(HasSubstr("config.json"), HasSubstr(entry.second)));
  }
}

TEST(Presets, HaveThePublishedParameterCounts) {
  constexpr int64_t kGemmaPadding = 128;  // MaxText's vocabulary is this much larger
  EXPECT_EQ(parameter_count(preset("llama2-7b")), 6'738'415'616);
  EXPECT_EQ(parameter_count(preset("llama3.1-8b")), 8'030'261'248);
  EXPECT_EQ(parameter_count(preset("mixtral-8x7b")), 46'702'792'704);
  EXPECT_EQ(parameter_count(preset("qwen3-0.6b")), 596'049'920);
  EXPECT_EQ(parameter_count(preset("qwen2.5-1.5b")), 1'543'714'304);
  EXPECT_EQ(parameter_count(preset("gemma-7b")), 8'537'680'896 + kGemmaPadding * 3072);
  EXPECT_EQ(parameter_count(preset("gemma2-2b")), 2'614'341'888 + kGemmaPadding * 2304);
  EXPECT_EQ(parameter_count(preset("gpt3-52k")) / 1000, 52);
}

TEST(Presets, KeepTheirBlocksPeculiarities) {
  const Architecture gemma2 = preset("gemma2-27b");
  EXPECT_EQ(gemma2.depth(), 46);
  EXPECT_EQ(windows_of(gemma2)[44], 4096);
  EXPECT_EQ(windows_of(gemma2)[45], 0);
  EXPECT_FLOAT_EQ(gemma2.layers[0].attention.query_scale, 1.0F / 12);
  EXPECT_FLOAT_EQ(gemma2.logit_scale, 1);
  EXPECT_EQ(gemma2.logit_cap, 30);

  const std::vector<float> plain = preset("llama3-70b").ropes[0].frequencies;
  EXPECT_EQ(preset("llama3.3-70b").ropes[0].frequencies, plain);
  EXPECT_FLOAT_EQ(preset("llama3.1-70b").ropes[0].frequencies[1], plain[1]);
  EXPECT_FLOAT_EQ(preset("llama3.1-70b").ropes[0].frequencies[63], plain[63] / 8);

  EXPECT_THAT(preset("gpt3-6b").ropes, IsEmpty());
  EXPECT_THAT(windows_of(preset("mistral-7b")), ::testing::Each(0));
  EXPECT_FLOAT_EQ(
      find_model(config_of({"logits_via_embedding=true", "base_emb_dim=64"})).architecture.logit_scale,
      0.125F);
}

TEST(Presets, ImpossibleShapesNameTheKey) {
  for (const std::string argument :
       {"base_num_kv_heads=5", "head_dim=7", "num_experts_per_tok=2", "base_emb_dim=9999999"}) {
    EXPECT_THAT(error_of([&] { find_model(config_of({argument})); }),
                HasSubstr(argument.substr(0, argument.find('='))));
  }
}

TEST(ShapeKeys, AsArgumentsMustAgreeWithTheFiles) {
  const std::string model = "model=" + tiny_path("llama3.1").string();
  for (const std::string argument :
       {"base_emb_dim=64", "head_dim=8", "vocab_size=97", "logits_via_embedding=True", "model_name=llama2-7b",
        "decoder_block=gemma", "rope_max_timescale=10000", "rope_type=default", "mlp_activations=['gelu']"}) {
    EXPECT_THAT(error_of([&] {
                  find_model(config_of({model, argument}));
                }),
                HasSubstr(argument + " contradicts"));
  }
  const Config agreeing =
      config_of({model, "base_emb_dim=32", "head_dim=16", "normalization_layer_epsilon=1e-6",
                 "rope_max_timescale=500000", "rope_type=llama3.1", "model_name=default"});
  EXPECT_EQ(find_model(agreeing).architecture.width, 32);
}

TEST(ShapeKeys, InAFileGiveWayToTheModel) {
  const ScratchFolder folder;
  const auto yaml = folder.write("run.yml", "model_name: gemma-2b\nnum_experts: 4\n");
  const Model model =
      find_model(config_of({yaml.string(), "load_parameters_path=" + tiny_path("llama").string()}));
  EXPECT_EQ(model.architecture.width, 32);
  EXPECT_EQ(model.architecture.layers[0].experts.count, 0);
}

}  // namespace
}  // namespace stridewise::testing
