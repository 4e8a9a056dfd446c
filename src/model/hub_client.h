// Asking the hub about files, and fetching them whole or in pieces.
#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "base/files.h"
#include "model/hub.h"

namespace stridewise {

struct RemoteFile {
  std::string name;
  std::string url;
  bool exists = false;
  std::string commit;             ///< empty if the server named none
  std::string etag;               ///< safe as a file name; empty likewise
  int64_t size = -1;              ///< -1 likewise
  std::string sha256;             ///< empty likewise
  std::string token;              ///< empty if the hub refused the settings' one, and answered without
  bool is_surely_absent = false;  ///< the hub itself said so, and not a proxy
};

/// InputError if the model is missing or gated; RunError if there is no answer. A busy hub is asked several
/// times; one that cannot be reached once, or twice if `insist` is set.
RemoteFile ask_hub(const HubRepo& repo, std::string_view revision, std::string_view name, bool insist);

/// The files of the newest commit, with their folders. It fails as `ask_hub` does.
std::vector<std::string> list_hub_files(const HubRepo& repo, bool insist);

/// Each read is a range request, and nothing is stored.
std::shared_ptr<const ByteSource> remote_bytes(const HubRepo& repo, const RemoteFile& remote);

bool is_sha256(std::string_view text);

/// Completes `partial`, keeping what an earlier try left in it, and checks its hash.
void download(const HubRepo& repo, const RemoteFile& remote, const fs::path& partial);

/// Whether a commit or etag can be used as a file name.
bool is_plain_name(std::string_view text);

}  // namespace stridewise
