#include "model/gguf_tags.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cctype>
#include <iterator>
#include <set>

#include "base/text.h"
#include "base/text_table.h"

namespace stridewise {
namespace {

/// A file's path in lower case, without `.gguf` and without the ending of a part.
struct GgufName {
  std::string stem;
  int part = -1;  ///< -1 unless the file is split
};

GgufName gguf_name(std::string_view file) {
  constexpr size_t kEnding = std::string_view("-00001-of-00002").size();
  std::string stem = to_lower(file);
  if (stem.ends_with(".gguf")) stem.resize(stem.size() - 5);
  if (stem.size() <= kEnding) return {stem};
  const std::string ending = stem.substr(stem.size() - kEnding);
  const auto part = parse_number<int>(ending.substr(1, 5));
  if (ending[0] != '-' || !part || ending.substr(6, 4) != "-of-" || !parse_number<int>(ending.substr(10)))
    return {stem};
  return {stem.substr(0, stem.size() - kEnding), *part};
}

std::string without_folders(const std::string& path) { return path.substr(path.rfind('/') + 1); }

/// `-word-word-`, so that a search for `-word-` finds whole words. An underscore joins: Q4_K is not in
/// Q4_K_M.
std::string dashed_words(std::string_view text, std::string_view separators = "./ ") {
  std::string words = "-" + to_lower(text) + "-";
  std::ranges::replace_if(
      words, [&](char letter) { return separators.find(letter) != std::string_view::npos; }, '-');
  return words;
}

bool starts_as_weight_type(std::string_view word) {
  const size_t digit = word.find_first_of("0123456789");
  return digit != std::string_view::npos &&
         is_among(word.substr(0, digit), {"q", "iq", "tq", "f", "bf", "fp", "mxfp", "nvfp"});
}

/// The last weight type in the path, since an earlier one is that of a folder or of the file's source.
/// Unsloth's `ud-` belongs to it. Empty if there is none.
std::string weight_tag_of(std::string_view file) {
  std::string tag;
  std::string previous;
  for (const std::string& word : split(dashed_words(gguf_name(file).stem), '-')) {
    std::string_view rest = word;  // `model_q4_k_m` is one word
    while (!starts_as_weight_type(rest) && rest.find('_') != std::string_view::npos)
      rest.remove_prefix(rest.find('_') + 1);
    if (starts_as_weight_type(rest)) tag = (previous == "ud" ? "ud-" : "") + std::string(rest);
    previous = word;
  }
  return tag;
}

bool is_companion_file(const std::string& stem, std::string_view repo_id) {
  const std::string name = without_folders(stem);
  if (name.find("mmproj") != std::string::npos || name.find("imatrix") != std::string::npos) return true;
  const auto has_word = [](std::string_view text, const char* word) {
    return dashed_words(text, "./ _").find(fmt::format("-{}-", word)) != std::string::npos;
  };
  constexpr std::array kDraftKinds = {"draft", "mtp", "eagle3", "dflash", "dspark"};
  return std::ranges::any_of(kDraftKinds, [&](const char* kind) {
    // A whole model may have such a word in its name, and then its repository has too.
    const bool leads =
        name.starts_with(fmt::format("{}-", kind)) || stem.starts_with(fmt::format("{}/", kind));
    return leads || (has_word(stem, kind) && !has_word(repo_id, kind));
  });
}

/// Higher is better, and 0 is no fit. `tag` is in lower case.
int fit_of_tag(const std::string& file, const std::string& tag) {
  const std::string stem = gguf_name(file).stem;
  if (tag.ends_with(".gguf")) return without_folders(stem) == gguf_name(tag).stem ? 1 : 0;
  const std::string own = weight_tag_of(file);
  if (own == tag || without_folders(stem) == tag) return 2;
  // F16 must not find model-f16.Q4_0.gguf.
  if (weight_tag_of(tag) == tag) return own == "ud-" + tag ? 1 : 0;
  return dashed_words(stem).find(dashed_words(tag)) != std::string::npos ? 1 : 0;
}

}  // namespace

std::vector<std::string> gguf_models(const std::vector<std::string>& files, std::string_view repo_id) {
  std::set<std::string> whole;
  for (const std::string& file : files) {
    if (const GgufName name = gguf_name(file); name.part < 0 && to_lower(file).ends_with(".gguf"))
      whole.insert(name.stem);
  }
  std::vector<std::string> models;
  std::ranges::copy_if(files, std::back_inserter(models), [&](const std::string& file) {
    const GgufName name = gguf_name(file);
    return to_lower(file).ends_with(".gguf") && !is_companion_file(name.stem, repo_id) &&
           (name.part < 0 || (name.part == 1 && !whole.contains(name.stem)));
  });
  return models;
}

std::vector<std::string> models_with_tag(const std::vector<std::string>& models, std::string_view tag) {
  const std::string wanted = to_lower(tag);
  if (wanted == "latest") {
    for (const char* usual : {"q4_k_m", "q8_0"}) {
      if (auto found = models_with_tag(models, usual); !found.empty()) return found;
    }
    return models;
  }
  std::vector<std::string> found;
  int best = 1;
  for (const std::string& file : models) {
    const int fit = fit_of_tag(file, wanted);
    if (fit > best) found.clear();
    if (fit >= best) found.push_back(file);
    best = std::max(best, fit);
  }
  return found;
}

std::string tags_text(const std::vector<std::string>& models) {
  constexpr size_t kMostShown = 60;
  std::multiset<std::string> tags;
  for (const std::string& file : models) tags.insert(weight_tag_of(file));
  std::vector<std::string> shown;
  for (size_t i = 0; i < std::min(models.size(), kMostShown); ++i) {
    std::string tag = weight_tag_of(models[i]);
    const bool singles_out = !tag.empty() && tags.count(tag) == 1;
    for (char& letter : tag) letter = static_cast<char>(std::toupper(static_cast<unsigned char>(letter)));
    shown.push_back(singles_out ? tag : models[i]);
  }
  if (models.size() > kMostShown) shown.push_back(fmt::format("and {} more", models.size() - kMostShown));
  return printable(join(shown, ", "));
}

}  // namespace stridewise
