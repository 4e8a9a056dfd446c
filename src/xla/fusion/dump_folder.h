// A folder for one run's dump.
#pragma once

#include <optional>

#include "base/files.h"

namespace stridewise::xla {

/// The folder is always new, so no stale file can count and removing it takes nothing of the user's.
class DumpFolder {
 public:
  /// `OUTPUT/hlo`, or `hlo-2` and so on if that is taken; with a rank, `process-RANK` inside it. Without an
  /// output folder, a temporary one. Throws InputError if it cannot be made.
  DumpFolder(const fs::path& output, std::optional<int> rank);
  /// Removes it if it is empty, and otherwise says where it is.
  ~DumpFolder();
  DumpFolder(const DumpFolder&) = delete;
  DumpFolder& operator=(const DumpFolder&) = delete;

  const fs::path& path() const { return path_; }  ///< absolute
  bool holds_files() const;
  void discard() const;

 private:
  fs::path path_;
  bool shares_parent_ = false;  // with the other processes of the run
};

/// This process's number in a launch by Slurm, MPI, torchrun or on TPU hosts.
std::optional<int> launcher_rank();

}  // namespace stridewise::xla
