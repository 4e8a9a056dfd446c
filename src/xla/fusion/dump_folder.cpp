#include "xla/fusion/dump_folder.h"

#include <unistd.h>

#include <cerrno>
#include <cstdlib>
#include <cstring>

#include "base/error.h"
#include "base/log.h"
#include "base/process.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

fs::path make_temporary_folder() {
  const std::string base = environment_value("TMPDIR");
  std::string name = fs::absolute(base.empty() ? "/tmp" : base) / "stridewise-hlo-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw InputError("cannot create {}: {}; give a folder with --output", name, std::strerror(errno));
  }
  return name;
}

fs::path make_unused_folder(const fs::path& output, std::optional<int> rank) {
  std::error_code error;
  fs::create_directories(output, error);
  for (int attempt = 1; !error || error == std::errc::file_exists; ++attempt) {
    fs::path path = fs::absolute(output) / (attempt == 1 ? "hlo" : fmt::format("hlo-{}", attempt));
    if (rank) {
      fs::create_directory(path, error);
      if (error) continue;
      path /= fmt::format("process-{}", *rank);
    }
    if (fs::create_directory(path, error)) return path;
  }
  throw InputError("cannot create a dump folder in {}: {}", output.string(), error.message());
}

}  // namespace

DumpFolder::DumpFolder(const fs::path& output, std::optional<int> rank)
    : path_(output.empty() ? make_temporary_folder() : make_unused_folder(output, rank)),
      shares_parent_(rank && !output.empty()) {}

DumpFolder::~DumpFolder() {
  if (holds_files()) {
    note("the dump is kept in {}", path_.string());
    return;
  }
  rmdir(path_.c_str());
  if (shares_parent_) rmdir(path_.parent_path().c_str());  // succeeds for the last process only
}

bool DumpFolder::holds_files() const {
  std::error_code error;
  return !fs::is_empty(path_, error) && !error;
}

void DumpFolder::discard() const {
  std::error_code error;
  fs::remove_all(path_, error);
  if (error) warn("cannot remove {}: {}", path_.string(), error.message());
}

std::optional<int> launcher_rank() {
  // The inner launcher first: under mpirun in a Slurm job, SLURM_PROCID is the same for a whole node.
  for (const char* variable : {"OMPI_COMM_WORLD_RANK", "PMIX_RANK", "PMI_RANK", "RANK", "JAX_PROCESS_ID",
                               "SLURM_PROCID", "TPU_WORKER_ID"}) {
    if (const auto rank = parse_number<int>(trim(environment_value(variable)))) return rank;
  }
  return std::nullopt;
}

}  // namespace stridewise::xla
