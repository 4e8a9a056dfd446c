// The line that `fusion` names for a site, and its advice.
#include "fusion_program.h"
#include "xla/fusion/advice.h"

namespace stridewise::testing {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::UnorderedElementsAre;

// One attention, whose softmax is a computation of its own. Each argument is an instruction's metadata.
std::string attention_module(std::string_view tables, std::string_view exponential,
                             std::string_view product = "", std::string_view call = "") {
  return fmt::format(R"(HloModule m, is_scheduled=true
{}
sum {{
  a = f32[] parameter(0)
  b = f32[] parameter(1)
  ROOT c = f32[] add(a, b)
}}
softmax {{
  s = f32[2,8,8] parameter(0)
  e = f32[2,8,8] exponential(s), metadata={{{}}}
  zero = f32[] constant(0)
  r = f32[2,8] reduce(e, zero), dimensions={{2}}, to_apply=sum
  t = f32[2,8,8] broadcast(r), dimensions={{0,1}}
  ROOT p = f32[2,8,8] divide(e, t)
}}
ENTRY main {{
  q = bf16[2,8,16] parameter(0)
  s = f32[2,8,8] dot(q, q), lhs_batch_dims={{0}}, metadata={{{}}}
  p = f32[2,8,8] call(s), to_apply=softmax, metadata={{{}}}
  ROOT o = f32[2,8,16] dot(p, q), lhs_batch_dims={{0}}
}}
)",
                     tables, exponential, product, call);
}

std::string line_in(const std::string& module) {
  const ScratchFolder folder;
  const std::string found = findings(run_fusion({folder.write("module.txt", module)})).at(0);
  return found.substr(0, found.find(" plain_softmax"));
}

std::string advice_text(const xla::AttentionTraits& traits, const xla::Hardware& hardware) {
  return fmt::format("{}", fmt::join(xla::advise({.traits = traits}, hardware).sentences, " "));
}

TEST(FusionSources, StackFramesLeadToTheUsersLineInTextAndProto) {
  for (const char* name : {"libraries.txt", "libraries.hlo.pb"}) {
    const ProgramResult result = run_fusion({jax_path(name)});
    EXPECT_THAT(findings(result), ElementsAre(model_line("flax") + " plain_softmax cpu",
                                              model_line("jax.nn") + " xla_implementation cpu"));
    const Json sites = result.json()["sites"];
    EXPECT_EQ(sites[0]["source_function"], "libraries");
    EXPECT_EQ(sites[0]["library_file"], "site-packages/flax/linen/attention.py");
    EXPECT_THAT(plain_text(sites[0]["advice"]), HasSubstr("attention_fn"));
    EXPECT_TRUE(sites[1]["library_file"].is_null());
    EXPECT_THAT(plain_text(sites[1]["advice"]), HasSubstr(R"(Pass implementation="cudnn")"));
  }
}

TEST(FusionSources, OlderDumpsGiveTheLineOnEachInstruction) {
  for (const char* name : {"old-scanned.txt", "old-scanned.hlo.pb"}) {
    EXPECT_THAT(findings(run_fusion({jax_path(name)})),
                ElementsAre(model_line("plain") + " plain_softmax cpu"));
  }
}

TEST(FusionSources, TextShowsTheLineAndTheAdvice) {
  const ProgramResult result = run_program({"fusion", jax_path("libraries.txt")});
  EXPECT_THAT(result.out, HasSubstr(model_line("flax") +
                                    " in libraries, through site-packages/flax/linen/attention.py:"));
  EXPECT_THAT(result.out, HasSubstr("attention=cudnn_flash_te"));
  EXPECT_THAT(result.err, HasSubstr(" at " + model_line("flax")));
}

TEST(FusionSources, ProductsAndCallersStandInForALineThatIsLostOrALibrarys) {
  const std::string library = R"(source_file="/v/lib/python3.12/site-packages/flax/x.py" source_line=1)";
  const std::string product = R"(source_file="product.py" source_line=2)";
  const std::string call = R"(source_file="call.py" source_line=3)";
  EXPECT_EQ(
      line_in(attention_module("", R"(source_file="own.py" source_line=4 source_end_line=9)", product, call)),
      "own.py:4");
  EXPECT_EQ(line_in(attention_module("", library, product, call)), "product.py:2");
  EXPECT_EQ(line_in(attention_module("", "", library, call)), "call.py:3");
  EXPECT_EQ(line_in(attention_module("", library)), "/v/lib/python3.12/site-packages/flax/x.py:1");
  EXPECT_EQ(line_in(attention_module("", "")), "nowhere");
}

TEST(FusionSources, ParentsAreFollowedHoweverTheyAreNumberedAndBadTablesCostOnlyTheLine) {
  const auto line_with = [](std::string_view frames) {
    return line_in(attention_module(fmt::format(R"(FileNames
1 "main.py"
2 "/opt/flax/flax/linen/attention.py"
FileLocations
1 {{file_name_id=1 function_name_id=1 end_line=99 line=10}}
2 {{file_name_id=1 function_name_id=1 line=20}}
3 {{file_name_id=2 function_name_id=1 line=30}}
StackFrames
{})",
                                                frames),
                                    "stack_frame_id=3"));
  };
  const auto frames = [](int first, int second, int third) {
    return fmt::format(
        "1 {{file_location_id=1 parent_frame_id={}}}\n2 {{file_location_id=2 parent_frame_id={}}}\n"
        "3 {{file_location_id=3 parent_frame_id={}}}",
        first, second, third);
  };
  EXPECT_EQ(line_with(frames(1, 2, 3)), "main.py:20");  // as XLA prints them
  EXPECT_EQ(line_with(frames(0, 1, 2)), "main.py:20");
  EXPECT_EQ(line_with(frames(0, 1, 1)), "main.py:10");
  EXPECT_EQ(line_with(frames(0, 1, 3)), "/opt/flax/flax/linen/attention.py:30");  // a loop
  EXPECT_EQ(line_with("3 {file_location_id=77 parent_frame_id=-5}"), "nowhere");
  EXPECT_EQ(line_with("3 removed"), "nowhere");
}

TEST(FusionSources, AFileNameStaysText) {
  EXPECT_EQ(
      line_in(attention_module("", R"(source_file="C:\\my {0} \"caf\303\251\"\033[2J\n.py" source_line=7)")),
      "C:\\my {0} \"caf\303\251\" [2J .py:7");
}

TEST(FusionSources, LibrariesAreKnownByTheirPaths) {
  for (const char* path :
       {"/usr/lib/python3/dist-packages/a.py", R"(C:\v\Lib\site-packages\flax\a.py)", "<frozen runpy>",
        "/usr/lib/python3.12/contextlib.py", "/opt/jax/jax/_src/nn/functions.py", "/v/bin/pytest"}) {
    EXPECT_TRUE(xla::is_library_file(path)) << path;
  }
  for (const char* path :
       {"/home/a/jax/train.py", "/home/a/flax/examples/lm1b/models.py", "<stdin>", "my-site-packages/a.py",
        "/opt/maxtext/MaxText/layers/attentions.py", "/tmp/ipykernel_7/12.py"}) {
    EXPECT_FALSE(xla::is_library_file(path)) << path;
  }
}

// A CPU's compiler widens every factor to float32, and only one of these was so in the program.
TEST(FusionAdvice, EachCauseIsFoundAtItsOwnSite) {
  const std::string plain = model_line("plain") + " plain_softmax cpu ";
  EXPECT_THAT(findings(run_fusion({jax_path("causes.txt")})),
              UnorderedElementsAre(plain + "float32", plain + "head_size", plain + "single_query",
                                   model_line("capped") + " plain_softmax cpu capped_scores"));
}

TEST(FusionAdvice, ThePlatformComesFromTheFilesNameOrElseFromTheModule) {
  const ScratchFolder folder;
  const auto advice_on = [&](const char* name, const char* sample) {
    const Json document = run_fusion({folder.write(name, sample_text(sample))}).json();
    return plain_text(document["modules"][0]["platform"]) + ": " + plain_text(document["sites"][0]["advice"]);
  };
  EXPECT_THAT(advice_on("a.txt", "gpu-plain-forward"),
              AllOf(HasSubstr("cuda: "), HasSubstr("cudnn"), Not(HasSubstr("TPU"))));
  EXPECT_THAT(advice_on("a.txt", "tpu-plain-train"),
              AllOf(HasSubstr("tpu: "), HasSubstr("make_splash_mha"), HasSubstr("attention=flash"),
                    Not(HasSubstr("cudnn"))));
  EXPECT_THAT(advice_on("m.sm_7.5_gpu_after_optimizations.txt", "gpu-plain-forward"),
              HasSubstr("compute capability 8.0"));
  EXPECT_THAT(advice_on("m.sm_10.0a_gpu_after_optimizations.txt", "gpu-plain-forward"),
              HasSubstr("cuda: Pass implementation"));
  EXPECT_THAT(advice_on("m.gfx942_gpu_after_optimizations.txt", "gpu-plain-forward"),
              HasSubstr("rocm: On an AMD GPU"));
  EXPECT_TRUE(run_fusion({sample_path("gpu-cudnn-forward")}).json()["sites"][0]["advice"].is_null());
}

TEST(FusionAdvice, CudnnIsNotOfferedForWhatItCannotTake) {
  const auto offers_cudnn = HasSubstr(R"(implementation="cudnn")");
  const xla::Hardware h100 = xla::hardware_of(xla::parse_target("h100"));
  EXPECT_EQ(h100.capability, 90);
  EXPECT_THAT(advice_text({.head_size = 256}, h100), AllOf(offers_cudnn, Not(HasSubstr("some versions"))));
  EXPECT_THAT(advice_text({.head_size = 256}, {"cuda", 100}),
              AllOf(offers_cudnn, HasSubstr("some versions")));
  EXPECT_THAT(advice_text({.head_size = 256}, {"cuda", 89}),
              AllOf(HasSubstr("at most 128"), Not(offers_cudnn)));
  EXPECT_THAT(advice_text({.head_size = 512}, h100), AllOf(HasSubstr("at most 256"), Not(offers_cudnn)));
  EXPECT_THAT(advice_text({.head_size = 36}, h100), AllOf(HasSubstr("zeros to 40"), offers_cudnn));
  EXPECT_THAT(advice_text({.capped = true}, h100), AllOf(HasSubstr("logits_soft_cap"), Not(offers_cudnn)));
  EXPECT_THAT(advice_text({.wide = true}, h100), HasSubstr("dtype=bfloat16"));
  EXPECT_THAT(advice_text({.wide = true}, {"tpu"}), Not(HasSubstr("float32")));
  EXPECT_THAT(advice_text({.single_query = true}, {"tpu"}), HasSubstr("use_ragged_attention=true"));
  EXPECT_THAT(advice_text({}, {}), AllOf(offers_cudnn, HasSubstr("make_splash_mha")));
}

}  // namespace
}  // namespace stridewise::testing
