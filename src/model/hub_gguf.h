// Finding the GGUF file that `owner/name:TAG` means, in the cache or on the hub.
#pragma once

#include <string>
#include <string_view>

#include "base/files.h"
#include "model/hub.h"

namespace stridewise {

struct GgufChoice {
  std::string file;  ///< within the repository
  fs::path record;   ///< where to note the choice; empty if it is noted, or was made without the hub's list
};

/// InputError, with what the repository has, unless the tag means exactly one model.
GgufChoice tagged_gguf(const HubRepo& repo, std::string_view tag);

/// As for `latest`, but no file if the repository has a model in safetensors, or none in GGUF.
GgufChoice untagged_gguf(const HubRepo& repo);

/// For when the file is downloaded. From then on its tag means that file, and needs no network.
void remember_choice(const GgufChoice& choice);

}  // namespace stridewise
