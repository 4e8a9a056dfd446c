#include "fuzz/targets/targets.h"

#include <fstream>
#include <stdexcept>

#include "base/error.h"
#include "base/files.h"
#include "base/process.h"
#include "support/files.h"

namespace stridewise::testing {

std::vector<FuzzTarget> fuzz_targets() {
  change_environment({{"HF_HUB_OFFLINE", "1"}});  // no input may cause a download
  std::vector<FuzzTarget> all;
  for (const auto& some : {settings_targets(), model_targets(), result_targets(), serving_targets()})
    all.insert(all.end(), some.begin(), some.end());
  return all;
}

bool feed(const FuzzTarget& target, std::string_view bytes) {
  try {
    target.read(bytes);
    return true;
  } catch (const InputError&) {
    return false;
  }
}

std::filesystem::path as_file(const std::string& name, std::string_view bytes) {
  static const ScratchFolder folder;
  std::filesystem::path path = folder.path() / name;
  std::filesystem::create_directories(path.parent_path());
  std::filesystem::remove(path);  // ext4 syncs a file that is emptied and written again
  std::ofstream(path, std::ios::binary) << bytes;
  return path;
}

std::string sample(const std::string& name) { return read_bytes(data_path(name)); }

void require(bool holds, std::string_view property) {
  if (!holds) throw std::logic_error(fmt::format("it does not hold that {}", property));
}

}  // namespace stridewise::testing
