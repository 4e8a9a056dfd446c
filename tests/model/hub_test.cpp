#include "model/hub.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>
#include <map>
#include <mutex>

#include "helpers.h"
#include "loopback_server.h"
#include "model/gguf_tags.h"
#include "model/http.h"

namespace {
bool locks_fail = false;
}

// Takes the C library's place, to play a cluster's file system that has no locks.
extern "C" int flock(int file, int operation) {
  errno = ENOSYS;
  return locks_fail ? -1 : static_cast<int>(syscall(SYS_flock, file, operation));
}

namespace stridewise::testing {
namespace {

// Of the tiny Llama's weights, by sha256sum.
constexpr const char* kWeightsHash = "747e7aa71df3384c028e7897a8ea6a137a14a0a9050ceeb36dcd7fe01467b878";

std::string http_reply(int status, const std::string& headers = "", const std::string& body = "") {
  return fmt::format("HTTP/1.1 {} X\r\n{}Content-Length: {}\r\nConnection: close\r\n\r\n{}", status, headers,
                     body.size(), body);
}

/// The range of `file` that the request asks for, or all of it. It breaks off after `most_bytes` of the body.
std::string file_reply(const std::string& request, const std::string& file, size_t most_bytes) {
  const size_t range = request.find("Range: bytes=");
  std::string body = file;
  std::string header;
  if (range != std::string::npos) {
    const size_t first = std::stoul(request.substr(range + 13));
    const size_t dash = request.find('-', range);
    const size_t last = request[dash + 1] == '\r' ? file.size() - 1 : std::stoul(request.substr(dash + 1));
    body = file.substr(first, last + 1 - first);
    header = fmt::format("Content-Range: bytes {}-{}/{}\r\n", first, last, file.size());
  }
  const std::string reply = http_reply(header.empty() ? 200 : 206, header, body);
  return reply.substr(0, reply.size() - body.size() + std::min(body.size(), most_bytes));
}

/// Stands in for the hub and for the storage that it redirects to. Both serve tests/data/tiny-models/llama.
class Hub : public ::testing::Test {
 protected:
  static std::string asked_name(const std::string& request) {
    const size_t end = request.find(" HTTP/");
    const size_t start = request.rfind('/', end) + 1;
    return request.substr(start, end - start);
  }

  static std::filesystem::path served(const std::string& name) {
    return name == "m.gguf" ? data_path("gguf/qwen2.gguf") : tiny_path("llama") / name;
  }

  std::string answer_as_hub(const std::string& request) {
    if (busy_answers-- > 0) return http_reply(busy_answers % 2 == 0 ? 429 : 503);
    if (request.find("Bearer hf_expired") != std::string::npos)
      return http_reply(401, "X-Error-Message: Invalid credentials\r\n");
    if (request.find("/gated/") != std::string::npos) return http_reply(401, "X-Error-Code: GatedRepo\r\n");
    if (request.find(" /owner/tiny/resolve/") == std::string::npos) return http_reply(401);
    const bool is_main = request.find("/resolve/main/") != std::string::npos;
    const std::string commit = fmt::format("X-Repo-Commit: {}\r\n", is_main && main_moved ? "c2" : "c1");
    const std::string name = asked_name(request);
    if (proxy_refuses) return http_reply(404);
    if (!std::filesystem::exists(served(name)) ||
        (name == "m.gguf" && gguf_is_new && commit.find("c1") != std::string::npos))
      return http_reply(404, commit + "X-Error-Code: EntryNotFound\r\n");
    return http_reply(302, fmt::format("{}X-Linked-Etag: \"{}\"\r\nX-Linked-Size: {}\r\nLocation: {}/{}\r\n",
                                       commit, gives_hash ? kWeightsHash : "e-" + name,
                                       std::filesystem::file_size(served(name)), storage.url(), name));
  }

  std::string answer_as_storage(const std::string& request) {
    std::string file = read_bytes(served(asked_name(request)));
    if (damages) ++file.back();
    return file_reply(honours_ranges ? request : "", file, bytes_per_connection);
  }

  HubRepo repo(const std::string& id = "owner/tiny") const {
    return {id,
            {.endpoint = hub.url(), .cache = cache.path(), .token = "hf_secret", .first_retry_seconds = 0}};
  }

  std::filesystem::path fetch_weights() const {
    return hub_file(repo(), "model.safetensors", Lookup::certain).value_or("");
  }
  void expect_whole_weights() const {
    EXPECT_TRUE(read_bytes(fetch_weights()) == read_bytes(served("model.safetensors")));
  }

  std::atomic<int> busy_answers = 0;
  std::atomic<bool> main_moved = false;
  std::atomic<bool> gguf_is_new = false;
  std::atomic<bool> gives_hash = false;
  std::atomic<bool> damages = false;
  std::atomic<bool> proxy_refuses = false;
  std::atomic<bool> honours_ranges = true;
  std::atomic<size_t> bytes_per_connection = 1 << 30;
  ScratchFolder cache;
  std::filesystem::path folder = cache.path() / "models--owner--tiny";
  LoopbackServer storage{[this](const std::string& request) { return answer_as_storage(request); }};
  LoopbackServer hub{[this](const std::string& request) { return answer_as_hub(request); }};
};

TEST_F(Hub, FillsTheStandardCacheAndThenNeedsNoNetwork) {
  EXPECT_EQ(fetch_weights(), folder / "snapshots/c1/model.safetensors");
  EXPECT_EQ(std::filesystem::read_symlink(fetch_weights()), "../../blobs/e-model.safetensors");
  EXPECT_EQ(read_bytes(folder / "refs/main"), "c1");
  EXPECT_FALSE(hub_file(repo(), "tokenizer.model", Lookup::best_effort));
  EXPECT_TRUE(std::filesystem::exists(folder / ".no_exist/c1/tokenizer.model"));

  const size_t requests = hub.requests().size();
  expect_whole_weights();
  EXPECT_FALSE(hub_file(repo(), "tokenizer.model", Lookup::certain));
  EXPECT_EQ(hub.requests().size(), requests);
}

TEST_F(Hub, TheTokenGoesToTheHubAndNotToStorage) {
  expect_whole_weights();
  EXPECT_THAT(hub.requests(), ::testing::Each(HasSubstr("Authorization: Bearer hf_secret")));
  EXPECT_THAT(storage.requests(), ElementsAre(Not(HasSubstr("hf_secret"))));
}

TEST_F(Hub, ResumesAfterEachBrokenConnection) {
  bytes_per_connection = 10000;
  expect_whole_weights();
  EXPECT_THAT(storage.requests().back(), HasSubstr("Range: bytes=110000-"));
}

TEST_F(Hub, KeepsWhatArrivedForTheNextRun) {
  cache.write("models--owner--tiny/blobs/e-model.safetensors.stridewise",
              read_bytes(served("model.safetensors")).substr(0, 777));
  bytes_per_connection = 0;
  EXPECT_THAT(error_of<RunError>([&] { fetch_weights(); }), HasSubstr("run again"));
  EXPECT_FALSE(hub_file(repo(), "model.safetensors", Lookup::cached));
  bytes_per_connection = 1 << 30;
  expect_whole_weights();
  EXPECT_THAT(storage.requests().back(), HasSubstr("Range: bytes=777-"));
}

TEST_F(Hub, StartsOverIfTheServerIgnoresTheRange) {
  cache.write("models--owner--tiny/blobs/e-model.safetensors.stridewise", "stale");
  honours_ranges = false;
  expect_whole_weights();
}

TEST_F(Hub, NoDamagedFileBecomesTheWeights) {
  gives_hash = true;
  const std::string blob = std::string("models--owner--tiny/blobs/") + kWeightsHash;
  const std::string holes(std::filesystem::file_size(served("model.safetensors")), '\0');
  for (const char* ending : {".incomplete", ".stridewise", ""}) {
    std::filesystem::remove_all(folder);
    cache.write(blob + ending, holes.substr(*ending == '\0' ? 0 : 1000));
    expect_whole_weights();
  }
  cache.write(blob, holes);  // behind a link that is already there
  std::filesystem::remove_all(folder / ".checked");
  expect_whole_weights();
}

TEST_F(Hub, AnotherProgramsPartialFileIsNotResumedWhereNoHashIsGiven) {
  cache.write("models--owner--tiny/blobs/e-model.safetensors.incomplete", std::string(5000, '\0'));
  expect_whole_weights();
}

TEST_F(Hub, WithoutLocksAPartialFileThatAnotherProcessMayHoldIsLeftAlone) {
  const auto others = cache.write("models--owner--tiny/blobs/e-model.safetensors.stridewise", "another's");
  locks_fail = true;
  const std::string fetched = read_bytes(fetch_weights());
  locks_fail = false;
  EXPECT_TRUE(fetched == read_bytes(served("model.safetensors")));
  EXPECT_EQ(read_bytes(others), "another's");
}

TEST_F(Hub, BytesWithAnotherHashAreDiscarded) {
  gives_hash = damages = true;
  EXPECT_THAT(error_of<RunError>([&] { fetch_weights(); }), HasSubstr("another SHA-256"));
  EXPECT_TRUE(std::filesystem::is_empty(folder / "blobs"));
}

TEST_F(Hub, AnExpiredTokenDoesNotBarAPublicModel) {
  HubRepo wanted = repo();
  wanted.settings.token = "hf_expired";
  EXPECT_TRUE(hub_file(wanted, "config.json", Lookup::certain));
  wanted.id = "owner/private";
  EXPECT_THAT(error_of([&] { hub_file(wanted, "config.json", Lookup::certain); }),
              HasSubstr("Invalid credentials"));
}

TEST_F(Hub, WaitsAsLongAsARateLimitAsks) {
  const auto until = std::chrono::steady_clock::now() + std::chrono::seconds(1);
  const LoopbackServer limiting([&](const std::string&) {
    return std::chrono::steady_clock::now() < until ? http_reply(429, "RateLimit: \"resolvers\";r=0;t=1\r\n")
                                                    : http_reply(200, "", "{}");
  });
  HubRepo limited = repo();
  limited.settings.endpoint = limiting.url();
  EXPECT_TRUE(hub_file(limited, "config.json", Lookup::certain));
}

TEST_F(Hub, AProxys404IsNotRemembered) {
  hub_file(repo(), "config.json", Lookup::certain);
  proxy_refuses = true;
  EXPECT_FALSE(hub_file(repo(), "model.safetensors", Lookup::certain));
  proxy_refuses = false;
  expect_whole_weights();
}

TEST_F(Hub, AGgufThatWasUploadedLaterIsFound) {
  gguf_is_new = true;
  hub_file(repo(), "config.json", Lookup::certain);
  EXPECT_FALSE(hub_file(repo(), "m.gguf", Lookup::certain));
  main_moved = true;
  EXPECT_EQ(hub_file(repo(), "m.gguf", Lookup::certain), folder / "snapshots/c2/m.gguf");
  EXPECT_TRUE(hub_file(repo(), "m.gguf", Lookup::cached));
  EXPECT_EQ(read_bytes(folder / "refs/main"), "c1");
}

TEST_F(Hub, WaitsForABusyHubButNotForever) {
  busy_answers = 100;
  EXPECT_THAT(error_of<RunError>([&] { fetch_weights(); }),
              AllOf(HasSubstr("HTTP status"), HasSubstr("run again")));
  busy_answers = 3;
  expect_whole_weights();
}

TEST_F(Hub, AReplyCannotNameAPathOutsideTheCache) {
  const LoopbackServer naming([](const std::string&) {
    return http_reply(200, "X-Repo-Commit: ../../../../commit\r\nETag: \"../../../../blob\"\r\n", "{}");
  });
  const HubRepo inner = {"owner/tiny", {.endpoint = naming.url(), .cache = cache.path() / "a/b/c"}};
  EXPECT_EQ(read_bytes(hub_file(inner, "config.json", Lookup::certain).value_or("")), "{}");
  for (const auto& entry : std::filesystem::recursive_directory_iterator(cache.path())) {
    if (entry.is_directory()) continue;
    EXPECT_THAT(std::filesystem::canonical(entry).string(), HasSubstr("/a/b/c/"));
  }
}

TEST_F(Hub, ARedirectLeadsOnlyToTheWeb) {
  const LoopbackServer redirecting([&](const std::string&) {
    return http_reply(302, "Location: file://" + cache.write("private", "text").string() + "\r\n");
  });
  HubRepo led = repo();
  led.settings.endpoint = redirecting.url();
  EXPECT_THAT(error_of<RunError>([&] { hub_file(led, "config.json", Lookup::certain); }),
              HasSubstr("not supported"));
}

TEST_F(Hub, StopsABodyThatOutgrowsItsStatedSize) {
  const LoopbackServer overflowing([](const std::string& request) {
    return http_reply(200, "", std::string(request.starts_with("HEAD") ? 10 : 1000, ' '));
  });
  HubRepo flooded = repo();
  flooded.settings.endpoint = overflowing.url();
  EXPECT_THAT(error_of<RunError>([&] { hub_file(flooded, "config.json", Lookup::certain); }),
              HasSubstr("more than the 10 bytes"));
}

TEST_F(Hub, TwoCallersDownloadOnce) {
  hub_file(repo(), "config.json", Lookup::certain);
  std::thread other([&] { expect_whole_weights(); });
  expect_whole_weights();
  other.join();
  EXPECT_EQ(storage.requests().size(), 2);
}

TEST_F(Hub, AllFilesComeFromOneCommit) {
  hub_file(repo(), "config.json", Lookup::certain);
  main_moved = true;
  expect_whole_weights();
  EXPECT_THAT(hub.requests().back(), HasSubstr("GET /owner/tiny/resolve/c1/model.safetensors"));
}

TEST_F(Hub, SaysWhyAModelCannotBeHad) {
  const auto error_for = [](const HubRepo& wanted) {
    return error_of([&] { hub_file(wanted, "config.json", Lookup::certain); });
  };
  EXPECT_THAT(error_for(repo("gated/model")), AllOf(HasSubstr("is gated"), HasSubstr("HF_TOKEN")));
  EXPECT_THAT(error_for(repo("models/typo")),
              AllOf(HasSubstr("neither a local path"), Not(HasSubstr("hf_secret"))));
  HubRepo offline = repo();
  offline.settings.offline = true;
  EXPECT_THAT(error_for(offline), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_THAT(error_of([&] { hub_file(repo(), "../x", Lookup::certain); }), HasSubstr("not a file name"));
  EXPECT_EQ(hub.requests().size(), 3);  // the misspelt name is asked for without the token too
}

TEST_F(Hub, AModelIsDescribedWithoutItsWeightsAndThenOpened) {
  setenv("HF_ENDPOINT", hub.url().c_str(), 1);
  setenv("HF_HUB_CACHE", cache.path().c_str(), 1);
  setenv("HF_HUB_OFFLINE", "0", 1);
  setenv("HF_TOKEN", "hf_secret", 1);
  EXPECT_EQ(find_model(config_for("owner/tiny")).architecture.width, 32);
  EXPECT_EQ(storage.requests().size(), 1);
  expect_same_weights(OpenModel("owner/tiny"), OpenModel(tiny_path("llama")));
  expect_same_weights(OpenModel("owner/tiny/m.gguf"), OpenModel(tiny_path("qwen2")));
  EXPECT_THAT(error_opening("owner/tiny/other.gguf"), HasSubstr("nor a file on the hub"));
}

/// A hub with the one repository owner/tiny, whose files a test sets. Its list has two files a page.
class GgufHub : public ::testing::Test {
 protected:
  GgufHub() {
    setenv("HF_ENDPOINT", hub.url().c_str(), 1);
    setenv("HF_HUB_CACHE", cache.path().c_str(), 1);
    setenv("HF_HUB_OFFLINE", "0", 1);
    setenv("HF_TOKEN", "hf_secret", 1);
  }

  static std::string fixture(const std::string& name) {
    return read_bytes(data_path("gguf/" + name + ".gguf"));
  }

  static std::string little_endian(uint64_t value, size_t bytes = 8) {
    return {reinterpret_cast<const char*>(&value), bytes};
  }
  static std::string counted(const std::string& text) { return little_endian(text.size()) + text; }

  /// The Llama fixture with one more key. A second key of the right length keeps the tensors aligned.
  static std::string llama_with(const std::string& key, int type, const std::string& value) {
    std::string added = counted(key) + little_endian(type, 4) + value;
    added += counted(std::string(64 - (added.size() + 13) % 32, 'x')) + little_endian(0, 4) + "x";
    std::string file = fixture("llama3.1");
    file[16] += 2;
    return file.insert(24, added);
  }

  /// In two parts. The second holds only rope_freqs.weight, eight times 2, after a gap of `gap` bytes.
  void upload_split(size_t gap) {
    const std::string name = counted("rope_freqs.weight");
    upload("Q8_0/m-Q8_0-00001-of-00002.gguf",
           replaced(llama_with("split.count", 2, little_endian(2, 2)), name, counted("rotary_emb.unused")));
    std::string second = "GGUF" + little_endian(3, 4) + little_endian(1) + little_endian(0) + name +
                         little_endian(1, 4) + little_endian(8) + little_endian(0, 4) + little_endian(gap);
    second.resize(96 + gap);
    for (int i = 0; i < 8; ++i) second += little_endian(0x40000000, 4);
    upload("Q8_0/m-Q8_0-00002-of-00002.gguf", second);
  }

  void upload(const std::string& name, std::string content) {
    const std::scoped_lock lock(mutex);
    files[name] = std::move(content);
  }

  std::string list_page(const std::string& request) const {
    if (list_status != 200) return http_reply(list_status);
    const size_t cursor = request.find("cursor=");
    const size_t page = cursor == std::string::npos ? 0 : std::stoul(request.substr(cursor + 7));
    std::string body =
        R"([{"type": "directory", "path": "folder-Q2_K.gguf"}, {"type": "file", "path": "../m-Q2_K.gguf"})";
    size_t index = 0;
    for (const auto& file : files) {
      if (index++ / 2 == page) body += fmt::format(R"(, {{"type": "file", "path": "{}"}})", file.first);
    }
    // As a mirror's may, the link names another server than the endpoint.
    const std::string link =
        fmt::format("Link: <{}/list?recursive=true&cursor={}>; rel=\"next\"\r\n", storage.url(), page + 1);
    return http_reply(200, 2 * page + 2 < files.size() ? link : "", body + "]");
  }

  std::string answer_as_hub(const std::string& request) {
    const std::scoped_lock lock(mutex);
    if (request.find("Bearer hf_expired") != std::string::npos) return http_reply(401);
    if (request.starts_with("GET /api/models/owner/tiny/tree/main?recursive=true")) return list_page(request);
    const size_t start = request.find(" /owner/tiny/resolve/main/");
    if (start == std::string::npos) return http_reply(401);
    const std::string commit =
        request.starts_with("GET") && changes ? "X-Repo-Commit: c2\r\n" : "X-Repo-Commit: c1\r\n";
    std::string name = request.substr(start + 26, request.find(" HTTP/") - start - 26);
    if (name.find("%20%23") != std::string::npos) name = replaced(name, "%20%23", " #");
    const auto file = files.find(name);
    if (file == files.end()) return http_reply(404, commit + "X-Error-Code: EntryNotFound\r\n");
    return http_reply(302,
                      fmt::format("{}X-Linked-Size: {}\r\nLocation: {}/{}\r\n", commit, file->second.size(),
                                  storage.url(), std::distance(files.begin(), file)));
  }

  std::string answer_as_storage(const std::string& request) {
    const std::scoped_lock lock(mutex);
    const std::string& file = std::next(files.begin(), std::stoi(request.substr(5)))->second;
    const std::string reply = file_reply(fixed_range.value_or(request), file, bytes_per_connection);
    bytes_served += reply.size();
    return reply;
  }

  /// Storage takes this for the range of every request.
  void fix_range(const std::string& header) {
    const std::scoped_lock lock(mutex);
    fixed_range = header;
  }

  static Model described(const std::string& name) { return find_model(config_for(name)); }
  static std::string file_of(const std::string& name) { return locate_model(name, "").gguf; }

  std::mutex mutex;
  std::map<std::string, std::string> files;
  std::optional<std::string> fixed_range;
  std::atomic<int> list_status = 200;
  std::atomic<bool> changes = false;
  std::atomic<size_t> bytes_per_connection = 1 << 30;
  std::atomic<size_t> bytes_served = 0;
  ScratchFolder cache;
  LoopbackServer storage{[this](const std::string& request) { return answer_as_storage(request); }};
  LoopbackServer hub{[this](const std::string& request) { return answer_as_hub(request); }};
};

TEST_F(GgufHub, TakesEachSpellingOfATag) {
  for (const char* name :
       {"README.md", "a-F16.gguf", "a-Q8_0.gguf", "mmproj-Q4_K_M.gguf", "z #1-Q4_K_M.gguf"})
    upload(name, fixture("qwen2"));
  for (const char* name : {"owner/tiny:Q4_K_M", "hf.co/owner/tiny:q4_k_m", "HuggingFace.co/owner/tiny:latest",
                           "owner/tiny", "hf.co/owner/tiny", "hf.co/owner/tiny/z #1-Q4_K_M.gguf"}) {
    EXPECT_EQ(described(name).files.gguf, "z #1-Q4_K_M.gguf") << name;
  }
  EXPECT_THAT(storage.requests(), ::testing::Each(Not(HasSubstr("hf_secret"))));
  setenv("HF_TOKEN", "hf_expired", 1);
  EXPECT_EQ(file_of("owner/tiny:f16"), "a-F16.gguf");
}

TEST_F(GgufHub, SaysWhatThereIsInPlaceOfATag) {
  EXPECT_THAT(error_opening("owner/tiny:Q4_K"), HasSubstr("no GGUF model; leave out :Q4_K"));
  for (const char* name : {"a-Q4_K_M.gguf", "b-Q4_K_M.gguf", "a-UD-Q4_K_XL.gguf", "mmproj-F16.gguf"})
    upload(name, "");
  EXPECT_THAT(error_opening("owner/tiny:Q2_K"),
              ::testing::EndsWith("it has a-Q4_K_M.gguf, UD-Q4_K_XL, b-Q4_K_M.gguf"));
  EXPECT_THAT(error_opening("owner/tiny:Q4_K_M"),
              AllOf(HasSubstr("several"), HasSubstr("a-Q4_K_M.gguf, b-Q4_K_M.gguf")));
  EXPECT_THAT(error_opening("owner/typo:Q4_K_M"), HasSubstr("check the spelling"));
  const size_t requests = hub.requests().size();
  for (const char* name : {"owner/tiny:", "owner/tiny:../x", "owner/tiny:a?b", "owner/tiny:a:b"})
    EXPECT_THAT(error_opening(name), HasSubstr("is not a tag")) << name;
  EXPECT_THAT(error_opening("llama3:8b"), HasSubstr("Ollama's own library"));
  EXPECT_EQ(hub.requests().size(), requests);
}

TEST_F(GgufHub, ADownloadedTagKeepsItsFileAndNeedsNoNetwork) {
  upload("m-Q8_0.gguf", fixture("qwen2"));
  const fs::path before = described("owner/tiny").path;
  for (const char* name : {"owner/tiny", "owner/tiny:latest", "owner/tiny:Q8_0"})
    expect_same_weights(OpenModel(name), OpenModel(tiny_path("qwen2")));
  upload("m-Q4_K_M.gguf", fixture("gemma"));
  EXPECT_EQ(OpenModel("owner/tiny:Q4_K_M").model.architecture.family, "gemma");

  const size_t requests = hub.requests().size();
  for (const char* name : {"owner/tiny", "owner/tiny:LATEST", "hf.co/owner/tiny:q8_0"}) {
    EXPECT_EQ(OpenModel(name).model.path, before);
    EXPECT_EQ(gguf_path(locate_model(name, "")).filename(), "m-Q8_0.gguf");  // as the tokenizer finds it
  }
  EXPECT_EQ(hub.requests().size(), requests);
}

TEST_F(GgufHub, TheCacheStandsInForTheListOnlyWhileThereIsNone) {
  upload("m-Q8_0.gguf", fixture("qwen2"));
  upload("m-Q4_K_M.gguf", fixture("gemma"));
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_THAT(error_opening("owner/tiny:Q8_0"), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_THAT(error_opening("owner/tiny/m-Q8_0.gguf"), HasSubstr("HF_HUB_OFFLINE"));
  EXPECT_THAT(hub.requests(), IsEmpty());
  setenv("HF_HUB_OFFLINE", "0", 1);
  const OpenModel by_its_name("owner/tiny/m-Q8_0.gguf");

  list_status = 403;
  for (const char* offline : {"1", "0"}) {
    setenv("HF_HUB_OFFLINE", offline, 1);
    EXPECT_EQ(OpenModel("owner/tiny:q8_0").model.files.gguf, "m-Q8_0.gguf");
    EXPECT_EQ(OpenModel("owner/tiny").model.files.gguf, "m-Q8_0.gguf");
    EXPECT_THAT(error_opening("owner/tiny:Q4_K_M"), HasSubstr(*offline == '1' ? "it has Q8_0" : "403"));
  }
  list_status = 200;
  EXPECT_EQ(file_of("owner/tiny"), "m-Q4_K_M.gguf");
}

TEST_F(GgufHub, WithoutATagSafetensorsComeFirst) {
  upload("m-Q4_K_M.gguf", fixture("qwen2"));
  upload("config.json", read_bytes(tiny_path("llama") / "config.json"));
  EXPECT_EQ(file_of("owner/tiny"), "m-Q4_K_M.gguf");  // many such repositories have a config.json
  upload("model.safetensors", read_bytes(tiny_path("llama") / "model.safetensors"));
  EXPECT_EQ(described("owner/tiny").architecture.family, "llama");
  const size_t requests = hub.requests().size();
  EXPECT_EQ(described("owner/tiny").architecture.family, "llama");
  EXPECT_EQ(hub.requests().size(), requests);
  EXPECT_EQ(OpenModel("owner/tiny:latest").model.architecture.family, "qwen2");
  EXPECT_EQ(file_of("owner/tiny"), "");
}

TEST_F(GgufHub, ADescriptionReadsLittleMoreThanTheHeaderAndStoresNothing) {
  std::string words = little_endian(8, 4) + little_endian(100'000);
  for (int i = 0; i < 100'000; ++i) words += counted("12345678");
  upload("m-F32.gguf", llama_with("words", 9, words) + std::string(20'000'000, '\0'));
  const Model local = described(data_path("gguf/llama3.1.gguf"));
  const Model remote = described("owner/tiny:F32");
  EXPECT_TRUE(remote.architecture == local.architecture);
  EXPECT_EQ(remote.tensor_types, local.tensor_types);
  EXPECT_LT(bytes_served, 2 * words.size());
  EXPECT_LE(storage.requests().size(), 5);

  bytes_per_connection = 300'000;
  EXPECT_TRUE(described("owner/tiny:F32").architecture == local.architecture);
  bytes_per_connection = 1 << 30;
  fix_range("");
  EXPECT_TRUE(described("owner/tiny:F32").architecture == local.architecture);
  EXPECT_TRUE(fs::is_empty(cache.path()));
}

TEST_F(GgufHub, EveryPartIsDescribedAndThenDownloaded) {
  upload_split(4'000'000);
  const Model model = described("owner/tiny:Q8_0");
  EXPECT_EQ(model.architecture.ropes[0].frequencies[0], 0.5F);
  EXPECT_LT(bytes_served, 70'000);
  EXPECT_TRUE(fs::is_empty(cache.path()));
  open_weights(model);
  setenv("HF_HUB_OFFLINE", "1", 1);
  EXPECT_TRUE(OpenModel("owner/tiny:Q8_0").model.architecture == model.architecture);
}

TEST_F(GgufHub, AServerThatMistakesRangesGivesNoWrongDescription) {
  upload_split(4'000'000);
  const auto error = [] { return error_of<RunError>([] { described("owner/tiny:Q8_0"); }); };
  changes = true;
  EXPECT_THAT(error(), HasSubstr("has just changed"));
  changes = false;
  fix_range("Range: bytes=0-32767\r\n");
  EXPECT_THAT(error(), HasSubstr("other bytes"));
  fix_range("");
  EXPECT_THAT(error(), HasSubstr("ignores range requests"));
  EXPECT_TRUE(fs::is_empty(cache.path()));
}

TEST_F(GgufHub, ABadFileIsNamedAsOnTheHub) {
  upload("page.gguf", "<html>");
  upload("short.gguf", fixture("qwen2").substr(0, 50'000));
  upload("empty.gguf", "");
  EXPECT_THAT(error_opening("owner/tiny:page"),
              ::testing::StartsWith("owner/tiny/page.gguf: this is an HTML"));
  EXPECT_THAT(error_opening("owner/tiny:short"), HasSubstr("cut short"));
  EXPECT_THAT(error_opening("owner/tiny:empty"), HasSubstr("is empty"));
}

TEST(HttpRange, HangsUpOnAServerThatSendsEverything) {
  const LoopbackServer whole(
      [](const std::string&) { return http_reply(200, "", std::string(8'000'000, 'x')); });
  size_t received = 0;
  const HttpResponse response =
      http_request({.url = whole.url(),
                    .first_byte = 10,
                    .end_byte = 20,
                    .receive = [&](long /*status*/, std::string_view piece) { received += piece.size(); }});
  EXPECT_EQ(response.failure, "");
  EXPECT_LT(received, 1'000'000);
  EXPECT_THAT(whole.requests(), ElementsAre(HasSubstr("Range: bytes=10-19\r\n")));
}

TEST(GgufTags, MeanWholeWordsOfModels) {
  const std::vector<std::string> models =
      gguf_models({"m-Q4_K_M.gguf", "m-UD-Q4_K_M.gguf", "m-UD-Q4_K_XL.gguf", "m-BF16.gguf", "m-f16.Q4_0.gguf",
                   "m-Q4_0_4_4.gguf", "m_iq4_xs.GGUF", "m.i1-Q3_K_S.gguf", "Q6_K/m-00002-of-00002.gguf",
                   "Q6_K/m-00001-of-00002.gguf", "m-q5_k_m-00001-of-00002.gguf", "m-q5_k_m.gguf",
                   "mmproj-F16.gguf", "m.mmproj-Q8_0.gguf", "imatrix_unsloth.gguf", "mtp-m-Q8_0.gguf",
                   "MTP/m-Q8_0.gguf", "m-draft-Q8_0.gguf", "m-Q8_0.gguf.md5"},
                  "owner/m-GGUF");
  const std::map<std::string, std::string> meant = {{"q4_k_m", "m-Q4_K_M.gguf"},
                                                    {"latest", "m-Q4_K_M.gguf"},
                                                    {"M-Q4_K_M.gguf", "m-Q4_K_M.gguf"},
                                                    {"UD-Q4_K_M", "m-UD-Q4_K_M.gguf"},
                                                    {"ud-q4_k_xl", "m-UD-Q4_K_XL.gguf"},
                                                    {"Q4_K_XL", "m-UD-Q4_K_XL.gguf"},
                                                    {"BF16", "m-BF16.gguf"},
                                                    {"Q4_0", "m-f16.Q4_0.gguf"},
                                                    {"IQ4_XS", "m_iq4_xs.GGUF"},
                                                    {"i1-Q3_K_S", "m.i1-Q3_K_S.gguf"},
                                                    {"Q6_K", "Q6_K/m-00001-of-00002.gguf"},
                                                    {"Q5_K_M", "m-q5_k_m.gguf"}};
  for (const auto& [tag, file] : meant) EXPECT_THAT(models_with_tag(models, tag), ElementsAre(file)) << tag;
  for (const char* tag : {"Q4_K", "Q4", "K_M", "Q4_XS", "F16", "Q8_0", "unsloth", "00002"})
    EXPECT_THAT(models_with_tag(models, tag), IsEmpty()) << tag;

  EXPECT_THAT(gguf_models({"m-MTP-Q8_0.gguf", "mtp-m-Q8_0.gguf"}, "owner/m-MTP-GGUF"),
              ElementsAre("m-MTP-Q8_0.gguf"));
  EXPECT_THAT(models_with_tag({"m-F16.gguf", "m-Q8_0.gguf"}, "latest"), ElementsAre("m-Q8_0.gguf"));
  EXPECT_THAT(models_with_tag({"model.gguf"}, "latest"), ElementsAre("model.gguf"));
}

TEST(HubSettings, FollowHuggingFaceHubsVariables) {
  const ScratchFolder home;
  home.write("token", "from_file\r\n");
  Environment environment = {{"HF_HOME", home.path().string()}, {"HF_ENDPOINT", "https://mirror.example/"}};
  EXPECT_EQ(hub_settings(environment, "").cache, home.path() / "hub");
  EXPECT_EQ(hub_settings(environment, "").endpoint, "https://mirror.example");
  EXPECT_EQ(hub_settings(environment, "").token, "from_file");
  environment["HF_TOKEN"] = "from_variable";
  EXPECT_EQ(hub_settings(environment, "").token, "from_variable");
  environment["HF_HUB_DISABLE_IMPLICIT_TOKEN"] = "1";
  EXPECT_EQ(hub_settings(environment, "").token, "");
  EXPECT_EQ(hub_settings(environment, "from_key").token, "from_key");
  EXPECT_THAT(error_of([&] { hub_settings(environment, "a\r\nHost: b"); }), HasSubstr("token"));
}

TEST(HubIds, AreToldFromPaths) {
  for (const char* id : {"gpt2", "Qwen/Qwen2.5-0.5B"}) EXPECT_TRUE(is_hub_id(id)) << id;
  for (const char* path : {"./gpt2", "/gpt2", "~/gpt2", "a/b/c", "a/b/", "my model", "a/b?c", ""}) {
    EXPECT_FALSE(is_hub_id(path)) << path;
  }
}

}  // namespace
}  // namespace stridewise::testing
