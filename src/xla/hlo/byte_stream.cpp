#include "xla/hlo/byte_stream.h"

#include <lzma.h>
#include <zlib.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <utility>
#include <vector>

#include "base/error.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

constexpr size_t kChunkBytes = size_t{1} << 16;
constexpr uint64_t kLargestDump = 4'000'000'000;          // twice the largest protocol buffer
constexpr uint64_t kXzMemoryLimit = uint64_t{256} << 20;  // four times what `xz -9` needs
constexpr std::string_view kXzMagic = "\xFD\x37zXZ";

}  // namespace

/// zlib reads plain and gzip files alike, and what it gives goes through liblzma if it starts as xz does.
class ByteSource {
 public:
  explicit ByteSource(const fs::path& path)
      : path_(path), decoder_(path), file_(gzopen(path.c_str(), "rbe"), gzclose) {
    if (!file_) throw InputError("cannot read {}: {}", path.string(), std::strerror(errno));
    read_chunk();
    is_xz_ = std::string_view(chunk_.data(), xz_.avail_in).starts_with(kXzMagic);
    if (is_xz_ && lzma_stream_decoder(&xz_, kXzMemoryLimit, LZMA_CONCATENATED) != LZMA_OK) {
      throw std::bad_alloc();
    }
  }
  ~ByteSource() { lzma_end(&xz_); }

  /// Empty at the end. No proto starts with a byte-order mark, so the decoder leaves one as it is.
  std::string read() {
    std::string bytes = is_xz_ ? decode_xz() : take_chunk();
    bytes_read_ += bytes.size();
    if (bytes_read_ > kLargestDump) {
      throw InputError("{} holds more than {}, the limit for HLO; dump it without large constants",
                       path_.string(), bytes_text(kLargestDump));
    }
    const bool is_last = bytes.empty();
    std::string text = decoder_.decode(std::move(bytes), is_last);
    if (text.empty() && !is_last) return read();  // the piece was less than a character
    return text;
  }

  std::string_view fault() const { return fault_; }

 private:
  std::string take_chunk() {
    if (xz_.avail_in == 0) read_chunk();
    return {chunk_.data(), std::exchange(xz_.avail_in, 0)};
  }

  void read_chunk() {
    const int count = gzread(file_.get(), chunk_.data(), kChunkBytes);
    int status = Z_OK;
    gzerror(file_.get(), &status);
    if (status == Z_ERRNO) throw InputError("cannot read {}: {}", path_.string(), std::strerror(errno));
    if (status != Z_OK) fault_ = "its gzip stream is cut short or damaged";
    xz_.next_in = reinterpret_cast<const uint8_t*>(chunk_.data());
    xz_.avail_in = std::max(count, 0);
  }

  std::string decode_xz() {
    std::string out(kChunkBytes, '\0');
    xz_.next_out = reinterpret_cast<uint8_t*>(out.data());
    xz_.avail_out = kChunkBytes;
    while (!xz_ended_ && xz_.avail_out == kChunkBytes) {
      if (xz_.avail_in == 0) read_chunk();
      const lzma_ret status = lzma_code(&xz_, xz_.avail_in == 0 ? LZMA_FINISH : LZMA_RUN);
      xz_ended_ = status != LZMA_OK;
      if (xz_ended_ && status != LZMA_STREAM_END) fault_ = "its xz stream is cut short or damaged";
    }
    return out.erase(kChunkBytes - xz_.avail_out);
  }

  fs::path path_;
  TextDecoder decoder_;
  std::unique_ptr<gzFile_s, decltype(&gzclose)> file_;
  std::vector<char> chunk_ = std::vector<char>(kChunkBytes);
  lzma_stream xz_{};  // its input fields say what is left of the chunk, for plain files too
  uint64_t bytes_read_ = 0;
  bool is_xz_ = false;
  bool xz_ended_ = false;
  std::string_view fault_;
};

ByteStream::ByteStream(std::string_view bytes)
    : begin_(bytes.data()), next_(begin_), end_(begin_ + bytes.size()) {}

ByteStream::ByteStream(const fs::path& path) : source_(std::make_unique<ByteSource>(path)) {}

ByteStream::~ByteStream() = default;

std::string_view ByteStream::ahead(size_t at_least) {
  while (static_cast<size_t>(end_ - next_) < at_least && refill()) {
  }
  return {next_, end_};
}

int64_t ByteStream::line() const { return 1 + lines_before_ + std::count(begin_, next_, '\n'); }

std::string_view ByteStream::fault() const { return source_ ? source_->fault() : ""; }

bool ByteStream::refill() {
  if (!source_) return false;
  lines_before_ = line() - 1;
  bytes_before_ = position();
  const std::string added = source_->read();
  buffer_.erase(0, next_ - begin_).append(added);
  next_ = begin_ = buffer_.data();
  end_ = begin_ + buffer_.size();
  return !added.empty();
}

}  // namespace stridewise::xla
