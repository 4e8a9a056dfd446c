// Which of a repository's GGUF files a tag such as Q4_K_M means. Only their names are looked at.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace stridewise {

/// One file for each model among `files`. Projectors, importance matrices, draft models and later parts are
/// left out, and so is the split copy of a file that is also there whole.
std::vector<std::string> gguf_models(const std::vector<std::string>& files, std::string_view repo_id);

/// Those of `models` that fit the tag best, in any letter case. Several mean that it is ambiguous.
/// `latest` is Q4_K_M, else Q8_0, else any.
std::vector<std::string> models_with_tag(const std::vector<std::string>& models, std::string_view tag);

/// For a message: each model's tag or, where that does not single it out, its file.
std::string tags_text(const std::vector<std::string>& models);

}  // namespace stridewise
