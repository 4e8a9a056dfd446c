#include <set>

#include "base/files.h"
#include "base/process.h"
#include "flags_command.h"

namespace stridewise::testing {
namespace {

using ::testing::AllOf;
using ::testing::Contains;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

Json planned(const Arguments& arguments, const Variables& variables = {}) {
  const ProgramResult result = flags_by_catalogue(arguments + Arguments{"--json"}, variables);
  EXPECT_EQ(result.status, 0) << result.err;
  return result.json();
}

std::vector<std::string> tpu_words(const Arguments& arguments, const Variables& variables = {}) {
  return split(planned(arguments, variables).at("LIBTPU_INIT_ARGS").get<std::string>(), ' ');
}

std::string xla_text(const Arguments& arguments, const std::string& variable) {
  return planned(arguments, {.xla = variable}).at("XLA_FLAGS");
}

Json checked(const Variables& variables, const Arguments& more = {}) {
  const ProgramResult result = flags_by_catalogue(Arguments{"--check", "--json"} + more, variables);
  EXPECT_EQ(result.status, result.json().at("faults").empty() ? 0 : 1) << result.err;
  return result.json();
}

/// The names in a cell such as `a, b` or `prefix_{x, y}`.
std::vector<std::string> names_in_cell(const std::string& cell) {
  const size_t brace = cell.find('{');
  if (brace == std::string::npos) return split(cell, ',');
  std::vector<std::string> names = split(cell.substr(brace + 1, cell.size() - brace - 2), ',');
  for (std::string& name : names) name.insert(0, cell.substr(0, brace));
  return names;
}

/// What the table of AXLearn's defaults gives: its columns are flag, value, type, 2024 and now.
std::multiset<std::string> words_of_table(const std::string& version, bool multi, bool era_2024) {
  const std::string page = read_text(shared_path("xla-interface.md"));
  const size_t start = page.find("| xla_tpu_spmd_rng");
  std::multiset<std::string> words;
  for (const std::string& line : split(page.substr(start, page.find("\n\n", start) - start), '\n')) {
    const std::vector<std::string> cells = split(line, '|');
    const std::string& scope = cells.at(era_2024 ? 4 : 5);
    if (scope != "all" && !(multi && scope == "multi") && scope.find(version) == std::string::npos) continue;
    const size_t own = cells[2].find(version + " ");
    const std::string rest = own == std::string::npos ? cells[2] : cells[2].substr(own + version.size() + 1);
    for (const std::string& name : names_in_cell(cells[1])) {
      words.insert("--" + name + "=" + rest.substr(0, rest.find_first_of(", ")));
    }
  }
  return words;
}

TEST(Defaults, AreThoseOfAxLearnsTable) {
  SKIP_WITHOUT_SHARED();
  for (const std::string version : {"v3", "v4", "v5litepod", "v5p", "v6e", "7x"}) {
    for (const std::string era : {"now", "2024"}) {
      for (const std::string slices : {"1", "2"}) {
        const auto words =
            tpu_words({"target=tpu-" + version + "-8", "flag_defaults=" + era, "num_slices=" + slices});
        EXPECT_EQ(std::multiset(words.begin(), words.end()),
                  words_of_table(version, slices == "2", era == "2024"))
            << version << ' ' << era << ' ' << slices;
      }
    }
  }
}

TEST(Defaults, FollowEverySpellingOfATarget) {
  EXPECT_THAT(tpu_words({"target=tpu-v5e-256"}), ElementsAre("--xla_tpu_spmd_rng_bit_generator_unsafe=true",
                                                             "--xla_tpu_enable_latency_hiding_scheduler=true",
                                                             "--xla_tpu_perform_spmd_cse_prevention=false"));
  EXPECT_EQ(tpu_words({"target=tpu-v6e-8-1"}), tpu_words({"target=v6e-256"}));
  EXPECT_THAT(tpu_words({"target=tpu7x-128"}), Contains("--xla_tpu_scoped_vmem_limit_kib=65536"));
  EXPECT_EQ(planned({"target=v6e-8", "flag_defaults=none"}).at("LIBTPU_INIT_ARGS"), "");
  const Json launcher =
      run_json({"flags", "--no-plugin"}, {.environment = {{"TPU_TYPE", "v4-8"}, {"NUM_TPU_SLICES", "2"}}});
  EXPECT_THAT(launcher.at("LIBTPU_INIT_ARGS").get<std::string>(), HasSubstr("--megascale_debug_port=8081"));
}

// From NVIDIA's table of compute capabilities.
TEST(Defaults, ComeWithTheTargetsMajorComputeCapability) {
  for (const auto& [target, major] : {std::pair{"a100", 8}, {"l4", 8}, {"h100", 9}, {"b200", 10}})
    EXPECT_EQ(planned({fmt::format("target={}", target)}).at("major_compute_capability"), major) << target;
  EXPECT_TRUE(planned({"target=v6e-8"}).at("major_compute_capability").is_null());
}

TEST(Defaults, ForAGpuAreJaxToolboxs) {
  EXPECT_EQ(planned({"target=h100"}).at("LIBTPU_INIT_ARGS"), "");
  EXPECT_THAT(
      xla_text({"target=h100"}, ""),
      AllOf(HasSubstr("--xla_gpu_enable_latency_hiding_scheduler=true"), HasSubstr("command_buffer= "),
            HasSubstr("reduce_scatter_combine_threshold_bytes=134217728"), Not(HasSubstr("triton"))));
  EXPECT_THAT(xla_text({"target=a100", "flag_defaults=2024"}, ""), HasSubstr("triton_gemm=false"));
}

TEST(Groups, WarnAndReportEveryConflict) {
  const ProgramResult offload =
      flags_by_catalogue({"target=v6e-8", "flag_groups=sparsecore_offload,HOST_OFFLOAD_FLAGS"});
  EXPECT_THAT(offload.out, AllOf(HasSubstr("fuse_all_gather=false"), Not(HasSubstr("fuse_all_gather=true")),
                                 HasSubstr("shared_memory_limit=100")));
  EXPECT_THAT(offload.err, HasSubstr("changed results"));
  const ProgramResult clash = flags_by_catalogue(
      {"target=v6e-8",
       "flag_groups=cf_for_all_reduce_and_all_gather,sparsecore_all_reduce,dense_vmem_limit,moe_vmem_limit"});
  EXPECT_EQ(clash.status, 2);
  EXPECT_THAT(clash.err,
              AllOf(HasSubstr("conflicts with sparsecore_all_reduce"), HasSubstr("98304 in one and 81920")));
  EXPECT_THAT(flags_by_catalogue({"target=7x-8", "flag_groups=cf_for_all_gather"}).err,
              HasSubstr("exclude each other"));
  EXPECT_THAT(flags_by_catalogue({"target=h100", "flag_groups=xsc"}).err, HasSubstr("left out"));
  EXPECT_THAT(flags_by_catalogue({"target=v4-8", "flag_groups=host_ofload"}).err,
              HasSubstr("mean host_offload"));
  EXPECT_THAT(tpu_words({"target=v5e-8", "flag_groups=xsc"}), Contains("--xla_tpu_sdc_replicate_llo=true"));
  EXPECT_THAT(tpu_words({"target=v5p-8", "flag_groups=xsc"}), Contains("--xla_tpu_sdc_replicate_llo=false"));
}

TEST(UsersFlags, WinAndAppearOnce) {
  const Variables own = {
      "--xla_tpu_scoped_vmem_limit_kib=1 -xla_tpu_scoped_vmem_limit_kib 2 "
      "--noxla_tpu_enable_latency_hiding_scheduler --xla_tpu_of_next_year=x"};
  const std::vector<std::string> words = tpu_words({"target=v6e-8", "flag_groups=moe_vmem_limit"}, own);
  EXPECT_THAT(words, Contains(HasSubstr("vmem")).Times(1));
  EXPECT_THAT(words, ::testing::IsSupersetOf({"--xla_tpu_scoped_vmem_limit_kib=2",
                                              "--xla_tpu_enable_latency_hiding_scheduler=false",
                                              "--xla_tpu_of_next_year=x"}));
  EXPECT_EQ(tpu_words({"target=v6e-8"}, {join(words, " ")}), words);
  EXPECT_THAT(flags_by_catalogue({"target=v6e-8", "--explain"}, own).out,
              AllOf(HasSubstr("vmem_limit_kib=2  [LIBTPU_INIT_ARGS, replacing 98304 (default for v6e)]"),
                    HasSubstr("overlap_limit=24  [default for v6e]")));
}

TEST(UsersFlags, ListsKeepTheirMeaning) {
  EXPECT_THAT(
      xla_text({"target=h100"}, "--xla_disable_hlo_passes=a --xla_disable_hlo_passes=b"),
      AllOf(::testing::EndsWith("--xla_disable_hlo_passes=a,b"), Not(HasSubstr("rematerialization"))));
  EXPECT_EQ(
      xla_text({},
               "--xla_gpu_enable_command_buffer=FUSION,CUDNN --xla_gpu_enable_command_buffer=+CUBLAS,-CUDNN"),
      "--xla_gpu_enable_command_buffer=FUSION,CUBLAS");
  const ScratchFolder folder;
  EXPECT_EQ(xla_text({}, folder.write("flags", "--xla_dump_to='a b'\n--xla_dump_hlo_as_text\n")),
            "--xla_dump_to=\"a b\" --xla_dump_hlo_as_text=true");
  EXPECT_EQ(xla_text({}, " "), "");
}

TEST(Exports, AreSafeToEval) {
  const ScratchFolder folder;
  const std::string touch = "touch " + (folder.path() / "ran").string();
  const Arguments arguments = {
      "target=v4-8", "--explain",
      "xla_dump_to=a'; " + touch + "; '\"$(" + touch + ")`" + touch + "`\\\n" + touch};
  const ChildResult shell =
      run_child({"sh", "-c", R"(eval "$1" && printenv XLA_FLAGS)", "sh", flags_by_catalogue(arguments).out},
                {.capture = true});
  EXPECT_EQ(shell.out, planned(arguments).at("XLA_FLAGS").get<std::string>() + "\n");
  EXPECT_THAT(shell.out, HasSubstr("$(touch"));
  EXPECT_FALSE(std::filesystem::exists(folder.path() / "ran"));
}

TEST(Command, RunsUnderTheFlagsAndGivesItsStatus) {
  const ProgramResult result =
      flags_by_catalogue({"target=v4-8", "--", "sh", "-c", "echo $LIBTPU_INIT_ARGS $0; exit 7", "--json"});
  EXPECT_EQ(result.status, 7);
  EXPECT_THAT(result.out, ::testing::EndsWith("--xla_enable_async_collective_permute=true --json\n"));
  EXPECT_EQ(flags_by_catalogue({"target=v4-8", "--"}).status, 2);
  EXPECT_EQ(flags_by_catalogue({"target=v4-8", "--", "no-such-program"}).status, 2);
}

TEST(UserCases, ATristateIsRenderedAsTrueAndOneIsRefusedBeforeLaunch) {
  EXPECT_THAT(tpu_words({"target=v3-8", "xla_enable_async_all_gather=True"}),
              Contains("--xla_enable_async_all_gather=true"));
  const ProgramResult result =
      flags_by_catalogue({"target=v6e-8", "--", "echo", "launched"}, {"--xla_enable_async_all_gather=1"});
  EXPECT_EQ(result.status, 2);
  EXPECT_EQ(result.out, "");
  EXPECT_THAT(result.err,
              AllOf(HasSubstr("xla_enable_async_all_gather=1"), HasSubstr("enabled"), HasSubstr("auto")));
  EXPECT_EQ(checked({seven_tristates_as_one()}).at("faults").size(), 7);
}

TEST(UserCases, EachFlagGoesToTheChannelThatReadsIt) {
  const Arguments keys = {"xla_tpu_scoped_vmem_limit_kib=98304",
                          "megascale_grpc_premap_memory_bytes=17179869184", "xla_dump_to=dump"};
  const Arguments bare = {"target=v5e-8", "flag_defaults=none"};
  const std::string all = "--" + join(keys, " --");
  for (const Json& flags :
       {planned(bare + keys), planned(bare, {.libtpu = all}), planned(bare, {.xla = all})}) {
    EXPECT_THAT(split(flags.at("LIBTPU_INIT_ARGS").get<std::string>(), ' '),
                ::testing::UnorderedElementsAre("--" + keys[0], "--" + keys[1]));
    EXPECT_EQ(flags.at("XLA_FLAGS"), "--xla_dump_to=dump");
  }
  EXPECT_THAT(flags_by_catalogue(bare + keys).err, HasSubstr("17179869184: no effect with one slice"));
  EXPECT_THAT(flags_by_catalogue(Arguments{"target=h100"} + keys).err,
              HasSubstr("98304: no effect on the cuda"));
}

TEST(UserCases, AnOldGpuRecipeIsReportedInOnePass) {
  const ProgramResult result = flags_by_catalogue({"--check"}, {.xla = kOldGpuRecipe});
  EXPECT_EQ(result.status, 1);
  EXPECT_THAT(result.out, AllOf(HasSubstr("async_all_gather=true: removed"),
                                HasSubstr("replaced by xla_gpu_enable_command_buffer"),
                                HasSubstr("did you mean --xla_gpu_enable_triton_gemm=false?"),
                                HasSubstr("checked by the catalogue")));
}

TEST(Check, TakesAListForBothVariablesFromAFileAndFromWords) {
  const ScratchFolder folder;
  const auto file = folder.write("flags.txt",
                                 "\xEF\xBB\xBF# mine\r\n--xla_tpu_scoped_vmem_limit_kib=98304 \\\r\n\r\n"
                                 "--xla_dump_to='my dumps'\r\nxla_enable_async_all_gather=1\r\n");
  const Json result = checked({.xla = "--ignored"}, {file, "--xla_gpu_graph_level=0"});
  EXPECT_THAT(problems_in(result.at("faults")), ::testing::UnorderedElementsAre("bad_value", "removed"));
  EXPECT_EQ(result.at("XLA_FLAGS"), R"(--xla_dump_to="my dumps" --xla_gpu_graph_level=0)");
  EXPECT_THAT(flags_by_catalogue({"--check"}).err, HasSubstr("nothing to check"));
}

TEST(Check, NamesAByteOrderMarkAndReadsOn) {
  const ScratchFolder folder;
  const auto file = folder.write("flags", "\xEF\xBB\xBF--xla_gpu_graph_level=0\r\n--xla_dump_to=d\r\n");
  const ProgramResult result = flags_by_catalogue({"--check", "--json"}, {.xla = file.string()});
  EXPECT_THAT(problems_in(result.json().at("faults")), ::testing::ElementsAre("dropped", "removed"));
  EXPECT_THAT(result.out, HasSubstr("byte order mark"));
}

TEST(Check, OffersOnlyANameThatResemblesTheGivenOne) {
  EXPECT_THAT(flags_by_catalogue({"--check"}, {.libtpu = "--xla_tpu_scoped_vmem_limit"}).out,
              HasSubstr("nearest is xla_tpu_scoped_vmem_limit_kib"));
  EXPECT_THAT(flags_by_catalogue({"--check"}, {.libtpu = "--totally_made_up=1"}).out,
              AllOf(HasSubstr("not checked"), ::testing::Not(HasSubstr("nearest"))));
}

TEST(Check, NamesEachKindOfFault) {
  const std::vector<std::pair<Variables, std::vector<std::string>>> cases = {
      {{.xla = "--xla_dump_to=my dumps --xla_gpu_autotune_level=high"}, {"dropped", "bad_value"}},
      {{.xla = "--xla_dump_to=d # why"}, {"dropped"}},
      {{.xla = "--xla_dump_to=\"d --xla_dump_hlo_as_text"}, {"malformed"}},
      {{.xla = "-xla_dump_to=d --noxla_dump_hlo_as_text -- --xla_dump_to --xla-dump-to=d"},
       std::vector<std::string>(5, "malformed")},
      {{.xla = "xla_dump_to=d --xla_gpu_graph_level=0"}, {"unreadable", "removed"}},
      {{.xla = " "}, {"blank"}},
      {{.xla = "--xla_enable_async_all_gather=1 --xla_tpu_of_next_year=1"},
       {"wrong_variable", "wrong_variable", "bad_value"}},
      {{.xla = "--xla_gpu_enable_trition_gemm=false --xla_gpu_enable_cublaslt=yes"},
       {"misspelt", "bad_value"}},
      {{.libtpu = "--xla_dump_to=d"}, {"wrong_variable"}},
      {{.libtpu = "--megascale_graph_hang_threshold=10 --megascale_debug_port='1'"},
       {"bad_value", "bad_value"}},
      {{.libtpu = "--megascale_debug_port=1\n--xla_tpu_enable_sdc_checker"}, {"malformed"}},
      {{.libtpu = "xla_tpu_enable_sdc_checker=true --xla_tpu_enable_log_recorder false"},
       {"dropped", "dropped"}},
      {{"--xla_tpu_enable_sdc_checker=yes --xla_enable_async_all_reduce=ENABLED",
        "--xla_gpu_enable_cublaslt=1"},
       {}},
  };
  for (const auto& [variables, problems] : cases) {
    EXPECT_EQ(problems_in(checked(variables).at("faults")), problems) << variables.libtpu << variables.xla;
  }
}

TEST(Check, AFlagThatTheCatalogueLacksOrThatDoesNothingIsOnlyAWarning) {
  const Json report = checked({.xla = "--xla_gpu_enable_fast_min_max=true --xla_gpu_enable_cudnn_fmha=true"});
  EXPECT_THAT(report.at("faults"), IsEmpty());
  EXPECT_THAT(problems_in(report.at("warnings")), ElementsAre("unverified", "no_effect"));
}

TEST(List, GivesTypesChannelsAndReplacements) {
  EXPECT_THAT(flags_by_catalogue({"--list"}).out,
              AllOf(HasSubstr("xla_enable_async_all_gather (tri-state)"), HasSubstr("host_offload")));
  const Json flags = planned({"--list"}).at("flags");
  const auto level =
      std::ranges::find_if(flags, [](const Json& flag) { return flag.at("name") == "xla_gpu_graph_level"; });
  ASSERT_NE(level, flags.end());
  EXPECT_EQ(level->at("replacement"), "xla_gpu_enable_command_buffer");
  EXPECT_EQ(level->at("variable"), "XLA_FLAGS");
}

TEST(FlagsCheck, ReadsAScriptAndPrintsItsLinesCorrected) {
  const ScratchFolder folder;
  const std::string script = folder.write("flags.sh",
                                          "#!/bin/sh\nset -e; D=d  # for v6e\nexport TF_XLA_FLAGS=--other\n"
                                          "export LIBTPU_INIT_ARGS=\"--xla_enable_async_all_gather=1 \\\n"
                                          "  --xla_dump_to=${D}\"  # it's slow\npython train.py\n");
  EXPECT_THAT(problems_in(flags_by_catalogue({"--check", script, "--json"}).json()["faults"]),
              ::testing::UnorderedElementsAre("bad_value", "wrong_variable"));
  const ProgramResult fixed = flags_by_catalogue({"--fix", script});
  EXPECT_EQ(fixed.status, 0) << fixed.err;
  EXPECT_EQ(
      fixed.out,
      "export LIBTPU_INIT_ARGS='--xla_enable_async_all_gather=true'\nexport XLA_FLAGS='--xla_dump_to=d'\n");
  EXPECT_EQ(flags_by_catalogue({"--check", folder.write("fixed.sh", fixed.out)}).status, 0);
  EXPECT_EQ(flags_by_catalogue({"--fix", "--xla_gpu_graph_level=0"}).status, 1);
}

TEST(FlagsCheck, FindsTheFaultsThatAShellWouldLeaveInAVariable) {
  const ScratchFolder folder;
  const auto status_of = [&](const std::string& value) {
    return flags_by_catalogue({"--check", folder.write("f.sh", "export LIBTPU_INIT_ARGS=" + value)}).status;
  };
  const std::string first = "--xla_enable_async_all_gather=true";
  const std::string second = "--xla_tpu_scoped_vmem_limit_kib=1";
  EXPECT_EQ(status_of('"' + first + " \\\n" + second + '"'), 0);
  EXPECT_EQ(status_of('"' + first + "\n" + second + '"'), 1);
  EXPECT_EQ(status_of('"' + first + "\\\n" + second + '"'), 1);
  EXPECT_EQ(status_of('\'' + first + " \\\n " + second + '\''), 1);
  EXPECT_EQ(status_of("--xla_tpu_scoped_vmem_limit_kib=${NEVER_SET:-1}"), 0);
  EXPECT_EQ(status_of("--xla_tpu_scoped_vmem_limit_kib=$NEVER_SET"), 2);
}

}  // namespace
}  // namespace stridewise::testing
