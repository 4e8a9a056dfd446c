#include "jobs/spec/job_file.h"

#include <fmt/chrono.h>

#include <algorithm>
#include <chrono>
#include <ctime>

#include "base/bucket.h"
#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "config/yaml.h"
#include "jobs/spec/machines.h"
#include "jobs/spec/model_configs.h"
#include "jobs/spec/preflight.h"
#include "jobs/spec/secrets.h"
#include "lab/rows/ids.h"
#include "lab/rows/run_files.h"

namespace stridewise::jobs {
namespace {

const Words& job_keys() {
  static const Words keys = machine_keys() + Words{"test_name",       "task_owner",      "test_mode",
                                                   "set_up_cmds",     "run_model_cmds",  "env",
                                                   "model_configs",   "build",           "install_plugin",
                                                   "ship_files",      "gcs_output",      "dataset_name",
                                                   "dataset_project", "dataset_location"};
  return keys;
}

// Takes the overrides of the file's own keys out of `overrides`.
Fields read_fields(const fs::path& file, Overrides& overrides) {
  Json map = Json::object();
  for (const YamlEntry& entry : read_yaml_entries(file)) {
    if (map.contains(entry.name)) throw InputError("line {} sets {} again; keep one", entry.line, entry.name);
    const Json scalar = entry.value.empty() ? Json() : Json(entry.value);
    map[entry.name] = entry.nested ? parse_json(entry.value, entry.name) : scalar;
  }
  const auto is_own = [](const auto& pair) { return std::ranges::count(job_keys(), pair.first) > 0; };
  for (const auto& pair : overrides) {
    const auto& [key, value] = pair;
    const bool nested = value.starts_with('[') || value.starts_with('{');
    if (is_own(pair)) map[key] = nested ? parse_json(yaml_value_as_json(value, key), key) : Json(value);
  }
  std::erase_if(overrides, is_own);
  return {map, "", job_keys()};
}

Build read_build(const Fields& file, const fs::path& beside) {
  if (!file.value("build").is_object()) {
    const std::string name = file.text("build", "this");
    if (name == "this") return {};
    if (name == "installed") return {.kind = Build::Kind::installed};
    throw InputError("build must be this, installed, {{package: FILE}} or {{git: URL, branch: NAME}}");
  }
  const Fields build(file.value("build"), "build", {"package", "git", "branch"});
  if (build.has("git") == build.has("package")) throw InputError("build needs either package or git");
  if (build.has("git")) return {Build::Kind::git, build.text("git"), build.text("branch")};
  const std::string package = build.text("package");
  if (package.find("://") != std::string::npos) return {Build::Kind::package, package};
  const fs::path found = find_local(package, beside);
  if (found.empty()) throw InputError("build.package: there is no file {}; `job package` makes one", package);
  return {Build::Kind::package, found};
}

bool is_variable_name(std::string_view name) {
  const auto is_letter = [](unsigned char c) { return std::isalnum(c) != 0 || c == '_'; };
  return !name.empty() && std::isdigit(name.front()) == 0 && std::ranges::all_of(name, is_letter);
}

// A variable without a value takes the launcher's, as a secret.
void read_env(const Fields& file, Recipe& recipe) {
  const Json env = plain_map(file.value("env"), "env");
  for (const auto& item : env.items()) {
    const std::string& name = item.key();
    if (!is_variable_name(name))
      throw InputError("env: a name may hold only letters, digits and _; write each line as `NAME: value`");
    if (item.value().is_structured())
      throw InputError("env.{} is a list or map; put its value in quotes", name);
    const bool inherited = item.value().is_null();
    const std::string value = inherited ? environment_value(name.c_str()) : typed_text(item.value());
    if (inherited && value.empty())
      throw InputError("env.{} has no value here or in the environment; export it, or write \"\"", name);
    (inherited || (!value.empty() && is_secret_variable(name, value)) ? recipe.secrets : recipe.env)[name] =
        value;
  }
}

Recipe read_recipe(const Fields& file, const fs::path& beside) {
  const std::string mode = to_lower(file.text("test_mode", "stable"));
  if (mode != "stable" && mode != "nightly")
    throw InputError("test_mode must be stable or nightly, not {}", mode);
  Recipe recipe{.build = read_build(file, beside),
                .nightly = mode == "nightly",
                .install_plugin = file.flag("install_plugin", true),
                .ship_files = file.flag("ship_files", true),
                .set_up_cmds = file.texts("set_up_cmds"),
                .run_model_cmds = file.texts("run_model_cmds")};
  read_env(file, recipe);
  return recipe;
}

Dataset read_dataset(const Fields& file, const Job& job) {
  if (!file.has("dataset_name")) return {};
  const std::string project = job.site == SiteKind::tpu ? job.tpu.project : file.text("project_name");
  Dataset dataset{file.text("dataset_project", project), file.text("dataset_name"),
                  file.text("dataset_location")};
  if (!is_variable_name("_" + dataset.name))
    throw InputError("dataset_name may hold only letters, digits and _; give the project as dataset_project");
  return dataset;
}

void name_job(Job& job, const Fields& file, const std::string& variant) {
  job.uuid = random_uuid();
  job.owner =
      file.text("task_owner", environment_value("USER").empty() ? "unowned" : environment_value("USER"));
  job.test_name = file.text("test_name", fs::path(job.file).stem());
  Words name = {job.test_name, variant, accelerator_name(job)};
  std::erase(name, "");
  job.name = join(name, "-");
  job.id = fmt::format("{}-{:%Y-%m-%d-%H-%M-%S}-{}", plain_name(job.name), fmt::gmtime(std::time(nullptr)),
                       job.uuid.substr(0, 4));
  job.provenance = {{"run_id", job.id}};
  if (job.site != SiteKind::tpu) return;
  job.labels.emplace_back("accelerator", job.tpu.accelerator);
  job.provenance.insert(job.provenance.end(),
                        {{"project", job.tpu.project},
                         {"num_slices", std::to_string(job.tpu.slices)},
                         {"multislice_topology", fmt::format("{}x{}", job.tpu.slices, job.tpu.accelerator)}});
}

// With several jobs, a place that the user named gets a folder for each.
void place_outputs(PlannedJob& planned, const Fields& file, const Config& config, bool one_of_several) {
  Job& job = planned.job;
  const RunFiles files = run_files(config);
  const fs::path root = fs::absolute(files.root.local).lexically_normal();
  job.base_output_directory = files.root.given;
  job.run_name = files.is_named_by_clock ? job.id : files.name;
  if (one_of_several && job.run_name != job.id) job.run_name += '-' + plain_name(job.name);
  job.folder = root / job.id;
  job.run_folder = root / job.run_name;
  planned.recipe.config_yaml = config.with({{"run_name", job.run_name}}).to_yaml();
  if (const std::string history = files.history_file; !history.empty())
    job.history_file = fs::absolute(history);

  const auto in_env = planned.recipe.env.extract("GCS_OUTPUT");
  std::string output = file.text("gcs_output", in_env ? in_env.mapped() : environment_value("GCS_OUTPUT"));
  if (output.empty()) {
    output = is_bucket_address(job.base_output_directory) ? address_below(job.base_output_directory, job.id)
                                                          : job.folder;
  } else if (one_of_several) {
    output = address_below(output, job.id);
  }
  if (output.find("://") != std::string::npos) check_bucket_address(output, "gcs_output");
  job.gcs_output =
      address_below(is_bucket_address(output) ? output : fs::absolute(expand_home(output)).string(), "");
}

PlannedJob plan_job(Job job, Recipe recipe, const ModelConfig& model, const Fields& file,
                    const std::string& variant, bool one_of_several) {
  job.own_sweep = recipe.run_model_cmds.empty();
  job.labels = model.labels;
  job.dataset = read_dataset(file, job);
  name_job(job, file, variant);
  recipe.arguments = model.arguments;
  recipe.inputs = model.inputs;
  if (recipe.ship_files && job.own_sweep && job.site != SiteKind::slurm) recipe.files = model.files;
  if (!model.token.empty()) recipe.secrets["HF_TOKEN"] = model.token;
  PlannedJob planned{std::move(job), std::move(recipe)};
  place_outputs(planned, file, check_and_complete(planned), one_of_several);
  return planned;
}

Words variant_names(const std::vector<ModelConfig>& models) {
  if (models.size() == 1) return {""};
  Words names;
  for (const ModelConfig& model : models) {
    const bool is_shared = std::ranges::count(models, model.name, &ModelConfig::name) > 1;
    names.push_back(is_shared ? fmt::format("{}-{}", model.name, names.size()) : model.name);
  }
  return names;
}

std::vector<PlannedJob> plan_file(const fs::path& path, Overrides overrides) {
  const fs::path beside = path.parent_path();
  const Fields file = read_fields(path, overrides);
  const std::vector<Job> machines = read_machines(file, beside);
  const Recipe recipe = read_recipe(file, beside);
  if (!file.has("model_configs") && overrides.empty() && recipe.run_model_cmds.empty())
    throw InputError("there is nothing to run; add model_configs or run_model_cmds");
  const std::vector<ModelConfig> models = read_model_configs(file.value("model_configs"), overrides, beside);
  const Words variants = variant_names(models);
  const std::string launch =
      fmt::format("{:020}", std::chrono::system_clock::now().time_since_epoch().count());
  std::vector<PlannedJob> jobs;
  for (size_t index = 0; index < models.size(); ++index) {
    for (Job job : machines) {
      job.file = path;
      job.launch = launch;
      jobs.push_back(
          plan_job(job, recipe, models[index], file, variants[index], models.size() * machines.size() > 1));
    }
  }
  return jobs;
}

}  // namespace

std::vector<PlannedJob> plan_jobs(const fs::path& file, const Overrides& overrides) {
  const fs::path path = fs::absolute(file).lexically_normal();
  try {
    return plan_file(path, overrides);
  } catch (const InputError& error) {
    const std::string message = Secrets().hide(error.what());
    if (message.find(path.string()) != std::string::npos) throw InputError("{}", message);
    throw InputError("{}: {}", file.string(), message);
  }
}

}  // namespace stridewise::jobs
