#include "model/hub_client.h"

#include <algorithm>
#include <cctype>
#include <cerrno>
#include <chrono>
#include <cmath>
#include <cstring>
#include <fstream>
#include <thread>

#include "base/error.h"
#include "base/log.h"
#include "base/progress.h"
#include "base/text.h"
#include "model/http.h"

namespace stridewise {
namespace {

constexpr int kHubAttempts = 5;  // in a row without progress

int64_t header_number(const HttpResponse& response, const std::string& name) {
  return parse_number<int64_t>(response.header(name)).value_or(-1);
}

HttpRequest hub_request(const HubSettings& settings, const std::string& url) {
  return {url, settings.token, settings.ca_bundle, settings.stall_seconds};
}

bool is_passing_trouble(const HttpResponse& response) {
  return !response.failure.empty() || response.status == 408 || response.status == 429 ||
         response.status >= 500;
}

std::string trouble_text(const HttpResponse& response) {
  return response.failure.empty() ? fmt::format("HTTP status {}", response.status) : response.failure;
}

void wait_to_retry(const HubSettings& settings, const HttpResponse& response, int failures) {
  const auto asked = static_cast<double>(std::min<int64_t>(header_number(response, "retry-after"), 60));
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
        "{} is neither a local path nor a model that the hub will serve (HTTP {} for {}); check the "
        "spelling, and for a private or gated model {}",
        repo.id, response.status, name,
        repo.settings.token.empty() ? "set HF_TOKEN" : "that HF_TOKEN has access");
  }
  throw RunError(
      "{} is not a local path, and the hub did not give its {}: {}; check the name, the network and "
      "HF_ENDPOINT, then run again",
      repo.id, name, trouble_text(response));
}

/// For a large file the hub's own answer, a redirect to storage, has the facts. Other redirects are followed.
HttpResponse head_of(const HubSettings& settings, const std::string& url) {
  HttpRequest request = hub_request(settings, url);
  request.follow_redirects = false;
  HttpResponse response = http_request(request);
  if (response.status / 100 != 3 || response.headers.contains("x-linked-size")) return response;
  request.follow_redirects = true;
  return http_request(request);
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
  HttpRequest request = hub_request(repo.settings, remote.url);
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
  HttpResponse response = head_of(repo.settings, remote.url);
  for (int failures = 1; failures < kHubAttempts && is_passing_trouble(response); ++failures) {
    if (response.status == 0 && failures > (insist ? 1 : 0)) break;
    wait_to_retry(repo.settings, response, failures);
    response = head_of(repo.settings, remote.url);
  }
  const std::string code = response.header("x-error-code");
  const bool absent = response.status == 404 && (code.empty() || code == "EntryNotFound");
  if (!response.failure.empty() || (response.status >= 400 && !absent)) reject_answer(repo, name, response);

  remote.exists = !absent;
  if (is_plain_name(response.header("x-repo-commit"))) remote.commit = response.header("x-repo-commit");
  remote.etag = plain_etag(response);
  remote.size = header_number(
      response, response.headers.contains("x-linked-size") ? "x-linked-size" : "content-length");
  return remote;
}

void download(const HubRepo& repo, const RemoteFile& remote, const fs::path& partial) {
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

}  // namespace stridewise
