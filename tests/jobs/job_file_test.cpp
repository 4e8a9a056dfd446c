// Job files, their checks and dry runs. Nothing here starts a worker.
#include "base/shell.h"
#include "base/text.h"
#include "jobs/job_test.h"
#include "jobs/spec/secrets.h"
#include "lab/search/shard.h"

namespace stridewise::testing {
namespace {

class JobFile : public JobTest {
 protected:
  // With no program on the PATH at all.
  Json dry_run_file(const Arguments& arguments) const {
    ProgramOptions bare = options();
    bare.environment["PATH"] = here("nothing");
    bare.environment["STRIDEWISE_GCLOUD"] = bare.environment["STRIDEWISE_BQ"] = "";
    return run_json(Arguments{"job", "run", "--dry-run"} + arguments, bare)["jobs"];
  }

  Json dry_run(const Json& job) const { return dry_run_file({write("job.yml", job.dump())}); }

  static Json small_job(const Json& model_keys = Json::object(), const Json& job_keys = Json::object()) {
    Json job = tpu_job({{"model_configs", {{"model_name", "llama2-7b"}, {"sweep.reshape_q", "true:false"}}}});
    job["model_configs"].update(model_keys);
    job.update(job_keys);
    return job;
  }

  void expect_refused(const Json& job, const std::string& words) const {
    const ProgramResult result = run(job);
    EXPECT_EQ(result.status, 2) << job << result.err;
    EXPECT_THAT(result.err, AllOf(HasSubstr(words), Not(HasSubstr(kToken))));
    EXPECT_FALSE(fs::exists(here("cloud/calls.jsonl")) || fs::exists(here("records"))) << job;
  }

  static std::string example(const std::string& name) {
    return fs::path(STRIDEWISE_SOURCE_DIR) / "examples" / name;
  }
};

TEST(Shards, AreCutAsNumpysArraySplitCutsThem) {
  const auto sizes = [](size_t points, size_t count) {
    std::vector<size_t> all;
    for (size_t index = 0, next = 0; index < count; ++index) {
      const PointRange range = shard_range(points, index, count);
      EXPECT_EQ(range.first, std::exchange(next, range.end));
      all.push_back(range.size());
    }
    return all;
  };
  EXPECT_EQ(sizes(576, 8), std::vector<size_t>(8, 72));
  EXPECT_THAT(sizes(576, 7), ElementsAre(83, 83, 82, 82, 82, 82, 82));
  EXPECT_THAT(sizes(3, 3), ElementsAre(1, 1, 1));
}

TEST(Shards, ABadOneIsRefused) {
  for (const char* shard : {"2/2", "1", "-1/2", "a/b", "0/3"}) {
    const ProgramResult result = run_program(
        {"sweep", tiny_model_argument(), "sweep.reshape_q=true:false", std::string("sweep_shard=") + shard});
    EXPECT_EQ(result.status, 2) << shard;
    EXPECT_THAT(result.err, HasSubstr("sweep_shard="));
  }
  EXPECT_EQ(run_program({"bench", tiny_model_argument(), "sweep_shard=0/1"}).status, 2);
}

TEST(ShellQuoting, GivesAShellTheTextAsItIs) {
  for (const std::string text : {kAwkwardText, "", "~", "a=b c", "a b=c", "'", "--flag=", "!x #y"}) {
    EXPECT_EQ(run_child({"sh", "-c", "printf '<%s>' " + quote_for_shell(text)}, {.capture = true}).out,
              "<" + text + ">");
  }
  EXPECT_EQ(quote_for_shell("--command=a b"), "--command='a b'");
}

TEST(SecretVariables, AreKnownByNameOrByValue) {
  for (const char* name : {"HF_TOKEN", "WANDB_API_KEY", "db_password"})
    EXPECT_TRUE(jobs::is_secret_variable(name, "x"));
  for (const char* name : {"TOKENIZERS_PARALLELISM", "MAX_TOKENS", "HF_TOKEN_PATH"})
    EXPECT_FALSE(jobs::is_secret_variable(name, "http://host:80/a@b"));
  EXPECT_TRUE(jobs::is_secret_variable("X", kToken));
  EXPECT_TRUE(jobs::is_secret_variable("PIP_INDEX_URL", "https://me:word@host/simple"));
  EXPECT_FALSE(jobs::looks_secret("git clone https://me:$MY_TOKEN@host/repository"));
}

TEST_F(JobFile, XlmlsSweepGivesXlmlsRequests) {
  const Json jobs = dry_run_file({example("llama2-7b-layouts.yml")});
  ASSERT_EQ(jobs.size(), 1);
  EXPECT_EQ(jobs[0]["name"], "max-micro-llama2-7b-w-i8-kv-i8-v5litepod-8");
  EXPECT_EQ(jobs[0]["points"], 576);
  const std::vector<Arguments> commands = jobs[0]["commands"];
  for (const char* verb : {"create", "delete"})
    EXPECT_EQ(std::ranges::count_if(
                  commands, [&](const Arguments& c) { return c[3] == "queued-resources" && c[4] == verb; }),
              8);
  // 60 minutes to wait, 360 to run, and an hour.
  EXPECT_THAT(
      commands[0],
      IsSupersetOf({"gcloud", "--accelerator-type=v5litepod-8", "--runtime-version=v2-alpha-tpuv5-lite",
                    "--valid-until-duration=3600s", "--labels=ttl=28800", "--reserved"}));
  EXPECT_THAT(commands.back(), IsSupersetOf({"bq", "load", "benchmark_dataset.job_history"}));
  EXPECT_THAT(
      jobs[0]["files"]["job.sh"].get<std::string>(),
      AllOf(HasSubstr("export XLA_FLAGS=--xla_disable_hlo_passes=rematerialization\n"),
            HasSubstr(" libtpu=="), HasSubstr("quantization=int8"), HasSubstr("quantize_kvcache=true"),
            HasSubstr("hardware=tpu"), HasSubstr("tokenizer_path=assets/tokenizer.llama2")));
  EXPECT_FALSE(fs::exists(here("records")) || fs::exists(here("maxtext_output")));
}

TEST_F(JobFile, TheOtherExamplesPassTheirChecks) {
  EXPECT_EQ(dry_run_file({example("nightly.yml")}).size(), 2);
  EXPECT_EQ(dry_run_file({example("confirm-with-maxtext.yml")})[0]["points"], 4);
}

TEST_F(JobFile, ReadsEverySpellingOfAVersion) {
  const Json versions = {4, "v4", "5litepod", "v5litepod", "5e", "V5E", "5p", "v5p", "6e", "v6e"};
  Arguments seen;
  for (const Json& job : dry_run(small_job(Json::object(), {{"tpu_version", versions}})))
    seen.push_back(join(Arguments{job["commands"][0][7], job["commands"][0][8]}, " "));
  const std::string v4 = "--accelerator-type=v4-8 --runtime-version=tpu-ubuntu2204-base";
  const std::string v5e = "--accelerator-type=v5litepod-8 --runtime-version=v2-alpha-tpuv5-lite";
  const std::string v5p = "--accelerator-type=v5p-8 --runtime-version=v2-alpha-tpuv5";
  const std::string v6e = "--accelerator-type=v6e-8 --runtime-version=v2-alpha-tpuv6e";
  EXPECT_THAT(seen, ElementsAre(v4, v4, v5e, v5e, v5e, v5e, v5p, v5p, v6e, v6e));
}

TEST_F(JobFile, ListsOfModelsAndAcceleratorsMultiply) {
  Json job = small_job(
      {{"model_name", {"llama2-7b", "gemma-2b"}}},
      {{"tpu_version", {"5e", "6e"}}, {"tpu_zone", {{"5e", "east"}, {"v6e", "west"}}}, {"num_slices", 2}});
  const Json jobs = dry_run(job);
  Arguments names;
  for (const Json& one : jobs) names.push_back(one["name"]);
  EXPECT_THAT(names, ElementsAre("t-llama2-7b-2xv5litepod-8", "t-llama2-7b-2xv6e-8",
                                 "t-gemma-2b-2xv5litepod-8", "t-gemma-2b-2xv6e-8"));
  EXPECT_THAT(jobs[1]["commands"][0].get<Arguments>(), IsSupersetOf({"--zone=west", "--node-count=2"}));
}

TEST_F(JobFile, TakesYamlsOwnFormsAndOverrides) {
  write("base.yml", "model_name: llama2-7b\nsweep.ar_cache_axis_order: 0213:1203\n");
  write(
      "typed.yml",
      "\xEF\xBB\xBFslurm:\r\nmodel_configs:\r\n  - &first\r\n    base_config: base.yml\r\n    "
      "quantization:\r\n"
      "    sweep:\r\n      per_device_batch_size: [1, 2, 4]\r\n  - <<: *first\r\n    quantization: int8\r\n");
  const Json jobs = dry_run_file({"typed.yml", "shards=4", "max_target_length=99"});
  ASSERT_EQ(jobs.size(), 2);
  EXPECT_EQ(jobs[1]["points"], 6);
  EXPECT_THAT(jobs[1]["commands"][0].get<Arguments>(), Contains("--array=0-3"));
  EXPECT_THAT(jobs[1]["files"]["job.sh"].get<std::string>(),
              AllOf(HasSubstr("quantization=int8"), HasSubstr("length=99")));
}

TEST_F(JobFile, InstallsThePluginsThatTheProjectTests) {
  const auto pip_words = [&](const Json& job) {
    const std::string script = dry_run(job)[0]["files"]["job.sh"];
    const size_t start = script.find("../plugins ") + 11;
    return split(script.substr(start, script.find('\n', start) - start), ' ');
  };
  const std::string fetched = read_bytes(fs::path(STRIDEWISE_SOURCE_DIR) / "scripts/common.sh");
  for (const Json& job :
       {small_job(), Json{{"slurm", {{"gpus", 8}}}, {"model_configs", {{"model_name", "llama2-7b"}}}},
        Json{{"hosts", "a"}, {"model_configs", {{"backend", "xla"}}}}}) {
    EXPECT_THAT(fetched, HasSubstr(pip_words(job).front()));
  }
  EXPECT_THAT(pip_words(small_job(Json::object(), {{"test_mode", "nightly"}})),
              IsSupersetOf({"--pre", "libtpu"}));
}

TEST_F(JobFile, FaultsAreFoundBeforeAnythingIsRented) {
  const std::vector<std::pair<Json, std::string>> in_models = {
      {{{"quantize_kvcach", true}}, "did you mean quantize_kvcache?"},
      {{{"model_name", "llama2-8b"}}, "llama2-8b"},
      {{{"sweep.max_target_length", "2048:32"}}, "max_target_length=32: "},
      {{{"ici_fsdp_parallelism", 1}, {"ici_tensor_parallelism", 4}}, "do not multiply to the 8 devices"},
      {{{"quant_mode", "w-i8-kv-i8"}, {"quantize_kvcache", false}}, "contradicts quantize_kvcache"},
      {{{"quant_mode", "w-i8-kv-i9"}}, "w-i8-kv-i9"},
      {{{"ar_cache_axis_order_list", "0,1,2,3"}}, "model_configs has no prefill_cache_axis_order_list"},
      {{{"xla_enable_async_all_gather", 1}}, "xla_enable_async_all_gather"},
      {{{"base_output_directory", "gs://"}}, "gs://BUCKET"},
      {{{"prompt", kToken}}, "prompt holds a token"}};
  for (const auto& [keys, words] : in_models) expect_refused(small_job(keys), words);
  const std::vector<std::pair<Json, std::string>> in_jobs = {
      {{{"tpu_zon", "z"}}, "did you mean tpu_zone?"},
      {{{"tpu_zone", nullptr}}, "needs tpu_zone"},
      {{{"tpu_version", 5}}, "tpu_version 5 is not one of"},
      {{{"tpu_cores", 6}}, "they come in 1, 4, 8"},
      {{{"hosts", "a"}}, "exactly one of"},
      {{{"quantization", "int8"}}, "under model_configs"},
      {{{"time_out_in_min", "1h"}}, "time_out_in_min"},
      {{{"set_up_cmds", {"echo 'open"}}}, "set_up_cmds is not valid shell"},
      {{{"set_up_cmds", {std::string("login ") + kToken}}}, "set_up_cmds holds a token"},
      {{{"env", {{"A B", "c"}}}}, "only letters, digits and _"},
      {{{"env", {{"LIBTPU_INIT_ARGS", "--xla_enable_async_all_gather=1"}}}}, "xla_enable_async_all_gather"},
      {{{"build", {{"package", "job.yml"}}}}, "no archive with bin/stridewise"}};
  for (const auto& [keys, words] : in_jobs) expect_refused(small_job(Json::object(), keys), words);
  expect_refused({{"hosts", {"-oProxyCommand=x"}}, {"run_model_cmds", "true"}}, "is no name for ssh");
}

TEST_F(JobFile, AMissingToolIsNamedBeforeAnythingIsRented) {
  fs::remove(here("bin/bq"));
  expect_refused(small_job(Json::object(), {{"dataset_name", "d"}}), "bq, which is not installed");
}

}  // namespace
}  // namespace stridewise::testing
