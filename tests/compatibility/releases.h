// The folders of tests/data/releases: what each release wrote and offered. They are never edited.
#pragma once

#include <string>
#include <vector>

#include "support/files.h"

namespace stridewise::testing {

inline std::vector<std::string> releases() {
  std::vector<std::string> names;
  for (const auto& entry : std::filesystem::directory_iterator(data_path("releases"))) {
    if (entry.is_directory()) names.push_back(entry.path().filename());
  }
  return names;
}

/// Works on a copy, which a later build may migrate.
class OfRelease : public ::testing::TestWithParam<std::string> {
 protected:
  OfRelease() {
    std::filesystem::copy(data_path("releases") / GetParam(), folder.path(),
                          std::filesystem::copy_options::recursive);
  }

  std::string stored(const std::string& name) const { return folder.path() / name; }

  ScratchFolder folder;
};

}  // namespace stridewise::testing
