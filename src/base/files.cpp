#include "base/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>
#include <utility>

#include "base/error.h"

namespace stridewise {
namespace {

using Stream = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;

std::string utf16_to_utf8(std::string bytes, const std::filesystem::path& path) {
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", "UTF-16");
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) throw InputError("{}: damaged UTF-16 text; save it as UTF-8", path.string());
  text.resize(text.size() - out_left);
  return text;
}

}  // namespace

std::filesystem::path expand_home(std::string_view path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || (path != "~" && !path.starts_with("~/"))) return path;
  return home + std::string(path.substr(1));
}

std::string read_bytes(const std::filesystem::path& path) {
  const Stream file(std::fopen(path.c_str(), "rbe"));
  std::string bytes;
  std::array<char, 1 << 16> buffer{};
  while (file && std::ferror(file.get()) == 0 && std::feof(file.get()) == 0) {
    bytes.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), file.get()));
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError("cannot read {}: {}", path.string(), std::strerror(errno));
  }
  return bytes;
}

std::string read_text(const std::filesystem::path& path) {
  std::string bytes = read_bytes(path);
  if (bytes.starts_with("\xFF\xFE") || bytes.starts_with("\xFE\xFF")) return utf16_to_utf8(bytes, path);
  if (bytes.starts_with("\xEF\xBB\xBF")) bytes.erase(0, 3);
  return bytes;
}

void write_file(const std::filesystem::path& path, std::string_view content) {
  std::error_code error;
  if (path.has_parent_path()) std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw RunError("cannot create {}: {}", path.parent_path().string(), error.message());

  // A device, pipe or link such as /dev/stdout is written through, never replaced.
  const auto status = std::filesystem::symlink_status(path, error);
  const bool in_place = std::filesystem::exists(status) && !std::filesystem::is_regular_file(status);
  const std::string target = in_place ? path.string() : fmt::format("{}.{}.tmp", path.string(), getpid());
  const Stream file(std::fopen(target.c_str(), "wbe"));
  const bool written = file &&
                       (content.empty() || std::fwrite(content.data(), content.size(), 1, file.get()) == 1) &&
                       std::fflush(file.get()) == 0;
  if (written &&
      (in_place || (fsync(fileno(file.get())) == 0 && rename(target.c_str(), path.c_str()) == 0))) {
    return;
  }
  const int cause = errno;
  if (!in_place) unlink(target.c_str());
  throw RunError("cannot write {}: {}", path.string(), std::strerror(cause));
}

RandomAccessFile::RandomAccessFile(std::filesystem::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_ < 0) throw InputError("cannot read {}: {}", path_.string(), std::strerror(errno));
  struct stat status {};
  if (fstat(descriptor_, &status) != 0 || !S_ISREG(status.st_mode)) {
    close(descriptor_);
    throw InputError("cannot read {}: it is not a regular file", path_.string());
  }
  size_ = static_cast<uint64_t>(status.st_size);
}

RandomAccessFile::~RandomAccessFile() { close(descriptor_); }

void RandomAccessFile::read(uint64_t offset, size_t bytes, void* out) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got =
        pread(descriptor_, static_cast<char*>(out) + done, bytes - done, static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw RunError("cannot read {}: {}", path_.string(), std::strerror(errno));
    if (got == 0) throw InputError("{}: the file is cut short; fetch it again", path_.string());
    done += static_cast<size_t>(got);
  }
}

}  // namespace stridewise
