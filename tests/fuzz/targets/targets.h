// Every parser of ours as a function of bytes. It may return or throw InputError; all else is a defect.
#pragma once

#include <filesystem>
#include <string>
#include <string_view>
#include <vector>

namespace stridewise::testing {

struct FuzzTarget {
  std::string name;
  void (*read)(std::string_view bytes);
  std::vector<std::string> seeds;  ///< inputs that are accepted
};

std::vector<FuzzTarget> fuzz_targets();

/// Whether the input was accepted.
bool feed(const FuzzTarget& target, std::string_view bytes);

// What the files of this folder share.

std::vector<FuzzTarget> settings_targets();
std::vector<FuzzTarget> model_targets();
std::vector<FuzzTarget> result_targets();
std::vector<FuzzTarget> serving_targets();

/// Writes a file below a scratch folder that lasts as long as the process.
std::filesystem::path as_file(const std::string& name, std::string_view bytes);

/// A file of tests/data.
std::string sample(const std::string& name);

/// Throws what no target may throw.
void require(bool holds, std::string_view property);

}  // namespace stridewise::testing
