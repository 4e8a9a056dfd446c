#include "jobs/job_test.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "base/error.h"
#include "base/text.h"

namespace stridewise::testing {

fs::path stand_in(const std::string& name) {
  return fs::path(STRIDEWISE_SOURCE_DIR) / "tests/jobs/stand_ins" / name;
}

std::vector<Json> json_lines(const fs::path& file) {
  std::vector<Json> documents;
  for (const std::string& line : split(fs::exists(file) ? read_bytes(file) : "", '\n')) {
    if (!line.empty()) documents.push_back(Json::parse(line));
  }
  return documents;
}

std::vector<std::string> dimensions_of(const std::vector<Json>& rows, const std::string& key) {
  std::vector<std::string> values;
  values.reserve(rows.size());
  for (const Json& row : rows) values.push_back(row["dimensions"].value(key, "(absent)"));
  return values;
}

std::vector<fs::path> files_holding(const fs::path& folder, const std::string& text) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_symlink() || !entry.is_regular_file() || entry.path().filename() == "job.yml") continue;
    if (read_bytes(entry).find(text) != std::string::npos) files.push_back(entry);
  }
  return files;
}

void wait_until(const std::function<bool()>& is_true) {
  for (int polls = 0; !is_true(); ++polls) {
    if (polls == 6000) throw RunError("what the test waits for does not happen");
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
}

std::string why_no_namespaces(const std::vector<std::string>& programs) {
  if (geteuid() != 0) return "needs root";
  for (const std::string& program : Arguments{"unshare", "ip"} + programs) {
    if (!find_program(program) && !find_program("/usr/sbin/" + program)) return "needs " + program;
  }
  const Arguments probe = {"unshare", "--net", "--uts", "--mount", "--pid", "--mount-proc", "--fork", "true"};
  return run_child(probe, {.capture = true}).status == 0 ? "" : "needs namespaces";
}

void JobTest::SetUp() {
  if (!find_program("python3")) GTEST_SKIP() << "the stand-ins for gcloud and bq need python3";
  fs::create_directories(here("bin"));
  fs::create_directories(here("cloud/resources"));
  fs::create_symlink(STRIDEWISE_PROGRAM, here("bin/stridewise"));
  for (const char* name : {"gcloud", "bq"}) fs::create_symlink(stand_in(name), here("bin") / name);
}

void JobTest::TearDown() {
  if (fs::exists(here("cloud/misuses"))) ADD_FAILURE() << read_bytes(here("cloud/misuses"));
  if (!fs::exists(here("cloud/resources")) || resources().empty()) return;
  play(Json::object());
  stridewise({"job", "cancel"});  // so that no worker outlives the test
}

Json JobTest::tiny_sweep() {
  return {{"model", data_path("tiny-models/llama")},
          {"backend", "cpu"},
          {"threads", 1},
          {"per_device_batch_size", 1},
          {"max_prefill_predict_length", 8},
          {"max_target_length", 16},
          {"inference_microbenchmark_stages", "generate"},
          {"inference_microbenchmark_loop_iters", 2},
          {"sweep.ar_cache_axis_order", "0123:0213:0231:1203:3210"}};
}

Json JobTest::tpu_job(const Json& more) {
  Json job = {{"test_name", "t"},    {"tpu_version", "5e"},  {"tpu_cores", 8},      {"tpu_zone", "z"},
              {"project_name", "p"}, {"build", "installed"}, {"poll_seconds", 0.05}};
  job.update(more);
  return job;
}

fs::path JobTest::write_program(const std::string& name, const std::string& shell_text) const {
  fs::path file = write(name, "#!/bin/sh\n" + shell_text + '\n');
  fs::permissions(file, fs::perms::owner_all);
  return file;
}

ProgramOptions JobTest::options() const {
  return {.environment = {{"PATH", here("bin").string() + ":/usr/bin:/bin:" + environment_value("PATH")},
                          {"STAND_IN_CLOUD", here("cloud")},
                          {"STRIDEWISE_GCLOUD", here("bin/gcloud")},
                          {"STRIDEWISE_BQ", here("bin/bq")},
                          {"STRIDEWISE_JOBS", here("records")},
                          {"STRIDEWISE_HISTORY", here("history.sqlite")},
                          {"GCS_OUTPUT", ""}},
          .folder = folder_.path()};
}

Arguments JobTest::launch(const Json& job) const {
  return {"job", "run", write("job.yml", job.dump(2)), "--json"};
}

void JobTest::expect_as_local(const std::vector<Json>& rows, const Json& model_configs) const {
  Arguments arguments = {"sweep"};
  for (const auto& item : model_configs.items())
    arguments.push_back(item.key() + "=" +
                        (item.value().is_string() ? item.value().get<std::string>() : item.value().dump()));
  const std::vector<Json> local = run_json(arguments);
  for (const auto& item : local.front()["dimensions"].items()) {
    const std::string& key = item.key();
    if (key == "run_name" || key == "base_output_directory" || key == "config_json_string" ||
        key == "sweep_id")
      continue;
    EXPECT_EQ(dimensions_of(rows, key), dimensions_of(local, key)) << key;
  }
  for (const Json& row : rows) EXPECT_GT(row["metrics"].value("anchor_speedup", 0.0), 0);
}

std::vector<Arguments> JobTest::calls(const std::string& group, const std::string& verb) const {
  std::vector<Arguments> found;
  for (const Json& call : json_lines(here("cloud/calls.jsonl"))) {
    const Arguments words = call;
    if (std::ranges::count(words, group) > 0 && std::ranges::count(words, verb) > 0) found.push_back(words);
  }
  return found;
}

std::vector<std::string> JobTest::resources() const {
  std::vector<std::string> names;
  for (const auto& entry : fs::directory_iterator(here("cloud/resources")))
    names.push_back(entry.path().stem());
  return names;
}

}  // namespace stridewise::testing
