#include "model/hub_gguf.h"

#include <algorithm>
#include <vector>

#include "base/error.h"
#include "base/log.h"
#include "base/text.h"
#include "base/text_table.h"
#include "model/gguf_tags.h"
#include "model/hub_client.h"

namespace stridewise {
namespace {

using FileNames = std::vector<std::string>;

/// Empty unless the file is still in the cache.
std::string remembered_file(const fs::path& record, const FileNames& cached) {
  const std::string file = is_present(record) ? read_bytes(record) : "";
  return std::ranges::count(cached, file) > 0 ? file : "";
}

/// `holder` names what has the `models`: the repository, or the cache.
std::string choose_gguf(const HubRepo& repo, const FileNames& models, std::string_view tag,
                        std::string_view holder) {
  const FileNames found = models_with_tag(models, tag);
  if (found.empty()) {
    throw InputError("{} has no GGUF model with the tag {}; it has {}", holder, tag, tags_text(models));
  }
  if (found.size() > 1) {
    throw InputError(
        "{0} has several GGUF models that {1}:{2} could mean; name one as {1}:TAG or {1}/FILE: {3}", holder,
        repo.id, tag, tags_text(found));
  }
  note("{}:{} is {}", repo.id, tag, printable(found.front()));
  return found.front();
}

/// Among files that were downloaded under their own names, or by another program.
GgufChoice choose_offline(const HubRepo& repo, const FileNames& cached_models, std::string_view tag) {
  if (cached_models.empty()) {
    throw InputError(
        "no GGUF model of {} is in {}, and HF_HUB_OFFLINE forbids downloading one; unset that, or check the "
        "name",
        repo.id, repo.settings.cache.string());
  }
  return {choose_gguf(repo, cached_models, tag,
                      fmt::format("HF_HUB_OFFLINE is set, and the cache of {}", repo.id))};
}

GgufChoice choose_despite(const Error& error, const HubRepo& repo, const FileNames& cached_models,
                          std::string_view tag) {
  warn("choosing among the GGUF files in the cache, since the hub gave no list: {}", error.what());
  return {choose_gguf(repo, cached_models, tag, fmt::format("the cache of {}", repo.id))};
}

/// By asking about single files, which mirrors serve more often than lists, and the hub limits less.
bool has_safetensors_model(const HubRepo& repo, bool insist) {
  const auto has = [&](const char* name) { return ask_hub(repo, "main", name, insist).exists; };
  return has("config.json") && (has("model.safetensors") || has("model.safetensors.index.json"));
}

}  // namespace

GgufChoice tagged_gguf(const HubRepo& repo, std::string_view tag) {
  if (repo.id.find('/') == std::string::npos) {
    throw InputError(
        "{}:{} is no local path, and Ollama's own library cannot be read; name a Hugging Face repository, as "
        "in "
        "owner/name:Q4_K_M",
        repo.id, printable(tag));
  }
  if (!is_plain_name(tag)) {
    throw InputError("{0}: {1:?} is not a tag; give one as in {0}:Q4_K_M, or a file as in {0}/FILE.gguf",
                     repo.id, tag);
  }
  const FileNames cached = cached_files(repo);
  const fs::path record = repo_folder(repo) / ".tags" / to_lower(tag);
  if (const std::string file = remembered_file(record, cached); !file.empty()) return {file};

  const FileNames cached_models = gguf_models(cached, repo.id);
  if (repo.settings.offline) return choose_offline(repo, cached_models, tag);
  const bool can_do_without = !models_with_tag(cached_models, tag).empty();
  FileNames models;
  try {
    models = gguf_models(list_hub_files(repo, !can_do_without), repo.id);
  } catch (const Error& error) {
    if (!can_do_without) throw;
    return choose_despite(error, repo, cached_models, tag);
  }
  if (models.empty()) {
    throw InputError("{} has no GGUF model; leave out :{}, or name a repository of GGUF files", repo.id, tag);
  }
  return {choose_gguf(repo, models, tag, repo.id), record};
}

GgufChoice untagged_gguf(const HubRepo& repo) {
  const FileNames cached = cached_files(repo);
  // Not the record of `latest`, which means a GGUF file even beside safetensors. No tag starts with a dot.
  const fs::path record = repo_folder(repo) / ".tags/.none";
  if (const std::string file = remembered_file(record, cached); !file.empty()) return {file};

  // A model that has been used must go on needing no network, even if only its config.json was fetched.
  const FileNames cached_models = gguf_models(cached, repo.id);
  const bool hints_at_gguf = !cached_models.empty() || to_lower(repo.id).find("gguf") != std::string::npos;
  const bool has_weights =
      std::ranges::any_of(cached, [](const std::string& name) { return name.ends_with(".safetensors"); });
  if (has_weights || (!cached.empty() && !hints_at_gguf)) return {};
  if (repo.settings.offline)
    return cached_models.empty() ? GgufChoice() : choose_offline(repo, cached_models, "latest");

  FileNames models;
  bool hub_answers = false;
  try {
    if (has_safetensors_model(repo, cached.empty())) return {};
    hub_answers = true;
    models = gguf_models(list_hub_files(repo, cached.empty()), repo.id);
  } catch (const Error& error) {
    if (!cached_models.empty()) return choose_despite(error, repo, cached_models, "latest");
    if (cached.empty() && (!hub_answers || hints_at_gguf)) throw;
    // It may be wanted for its config.json or its tokenizer, which need no list.
    warn("the hub did not say whether {} has GGUF files; going on as if it had none", repo.id);
  }
  if (models.empty()) return {};
  return {choose_gguf(repo, models, "latest", repo.id), record};
}

void remember_choice(const GgufChoice& choice) {
  if (choice.record.empty()) return;
  try {
    write_file(choice.record, choice.file);
  } catch (const RunError& error) {
    note("the hub will be asked about this tag again: {}", error.what());
  }
}

}  // namespace stridewise
