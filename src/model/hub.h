// Downloads from the Hugging Face hub into the cache that huggingface_hub also uses.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "config/config.h"

namespace stridewise {

struct HubSettings {
  std::string endpoint;
  fs::path cache;
  std::string token;
  std::string ca_bundle;  ///< empty for the system's certificates
  bool offline = false;
  long stall_seconds = 60;         ///< a silent connection is given up after this long
  double first_retry_seconds = 1;  ///< doubled after each failure
};

/// From huggingface_hub's variables and token file. `token`, if not empty, comes before both.
HubSettings hub_settings(const Environment& environment, std::string_view token);

struct HubRepo {
  std::string id;  ///< `owner/name`, or a bare `gpt2`
  HubSettings settings;
};

bool is_hub_id(std::string_view text);

/// Whether `name` is a relative path that cannot leave the folder it is joined to.
bool stays_in_folder(std::string_view name);

/// What to do about a file of which the cache knows nothing.
enum class Lookup {
  cached,       ///< take it as absent
  best_effort,  ///< ask the hub; if that cannot be done and the model is in the cache, take it as absent
  certain,      ///< ask the hub, or fail
};

/// The file's place in the cache; nothing if the repository has no such file. The network is used only where
/// the cache does not know the answer, and all files come from the commit that the first one came from.
std::optional<fs::path> hub_file(const HubRepo& repo, std::string_view name, Lookup lookup);

/// The file in the cache or, without downloading it, on the hub; null if the repository has no such file.
std::shared_ptr<const ByteSource> hub_bytes(const HubRepo& repo, std::string_view name);

/// The repository's folder in the cache.
fs::path repo_folder(const HubRepo& repo);

/// The names of the repository's files that the cache has, from any commit, sorted. None is checked.
std::vector<std::string> cached_files(const HubRepo& repo);

}  // namespace stridewise
