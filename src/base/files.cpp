#include "base/files.h"

#include <fcntl.h>
#include <iconv.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <memory>

#include "base/error.h"
#include "base/text.h"

namespace stridewise {
namespace {

using Stream = std::unique_ptr<FILE, decltype([](FILE* file) { std::fclose(file); })>;

using Visitor = std::function<void(std::string_view)>;

void read_chunks(const fs::path& path, const Visitor& visit) {
  const Stream file(std::fopen(path.c_str(), "rbe"));
  std::array<char, 1 << 16> buffer{};
  while (file && std::ferror(file.get()) == 0 && std::feof(file.get()) == 0) {
    const size_t count = std::fread(buffer.data(), 1, buffer.size(), file.get());
    if (count > 0) visit({buffer.data(), count});
  }
  if (!file || std::ferror(file.get()) != 0) {
    throw InputError("cannot read {}: {}", path.string(), std::strerror(errno));
  }
}

// A file's writers share one name for its unfinished copy, so the next one clears what a killed one left.
// They take turns, and the one before may have renamed the copy meanwhile.
Descriptor lock_unfinished(const fs::path& path) {
  while (true) {
    Descriptor file(open(path.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, 0666));
    struct stat locked {};
    struct stat named {};
    if (flock(file.get(), LOCK_EX) != 0 || fstat(file.get(), &locked) != 0) return file;
    if (stat(path.c_str(), &named) == 0 && named.st_ino == locked.st_ino) return file;
  }
}

}  // namespace

fs::path expand_home(std::string_view path) {
  const char* home = std::getenv("HOME");
  if (home == nullptr || (path != "~" && !path.starts_with("~/"))) return path;
  return home + std::string(path.substr(1));
}

bool is_present(const fs::path& path) {
  std::error_code unreadable;
  return fs::exists(path, unreadable);
}

bool is_folder(const fs::path& path) { return !path.empty() && is_present(path / "."); }

std::string read_bytes(const fs::path& path, size_t largest) {
  const auto require_within = [&](uintmax_t size) {
    if (size <= largest) return;
    throw InputError("{} is larger than {}, the limit for such a file; check that it is the right one",
                     path.string(), bytes_text(largest));
  };
  std::string bytes;
  std::error_code no_size;  // as a pipe has none
  if (const uintmax_t size = fs::file_size(path, no_size); !no_size) {
    require_within(size);
    bytes.reserve(size);
  }
  read_chunks(path, [&](std::string_view chunk) {
    require_within(bytes.size() + chunk.size());
    bytes += chunk;
  });
  return bytes;
}

std::string TextDecoder::decode(std::string bytes, bool is_last) {
  if (std::exchange(is_first_, false)) {
    if (bytes.starts_with("\xFF\xFE")) utf16_ = "UTF-16LE";
    if (bytes.starts_with("\xFE\xFF")) utf16_ = "UTF-16BE";
    bytes.erase(0, utf16_ != nullptr ? 2 : bytes.starts_with("\xEF\xBB\xBF") ? 3 : 0);
  }
  if (utf16_ == nullptr) return bytes;
  bytes.insert(0, unfinished_);
  std::string text(bytes.size() * 2, '\0');
  char* in = bytes.data();
  char* out = text.data();
  size_t in_left = bytes.size();
  size_t out_left = text.size();
  iconv_t converter = iconv_open("UTF-8", utf16_);
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  // A character has at most four bytes.
  if (in_left > (is_last ? 0 : 3)) throw InputError("{}: damaged UTF-16 text; save it as UTF-8", source_);
  unfinished_.assign(in, in_left);
  text.resize(text.size() - out_left);
  return text;
}

std::string read_text(const fs::path& path, size_t largest) {
  return TextDecoder(path).decode(read_bytes(path, largest));
}

void read_lines(const fs::path& path, const Visitor& visit, ReadAs content) {
  constexpr size_t kLongestLine = 16'000'000;
  TextDecoder decoder(path);
  std::string line;
  int64_t number = 1;
  read_chunks(path, [&](std::string_view bytes) {
    std::string piece(bytes);
    if (content == ReadAs::text) piece = decoder.decode(std::move(piece), /*is_last=*/false);
    for (std::string_view chunk = piece; !chunk.empty();) {
      const size_t length = std::min(chunk.find('\n'), chunk.size() - 1) + 1;
      line += chunk.substr(0, length);
      chunk.remove_prefix(length);
      if (line.size() > kLongestLine) {
        throw InputError("line {} of {} is longer than {}, the limit for a line; remove or split it", number,
                         path.string(), bytes_text(kLongestLine));
      }
      if (!line.ends_with('\n')) return;
      visit(line);
      line.clear();
      ++number;
    }
  });
  line += decoder.decode("");
  if (!line.empty()) visit(line);
}

std::string write_failure_text(int cause) {
  const bool is_full = cause == ENOSPC || cause == EDQUOT || cause == EFBIG;
  return fmt::format("{}; {}, then repeat the command", std::strerror(cause),
                     is_full ? "make room there" : "choose a folder that can be written");
}

void write_file(const fs::path& path, std::string_view content) {
  std::error_code error;
  if (path.has_parent_path()) fs::create_directories(path.parent_path(), error);
  if (error)
    throw RunError("cannot create {}: {}", path.parent_path().string(), write_failure_text(error.value()));

  // A device, pipe or link such as /dev/stdout is written through, never replaced.
  const auto status = fs::symlink_status(path, error);
  const bool in_place = fs::exists(status) && !fs::is_regular_file(status);
  const fs::path target =
      in_place ? path : path.parent_path() / fmt::format(".{}.unfinished", path.filename().string());
  const Descriptor turn = in_place ? Descriptor() : lock_unfinished(target);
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
  throw RunError("cannot write {}: {}", path.string(), write_failure_text(cause));
}

Descriptor::~Descriptor() {
  if (number_ >= 0) close(number_);
}

std::string Descriptor::content() const {
  std::string bytes;
  std::array<char, 1 << 14> chunk{};
  for (ssize_t count = 0; (count = pread(number_, chunk.data(), chunk.size(), std::ssize(bytes))) > 0;)
    bytes.append(chunk.data(), count);
  return bytes;
}

void Descriptor::replace_content(std::string_view bytes) const {
  if (ftruncate(number_, 0) != 0 || pwrite(number_, bytes.data(), bytes.size(), 0) != std::ssize(bytes))
    throw RunError("cannot pass data to another process: {}", std::strerror(errno));
}

Descriptor file_in_memory() {
  Descriptor file(memfd_create("stridewise", MFD_CLOEXEC));
  if (file.get() < 0) throw RunError("cannot make a file in memory: {}", std::strerror(errno));
  return file;
}

RandomAccessFile::RandomAccessFile(fs::path path)
    : path_(std::move(path)), descriptor_(open(path_.c_str(), O_RDONLY | O_CLOEXEC)) {
  if (descriptor_.get() < 0) throw InputError("cannot read {}: {}", path_.string(), std::strerror(errno));
  struct stat status {};
  if (fstat(descriptor_.get(), &status) != 0 || !S_ISREG(status.st_mode))
    throw InputError("cannot read {}: it is not a regular file", path_.string());
  size_ = static_cast<uint64_t>(status.st_size);
}

void RandomAccessFile::read(uint64_t offset, size_t bytes, void* out) const {
  for (size_t done = 0; done < bytes;) {
    const ssize_t got = pread(descriptor_.get(), static_cast<char*>(out) + done, bytes - done,
                              static_cast<off_t>(offset + done));
    if (got < 0 && errno == EINTR) continue;
    if (got < 0) throw RunError("cannot read {}: {}", path_.string(), std::strerror(errno));
    if (got == 0) throw InputError("{}: the file is cut short; fetch it again", path_.string());
    done += static_cast<size_t>(got);
  }
}

}  // namespace stridewise
