#include "model/hub_client.h"

#include <fmt/format.h>

#include <algorithm>
#include <atomic>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <nlohmann/json.hpp>
#include <thread>

#include "base/digest.h"
#include "base/error.h"
#include "base/json.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "base/text_table.h"
#include "model/http.h"

namespace stridewise {
namespace {

constexpr int kHubAttempts = 5;  // in a row without progress

int64_t header_number(const HttpResponse& response, const std::string& name) {
  return parse_number<int64_t>(response.header(name)).value_or(-1);
}

HttpRequest hub_request(const HubSettings& settings, const RemoteFile& remote) {
  return {remote.url, remote.token, settings.ca_bundle, settings.stall_seconds};
}

bool is_passing_trouble(const HttpResponse& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

std::string trouble_text(const HttpResponse& response) {
  if (!response.failure.empty()) return response.failure;
  const std::string message = printable(response.header("x-error-message"));
  return fmt::format("HTTP status {}{}{:.200}", response.status, message.empty() ? "" : ", ", message);
}

// From Retry-After, or from the hub's own `RateLimit: "resolvers";r=0;t=55`, whose window is five minutes.
int64_t seconds_asked_for(const HttpResponse& response) {
  int64_t seconds = std::min<int64_t>(header_number(response, "retry-after"), 60);
  for (const std::string& part : split(response.status == 429 ? response.header("ratelimit") : "", ';')) {
    if (part.starts_with("t="))
      seconds = std::clamp<int64_t>(parse_number<int64_t>(part.substr(2)).value_or(0), seconds, 300);
  }
  return seconds;
}

void wait_to_retry(const HubSettings& settings, const HttpResponse& response, int failures) {
  const auto asked = static_cast<double>(seconds_asked_for(response));
  const double seconds = std::max(asked, std::ldexp(settings.first_retry_seconds, failures - 1));
  if (seconds >= 5) note("the hub is busy ({}); trying again in {:.0f} s", trouble_text(response), seconds);
  std::this_thread::sleep_for(std::chrono::duration<double>(seconds));
}

/// The hub answers 401 for a model that does not exist, so as not to reveal private ones.
[[noreturn]] void reject_answer(const HubRepo& repo, std::string_view name, const HttpResponse& response) {
  const std::string code = response.header("x-error-code");
  if (code == "GatedRepo") {
    throw InputError(
        "{} is gated; accept its terms on its Hugging Face page, and set HF_TOKEN to a token of that account",
        repo.id);
  }
  if (response.status == 401 || response.status == 403 || response.status == 404) {
    throw InputError(
        "{} is neither a local path nor a model that the hub will serve ({}, for {}); check the "
        "spelling, and for a private or gated model {}",
        repo.id, trouble_text(response), name,
        repo.settings.token.empty() ? "set HF_TOKEN" : "that HF_TOKEN has access");
  }
  throw RunError(
      "{} is not a local path, and the hub did not give its {}: {}; check the name, the network and "
      "HF_ENDPOINT, then run again",
      repo.id, name, trouble_text(response));
}

/// For a large file the hub's own answer, a redirect to storage, has the facts. Other redirects are followed.
HttpResponse head_of(const HubSettings& settings, const RemoteFile& remote) {
  HttpRequest request = hub_request(settings, remote);
  request.follow_redirects = false;
  HttpResponse response = http_request(request);
  if (response.status / 100 != 3 || response.headers.contains("x-linked-size")) return response;
  request.follow_redirects = true;
  return http_request(request);
}

/// Repeats `ask` while the hub is busy, and without `remote.token` if that is refused.
HttpResponse settled_answer(const HubRepo& repo, RemoteFile& remote, bool insist,
                            const std::function<HttpResponse()>& ask) {
  HttpResponse response = ask();
  if (response.status == 401 && !remote.token.empty() && response.header("x-error-code") != "GatedRepo") {
    // The hub refuses an expired token even for a model that needs none.
    remote.token.clear();
    if (HttpResponse anonymous = ask(); anonymous.status != 401) {
      warn("the hub refuses your token ({}), and answers without one; renew or remove it",
           trouble_text(response));
      response = std::move(anonymous);
    }
  }
  for (int failures = 1; failures < kHubAttempts && is_passing_trouble(response); ++failures) {
    if (response.status == 0 && failures > (insist ? 1 : 0)) break;
    wait_to_retry(repo.settings, response, failures);
    response = ask();
  }
  return response;
}

std::string plain_etag(const HttpResponse& response) {
  std::string etag = response.header(response.headers.contains("x-linked-etag") ? "x-linked-etag" : "etag");
  if (etag.starts_with("W/")) etag.erase(0, 2);
  std::erase(etag, '"');
  return is_plain_name(etag) ? etag : "";
}

int64_t size_on_disk(const fs::path& path) {
  std::error_code error;
  const uintmax_t size = fs::file_size(path, error);
  return error ? 0 : static_cast<int64_t>(size);
}

/// One request for all that follows the first `have` bytes.
HttpResponse fetch_rest(const HubRepo& repo, const RemoteFile& remote, const fs::path& partial, int64_t have,
                        Progress& progress) {
  std::ofstream file;
  HttpRequest request = hub_request(repo.settings, remote);
  request.first_byte = have;
  request.receive = [&](long status, std::string_view piece) {
    if (!file.is_open()) {
      if (status != 206) have = 0;  // the server ignored the range
      file.open(partial, std::ios::binary | (have > 0 ? std::ios::app : std::ios::trunc));
    }
    if (remote.size >= 0 && have + std::ssize(piece) > remote.size) {
      throw RunError("the hub sends more than the {} bytes that it gave as the size of {}; check HF_ENDPOINT",
                     remote.size, remote.name);
    }
    if (!file.write(piece.data(), static_cast<std::streamsize>(piece.size())).flush()) {
      throw RunError("cannot write {}: {}; make room there or set HF_HOME", partial.string(),
                     std::strerror(errno));
    }
    have += static_cast<int64_t>(piece.size());
    progress.update(static_cast<double>(have));
  };
  return http_request(request);
}

void complete_download(const HubRepo& repo, const RemoteFile& remote, const fs::path& partial) {
  // Without a size, or past it, what is there cannot be trusted.
  const auto usable_bytes = [&] { return size_on_disk(partial) <= remote.size ? size_on_disk(partial) : 0; };
  int64_t furthest = usable_bytes();
  if (furthest == 0) std::ofstream(partial, std::ios::trunc).close();
  if (remote.size > 10'000'000) {
    note("{} {} of {} ({})", furthest > 0 ? "resuming" : "downloading", remote.name, repo.id,
         bytes_text(remote.size));
  }
  Progress progress(remote.name, static_cast<double>(remote.size), static_cast<double>(furthest));
  for (int failures = 0; size_on_disk(partial) != remote.size;) {
    HttpResponse response = fetch_rest(repo, remote, partial, usable_bytes(), progress);
    if (!is_passing_trouble(response)) {
      if (response.status != 200 && response.status != 206) reject_answer(repo, remote.name, response);
      if (remote.size < 0 || size_on_disk(partial) == remote.size) return;
      response.failure = fmt::format("it sent {} bytes of a file of {}", size_on_disk(partial), remote.size);
    }
    failures = usable_bytes() > furthest ? 1 : failures + 1;
    furthest = std::max(furthest, usable_bytes());
    if (failures == kHubAttempts) reject_answer(repo, remote.name, response);
    wait_to_retry(repo.settings, response, failures);
  }
}

/// From `Link: <URL?QUERY>; rel="next"`; empty on the last page. The rest of the URL is not taken: a mirror
/// may name the hub there, and the token must stay with the endpoint.
std::string next_page_query(const HttpResponse& response) {
  for (const std::string& link : split(response.header("link"), '<')) {
    const size_t end = link.find('>');
    if (link.find("next", end) == std::string::npos) continue;
    const size_t start = link.find('?');
    if (start > end) throw RunError("the hub's link to more files has no query; check HF_ENDPOINT");
    return link.substr(start, end - start);
  }
  return "";
}

void add_listed_files(const HubRepo& repo, std::string_view page, std::vector<std::string>& names) {
  const Json entries = try_parse_json(page, "the hub's list of files");
  if (!entries.is_array())
    throw RunError("the hub's list of the files of {} is no JSON array; check HF_ENDPOINT", repo.id);
  for (const Json& entry : entries) {
    const Json& path = field_of(entry, "path");
    if (field_of(entry, "type") == "file" && path.is_string() && stays_in_folder(plain_text(path)))
      names.push_back(plain_text(path));
  }
}

class RemoteBytes final : public ByteSource {
 public:
  RemoteBytes(HubRepo repo, RemoteFile remote)
      : repo_(std::move(repo)), remote_(std::move(remote)), path_(fs::path(repo_.id) / remote_.name) {}

  const fs::path& path() const override { return path_; }
  uint64_t size() const override { return remote_.size; }

  void read(uint64_t offset, size_t bytes, void* out) const override {
    if (offset > size() || bytes > size() - offset)
      throw InputError("{}: the file on the hub is cut short; use another", path_.string());
    std::string have;
    for (int failures = 0; have.size() < bytes;) {
      const size_t before = have.size();
      HttpResponse response =
          fetch(static_cast<int64_t>(offset + before), static_cast<int64_t>(offset + bytes), have);
      if (have.size() > before) {
        failures = 0;
        continue;
      }
      if (response.status / 100 == 2 && response.failure.empty()) response.failure = "it sent too few bytes";
      if (!is_passing_trouble(response) || ++failures == kHubAttempts)
        reject_answer(repo_, remote_.name, response);
      wait_to_retry(repo_.settings, response, failures);
    }
    have.copy(static_cast<char*>(out), bytes);
  }

 private:
  /// Appends to `have` as many of the bytes from `first` to before `end` as one request brings.
  HttpResponse fetch(int64_t first, int64_t end, std::string& have) const {
    // A server that ignores ranges sends the file from its start. That will do for a header, which is read in
    // order, but a read far beyond would be a download.
    constexpr int64_t kMostPassedOver = 1 << 20;
    const size_t before = have.size();
    int64_t received = 0;
    HttpRequest request = hub_request(repo_.settings, remote_);
    request.first_byte = first;
    request.end_byte = end;
    request.receive = [&](long status, std::string_view piece) {
      if (status != 206 && first > read_in_order_ + kMostPassedOver) {
        throw RunError(
            "the server ignores range requests, so {} cannot be described without downloading it; run `hf "
            "download {} {}` first, or change HF_ENDPOINT",
            path_.string(), repo_.id, remote_.name);
      }
      const int64_t at = (status == 206 ? first : 0) + received;
      const int64_t from = std::max(at, first);
      const int64_t to = std::min(at + std::ssize(piece), end);
      if (from < to) have += piece.substr(from - at, to - from);
      received += std::ssize(piece);
    };
    HttpResponse response = http_request(request);
    if (have.size() == before) return response;
    require_right_piece(response, first);
    if (first <= read_in_order_ && end > read_in_order_) read_in_order_ = end;
    return response;
  }

  /// A piece has no hash, so the answer's headers must show that it is the one asked for.
  void require_right_piece(const HttpResponse& response, int64_t first) const {
    const std::string range = response.header("content-range");
    const int64_t length = header_number(response, "content-length");
    const bool is_in_place =
        response.status == 206
            ? range.starts_with(fmt::format("bytes {}-", first)) &&
                  (range.ends_with(fmt::format("/{}", remote_.size)) || range.ends_with("/*"))
            : length < 0 || length == remote_.size;
    const std::string commit = response.header("x-repo-commit");
    if (is_in_place && (commit.empty() || remote_.commit.empty() || commit == remote_.commit)) return;
    throw RunError(
        "the hub sent other bytes of {} than were asked for, or the file has just changed; run again, or "
        "check "
        "HF_ENDPOINT",
        path_.string());
  }

  HubRepo repo_;
  RemoteFile remote_;
  fs::path path_;
  mutable std::atomic<int64_t> read_in_order_ = 0;  // bytes from the start that were all asked for
};

}  // namespace

bool is_plain_name(std::string_view text) {
  return !text.empty() && text.size() <= 128 && text.front() != '.' &&
         std::ranges::all_of(text, [](char letter) {
           return std::isalnum(static_cast<unsigned char>(letter)) != 0 || letter == '-' || letter == '_' ||
                  letter == '.';
         });
}

RemoteFile ask_hub(const HubRepo& repo, std::string_view revision, std::string_view name, bool insist) {
  RemoteFile remote = {std::string(name), fmt::format("{}/{}/resolve/{}/{}", repo.settings.endpoint, repo.id,
                                                      revision, url_path(name))};
  remote.token = repo.settings.token;
  const HttpResponse response =
      settled_answer(repo, remote, insist, [&] { return head_of(repo.settings, remote); });
  const std::string code = response.header("x-error-code");
  const bool absent = response.status == 404 && (code.empty() || code == "EntryNotFound");
  if (!response.failure.empty() || (response.status >= 400 && !absent)) reject_answer(repo, name, response);

  remote.exists = !absent;
  remote.is_surely_absent = absent && !code.empty();
  if (is_plain_name(response.header("x-repo-commit"))) remote.commit = response.header("x-repo-commit");
  remote.etag = plain_etag(response);
  // The etag of the storage behind a redirect is another kind of hash.
  const bool is_the_hubs =
      response.headers.contains("x-linked-etag") || !response.headers.contains("location");
  if (is_the_hubs && is_sha256(remote.etag)) remote.sha256 = remote.etag;
  remote.size = header_number(
      response, response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  return remote;
}

std::vector<std::string> list_hub_files(const HubRepo& repo, bool insist) {
  constexpr int kMostPages = 100;  // the hub puts 1,000 entries on each
  constexpr size_t kLargestPage = 16'000'000;
  RemoteFile list = {.name = "list of files", .token = repo.settings.token};
  std::vector<std::string> names;
  std::string query = "?recursive=true";
  for (int pages = 0; !query.empty(); ++pages) {
    std::string page;
    list.url = fmt::format("{}/api/models/{}/tree/main{}", repo.settings.endpoint, repo.id, query);
    const HttpResponse response = settled_answer(repo, list, insist, [&] {
      page.clear();
      HttpRequest request = hub_request(repo.settings, list);
      request.receive = [&](long /*status*/, std::string_view piece) {
        page += piece;
        if (page.size() <= kLargestPage && pages < kMostPages) return;
        throw RunError("the list of the files of {0} is too long; name a file, as in {0}/FILE.gguf", repo.id);
      };
      return http_request(request);
    });
    if (!response.failure.empty() || response.status != 200) reject_answer(repo, list.name, response);
    add_listed_files(repo, page, names);
    query = next_page_query(response);
  }
  return names;
}

std::shared_ptr<const ByteSource> remote_bytes(const HubRepo& repo, const RemoteFile& remote) {
  if (remote.size < 0) {
    throw RunError(
        "the server gives no size for {0}/{1}, so it cannot be described without downloading it; run `hf "
        "download {0} {1}` first, or change HF_ENDPOINT",
        repo.id, remote.name);
  }
  return std::make_shared<const RemoteBytes>(repo, remote);
}

bool is_sha256(std::string_view text) {
  return text.size() == 64 && text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
}

void download(const HubRepo& repo, const RemoteFile& remote, const fs::path& partial) {
  const bool resumes = size_on_disk(partial) > 0;
  complete_download(repo, remote, partial);
  if (remote.sha256.empty() || sha256_of_file(partial) == remote.sha256) return;
  fs::remove(partial);
  if (!resumes) {
    throw RunError(
        "{} of {} arrived with another SHA-256 than the hub gave, and is discarded; check the network and "
        "HF_ENDPOINT, then run again",
        remote.name, repo.id);
  }
  warn("the earlier part of {} was damaged; downloading it from the start", remote.name);
  download(repo, remote, partial);
}

}  // namespace stridewise
