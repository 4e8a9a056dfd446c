#include "cli/checks.h"

namespace stridewise::testing {
namespace {

using ::testing::HasSubstr;
using ::testing::Not;

Arguments short_score() {
  return Arguments{"score", tiny_model_argument(),
                   "tokens_file=" + data_path("tiny-models/llama/expected.json").string()} +
         length_arguments(4, 8);
}

TEST(CommandLine, HelpListsTheCommandsAndEachOneItsKeys) {
  const ProgramResult overview = run_program({"--help"});
  EXPECT_EQ(overview.status, 0);
  for (const char* command : {"decode", "tokenize", "score", "bench", "sweep", "estimate", "machine"}) {
    EXPECT_THAT(overview.out, HasSubstr(std::string("\n  ") + command));
    const ProgramResult help = run_program({command, "--help"});
    EXPECT_EQ(help.status, 0) << help.err;
    EXPECT_THAT(help.out, HasSubstr(std::string("Usage: stridewise ") + command));
  }
  EXPECT_THAT(run_program({"help", "score"}).out, HasSubstr("compare_exact"));
  EXPECT_THAT(run_program({"decode", "--help-all"}).out,
              ::testing::AllOf(HasSubstr("hf_access_token"), HasSubstr("kv_quant_axis"),
                               HasSubstr("reshape_q"), HasSubstr("threads")));
  EXPECT_THAT(run_program({"bench", "--help-all"}).out,
              ::testing::AllOf(HasSubstr("cache_fill"), HasSubstr("run_name")));
  EXPECT_THAT(run_program({"help", "keys"}).out, HasSubstr("base_emb_dim"));
  EXPECT_THAT(run_program({"tokenize", "-h"}).out, Not(HasSubstr("compare_exact")));
}

TEST(CommandLine, HelpFitsOneScreenAndTheOtherKeysComeOnRequest) {
  for (const char* command :
       {"decode", "tokenize", "score", "bench", "sweep", "tune", "estimate", "flags", "fusion", "machine"}) {
    const std::string help = run_program({command, "--help"}).out;
    EXPECT_THAT(help, HasSubstr(std::string("\n  stridewise ") + command)) << "an example";
    EXPECT_LE(std::ranges::count(help, '\n'), 36) << command;
    EXPECT_THAT(help, Not(::testing::ContainsRegex("[^\n]{101}"))) << command;
  }
  for (const auto& [command, key] : {std::pair{"tune", "huge_pages="}, {"flags", "dump_hlo="}}) {
    EXPECT_THAT(run_program({command, "--help"}).out,
                ::testing::AllOf(HasSubstr("--help-all"), Not(HasSubstr(key))));
    EXPECT_THAT(run_program({command, "--help-all"}).out, HasSubstr(key));
  }
}

TEST(CommandLine, EveryCommandRefusesAnOptionThatItLacks) {
  for (const Arguments& command :
       {Arguments{"bench"}, Arguments{"flags"}, Arguments{"fusion"}, Arguments{"history"},
        Arguments{"compare"}, Arguments{"report"}, Arguments{"job", "run"}})
    expect_failure(command + Arguments{"--colour=red"}, 2, {"unknown option --colour:"});
  expect_failure({"estimate", "--json=perhaps"}, 2, {"--json"});
}

TEST(CommandLine, LeavesWhatFollowsTwoDashesToTheOtherProgram) {
  EXPECT_EQ(run_program({"flags", "--no-plugin", "--", "echo", "a", "--json", "-h", "--list", "--"}).out,
            "a --json -h --list --\n");
}

TEST(CommandLine, AnswersToMaxTextsProgramNames) {
  EXPECT_EQ(run_json({"inference_microbenchmark", "--help"}).at("command"), "bench");
  EXPECT_EQ(run_json({"inference_microbenchmark_sweep", "--help"}).at("command"), "sweep");
}

TEST(CommandLine, PrintsItsVersion) {
  const std::string version = run_json({"--version"}).at("version");
  EXPECT_THAT(version, ::testing::MatchesRegex("[0-9]+\\.[0-9]+\\.[0-9]+(\\+[0-9a-f]+(\\.modified)?)?"));
  EXPECT_EQ(run_program({"--version"}).out, "stridewise " + version + "\n");
}

TEST(CommandLine, MistakesGetTheNearestRightThing) {
  expect_failure({}, 2, {"command"});
  expect_failure({"decoed"}, 2, {"decoed", "did you mean decode"});
  expect_failure({"estimate", "quantize_kvcach=true"}, 2, {"quantize_kvcache"});
  expect_failure({"estimate", "--jsno"}, 2, {"--jsno", "--json"});
  expect_failure({"estimate", "--model=gpt2"}, 2, {"key=value"});
  expect_failure({"estimate", "sweep.threads=1:2"}, 2, {"sweep.threads", "sweep command"});
  expect_failure({"model=gpt2"}, 2, {"command comes first"});
}

TEST(CommandLine, HabitsFromOtherProgramsLeadToTheKey) {
  const std::string gguf = data_path("gguf/qwen2.gguf");
  EXPECT_EQ(run_json({"estimate", gguf}).at("model"), gguf);
  expect_failure({"decode", "-m", gguf}, 2, {"model="});
  expect_failure({"decode", "-hf", "a/b"}, 2, {"unknown option -hf"});
  expect_failure({"decode", "--ctx-size=64"}, 2, {"max_target_length="});
  expect_failure({"decode", "max_tokens=8"}, 2, {"did you mean max_new_tokens"});
  expect_failure({"generate"}, 2, {"did you mean decode"});
  expect_failure({"flags", "v6e-256"}, 2, {"target=v6e-256"});
  expect_failure({"fusion", "python", "train.py"}, 2, {"-- python train.py"});
  EXPECT_THAT(run_program({"estimate", "decode_sampling_temperature=0.7"}).err,
              HasSubstr("decode_sampling_strategy=weighted"));
  EXPECT_THAT(run_program({"flags", "--no-plugin", "target=v6e-255"}).err, HasSubstr("not a known size"));
}

TEST(CommandLine, JsonMayStandAnywhere) {
  for (const Arguments& arguments : {Arguments{"--json", "estimate", "model_name=llama2-7b"},
                                     Arguments{"estimate", "--json", "model_name=llama2-7b"}}) {
    EXPECT_EQ(run_program(arguments).json().at("parameters"), 6'738'415'616);
  }
}

TEST(CommandLine, AFailureIsOneDocumentToo) {
  for (const Arguments& arguments :
       {Arguments{"--json"}, Arguments{"\xFF", "--json"}, Arguments{"score", "--json"}}) {
    const ProgramResult result = run_program(arguments);
    EXPECT_EQ(result.status, 2);
    EXPECT_EQ(result.json().at("exit_status"), 2);
    EXPECT_NE(result.json().at("error"), "");
  }
}

TEST(CommandLine, RefusesByNameWhatNeedsOtherHardware) {
  for (const std::string setting :
       {"target=v6e-8", "hardware=tpu", "hardware=gpu", "attention=cudnn_flash_te",
        "ici_tensor_parallelism=4", "dcn_data_parallelism=2"}) {
    expect_failure(short_score() + Arguments{setting}, 2, {setting});
  }
  EXPECT_EQ(run_program(short_score(), {.environment = {{"M_HARDWARE", "tpu"}}}).status, 2);
  EXPECT_EQ(run_json(short_score() + Arguments{"ici_fsdp_parallelism=1", "ici_tensor_parallelism=-1"})
                .at("backend"),
            "cpu");
}

TEST(CommandLine, HardwareInAFileIsAPreference) {
  const ScratchFolder folder;
  Arguments arguments = short_score();
  arguments.insert(arguments.begin() + 1, folder.write("run.yml", "hardware: 'tpu'\n").string());
  const ProgramResult result = run_program(arguments);
  EXPECT_EQ(result.status, 0) << result.err;
  EXPECT_THAT(result.err, HasSubstr("hardware: tpu"));
  EXPECT_THAT(run_program(short_score()).err, Not(HasSubstr("hardware")));
}

TEST(CommandLine, NamesAKeyWithoutEffectOnlyIfItWasSet) {
  EXPECT_THAT(run_program(short_score() + Arguments{"scan_layers=false"}).err,
              ::testing::ContainsRegex("no effect[^\n]*scan_layers"));
  EXPECT_THAT(run_program(short_score()).err, Not(HasSubstr("no effect")));
}

TEST(CommandLine, EchoesTheConfigOnlyOnRequestAndWithoutSecrets) {
  const ProgramResult result =
      run_program({"estimate", "log_config=true", "hf_access_token=hf_secret", "--json"});
  EXPECT_THAT(result.err, HasSubstr("Config param max_target_length: 2048\n"));
  EXPECT_THAT(result.err, Not(HasSubstr("hf_secret")));
  EXPECT_TRUE(result.json().contains("fits"));
  EXPECT_THAT(run_program({"estimate"}).err, Not(HasSubstr("Config param")));
}

}  // namespace
}  // namespace stridewise::testing
