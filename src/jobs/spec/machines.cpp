#include "jobs/spec/machines.h"

#include <algorithm>

#include "base/error.h"
#include "base/files.h"
#include "base/text.h"
#include "jobs/spec/command.h"
#include "xla/target.h"
#include "xla/tpu_targets.h"

namespace stridewise::jobs {
namespace {

constexpr int kMostShards = 1000;

const Words& tpu_keys() {
  static const Words keys = {"tpu_version", "tpu_cores",       "tpu_version_cores", "tpu_zone",
                             "network",     "runtime_version", "subnetwork",        "is_tpu_reserved",
                             "is_tpu_spot", "internal_ips",    "num_slices"};
  return keys;
}

xla::Target tpu_target(const Json& given_version, const Json& cores) {
  std::string version = to_lower(trim(typed_text(given_version)));
  if (!version.starts_with('v')) version.insert(0, "v");
  constexpr std::array<std::string_view, 6> kVersions = {"v4", "v5litepod", "v5e", "v5p", "v6e", "vtrillium"};
  if (std::ranges::count(kVersions, version) == 0) {
    throw InputError("tpu_version {} is not one of 4, 5litepod (or 5e), 5p and 6e",
                     typed_text(given_version));
  }
  if (version == "vtrillium") version = "v6e";
  const std::string size = typed_text(cores);
  const bool is_number = cores.is_number_unsigned() ||
                         (!size.empty() && size.find_first_not_of("0123456789") == std::string::npos);
  if (is_number && size.size() < 6 && std::stoi(size) > 0) {
    xla::Target target = xla::parse_target(fmt::format("{}-{}", version, size));
    if (!target.topology.empty() &&
        (target.devices >= 4 || target.version.ends_with("pod") || version == "v6e"))
      return target;
  }
  throw InputError("tpu_cores must give the size of the {} slice, and '{}' is none; they come in {}", version,
                   size, xla::tpu_sizes_text(version));
}

// Every version comes in every size.
std::vector<xla::Target> tpu_targets(const Fields& file) {
  std::vector<xla::Target> targets;
  for (const Json& pair : one_or_more(file.value("tpu_version_cores"))) {
    if (!pair.is_array() || pair.size() != 2)
      throw InputError("tpu_version_cores must be a list of pairs, such as [[5e, 8], [6e, 8]]");
    targets.push_back(tpu_target(pair[0], pair[1]));
  }
  std::vector<Json> sizes = one_or_more(file.value("tpu_cores"));
  if (sizes.empty()) sizes.emplace_back();
  for (const Json& version : one_or_more(file.value("tpu_version"))) {
    for (const Json& size : sizes) targets.push_back(tpu_target(version, size));
  }
  if (targets.empty()) throw InputError("tpu_version is an empty list; give at least one version");
  return targets;
}

// A key's one value, or the entry for this version in a map such as {5e: us-east1-c, 6e: us-east5-b}.
std::string for_version(const Fields& file, const std::string& key, const xla::Target& target,
                        const std::string& otherwise) {
  const Json map = file.value(key);
  std::string value = map.is_object() ? otherwise : file.text(key, otherwise);
  if (map.is_object()) {
    for (const auto& item : map.items()) {
      if (tpu_target(item.key(), 8).version == target.version) value = typed_text(item.value());
    }
  }
  if (value.empty()) throw InputError("a job on {} needs {}; add it", target.name, key);
  return value;
}

TpuRequest tpu_request(const Fields& file, const xla::Target& target) {
  static const std::map<std::string, std::string> runtimes = {{"v4", "tpu-ubuntu2204-base"},
                                                              {"v5litepod", "v2-alpha-tpuv5-lite"},
                                                              {"v5p", "v2-alpha-tpuv5"},
                                                              {"v6e", "v2-alpha-tpuv6e"}};
  // A host has 4 chips, except in the v5e and v6e slices of 8, which are one host.
  const bool one_large_host =
      target.devices == 8 && (target.version == "v5litepod" || target.version == "v6e");
  TpuRequest tpu{.accelerator = target.name,
                 .zone = for_version(file, "tpu_zone", target, ""),
                 .project = for_version(file, "project_name", target, ""),
                 .runtime_version = for_version(file, "runtime_version", target, runtimes.at(target.version)),
                 .network = for_version(file, "network", target, "default"),
                 .subnetwork = for_version(file, "subnetwork", target, "default"),
                 .reserved = file.flag("is_tpu_reserved", false),
                 .spot = file.flag("is_tpu_spot", false),
                 .internal_ips = file.flag("internal_ips", false),
                 .slices = file.count("num_slices", 1, 1, 256),
                 .hosts = one_large_host ? 1 : std::max(target.devices / 4, 1)};
  if (tpu.reserved && tpu.spot) throw InputError("is_tpu_reserved and is_tpu_spot are both true; keep one");
  return tpu;
}

// `8`, `h100:8` or `h100-8`, and Slurm's own `gpu:h100:8`.
void read_gpus(std::string text, Job& job) {
  if (text.starts_with("gpu:")) text.erase(0, 4);
  const size_t digits = text.find_last_not_of("0123456789") + 1;
  const bool separated = digits == 0 || text[digits - 1] == ':' || text[digits - 1] == '-';
  if (!separated || digits == text.size() || text.size() - digits > 3)
    throw InputError("gpus: {} has no count; write the GPUs of one worker as 8 or h100:8", text);
  job.gpus = std::stoi(text.substr(digits));
  job.gpu_type = text.substr(0, std::max<size_t>(digits, 1) - 1);
}

// Returns the GPUs that it names.
Json read_slurm(const Json& map, Job& job) {
  const Fields slurm(map, "slurm",
                     {"partition", "account", "nodes", "gpus", "gpus_per_node", "exclusive", "options"});
  job.site = SiteKind::slurm;
  job.slurm = {.partition = slurm.text("partition"),
               .account = slurm.text("account"),
               .exclusive = slurm.flag("exclusive", true),
               .nodes = slurm.count("nodes", 0, 1, kMostShards),
               .options = slurm.texts("options")};
  job.shards = std::max(job.slurm.nodes, 1);
  for (const std::string& option : job.slurm.options) {
    const std::string name = option.substr(0, option.find('='));
    if (!name.starts_with("--") || name.find(' ') != std::string::npos)
      throw InputError("slurm.options: write '{}' as --name=value", option);
    for (const char* own : {"--array", "--job-name", "--nodes", "--ntasks", "--chdir", "--time", "--export",
                            "--wrap", "--wait", "--clusters"}) {
      if (name == own) throw InputError("slurm.options: the job must have {} to itself; leave it out", name);
    }
  }
  return slurm.value(slurm.has("gpus_per_node") ? "gpus_per_node" : "gpus");
}

void read_hosts(const Fields& file, const fs::path& beside, Job& job) {
  for (const std::string& item : file.texts("hosts")) {
    for (const std::string& host : split(item, ',')) {
      if (host.empty() || host.starts_with('-') ||
          host.find_first_of(" \t\n'\"`$;&|<>()\\") != std::string::npos)
        throw InputError("hosts: '{}' is no name for ssh; write HOST, USER@HOST or ssh://HOST:PORT", host);
      job.hosts.push_back(host);
    }
  }
  if (job.hosts.empty()) throw InputError("hosts is empty; list at least one");
  job.shards = static_cast<int>(job.hosts.size());
  if (!file.has("ssh_config")) return;
  job.ssh_config = find_local(file.text("ssh_config"), beside);
  if (job.ssh_config.empty()) throw InputError("ssh_config: there is no file {}", file.text("ssh_config"));
}

std::vector<Job> jobs_on_tpus(const Fields& file) {
  if (file.has("gpus")) throw InputError("a job on TPU VMs has no gpus; leave that key out");
  std::vector<Job> jobs;
  for (const xla::Target& target : tpu_targets(file))
    jobs.push_back({.site = SiteKind::tpu, .tpu = tpu_request(file, target)});
  return jobs;
}

std::vector<Job> jobs_on_own_machines(const Fields& file, const fs::path& beside) {
  for (const std::string& key : tpu_keys()) {
    if (file.has(key)) throw InputError("{} is for TPU VMs; leave it out, or give tpu_version", key);
  }
  Job job;
  Json gpus;
  if (file.names("slurm")) gpus = read_slurm(file.value("slurm"), job);
  if (file.names("hosts")) read_hosts(file, beside, job);
  std::vector<Job> jobs;
  for (const Json& kind : one_or_more(gpus.is_null() ? file.value("gpus") : gpus))
    read_gpus(typed_text(kind), jobs.emplace_back(job));
  if (jobs.empty()) jobs.push_back(job);
  return jobs;
}

}  // namespace

const Words& machine_keys() {
  static const Words keys =
      tpu_keys() + Words{"project_name", "slurm",   "hosts",          "ssh_config",
                         "gpus",         "shards",  "sweep_vm_count", "create_time_out_in_min",
                         "poll_seconds", "retries", "time_out_in_min"};
  return keys;
}

std::vector<Job> read_machines(const Fields& file, const fs::path& beside) {
  const bool on_tpus = file.has("tpu_version") || file.has("tpu_version_cores");
  if (std::ranges::count(std::array{on_tpus, file.names("slurm"), file.names("hosts")}, true) != 1)
    throw InputError("say where to run with exactly one of tpu_version, slurm and hosts");
  std::vector<Job> jobs = on_tpus ? jobs_on_tpus(file) : jobs_on_own_machines(file, beside);
  for (Job& job : jobs) {
    job.shards =
        file.count("shards", file.count("sweep_vm_count", job.shards, 1, kMostShards), 1, kMostShards);
    job.run_seconds = 60 * file.positive("time_out_in_min", 120);
    job.wait_seconds = 60 * file.positive("create_time_out_in_min", on_tpus ? 60 : 0);
    job.poll_seconds = file.positive("poll_seconds", 30);
    job.retries = file.count("retries", 2, 0, 100);
  }
  return jobs;
}

std::string accelerator_name(const Job& job) {
  if (job.gpus > 0) return fmt::format("{}-{}", job.gpu_type.empty() ? "gpu" : job.gpu_type, job.gpus);
  return job.tpu.slices > 1 ? fmt::format("{}x{}", job.tpu.slices, job.tpu.accelerator) : job.tpu.accelerator;
}

fs::path find_local(const std::string& path, const fs::path& beside) {
  if (path.empty()) return {};
  for (const fs::path& candidate : {expand_home(path), beside / expand_home(path)}) {
    if (!is_present(candidate)) continue;
    const fs::path found = fs::absolute(candidate).lexically_normal();
    return found.has_filename() ? found : found.parent_path();
  }
  return {};
}

}  // namespace stridewise::jobs
