#include "model/hub.h"

#include <sys/syscall.h>
#include <unistd.h>
#include <atomic>
#include <cerrno>
#include <chrono>
#include <cstdlib>

#include "helpers.h"
#include "loopback_server.h"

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
    const size_t range = honours_ranges ? request.find("Range: bytes=") : std::string::npos;
    const size_t first = range == std::string::npos ? 0 : std::stoul(request.substr(range + 13));
    std::string body = read_bytes(served(asked_name(request))).substr(first);
    if (damages) ++body.back();
    const std::string reply = http_reply(first > 0 ? 206 : 200, "", body);
    return reply.substr(0, reply.size() - body.size() + std::min<size_t>(body.size(), bytes_per_connection));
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
