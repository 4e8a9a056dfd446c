// Where tests find their inputs and put their scratch files.
#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string_view>

namespace stridewise::testing {

/// A file under tests/data/.
std::filesystem::path data_path(std::string_view relative);

/// A file in the `shared` folder beside the checkout, which users do not have.
std::filesystem::path shared_path(std::string_view relative = "");

#define SKIP_WITHOUT_SHARED()                                         \
  if (!std::filesystem::exists(::stridewise::testing::shared_path())) \
  GTEST_SKIP() << "needs the shared folder beside the checkout"

/// A new empty folder, removed with this object.
class ScratchFolder {
 public:
  ScratchFolder();
  ~ScratchFolder();
  ScratchFolder(const ScratchFolder&) = delete;
  ScratchFolder& operator=(const ScratchFolder&) = delete;

  const std::filesystem::path& path() const { return path_; }
  /// Writes a file below the folder and returns its path.
  std::filesystem::path write(std::string_view relative, std::string_view content) const;

 private:
  std::filesystem::path path_;
};

}  // namespace stridewise::testing
