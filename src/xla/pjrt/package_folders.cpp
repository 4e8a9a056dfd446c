#include "xla/pjrt/package_folders.h"

#include <algorithm>
#include <fstream>
#include <string>

#include "base/files.h"
#include "base/process.h"
#include "base/text.h"

namespace stridewise::xla {
namespace {

namespace fs = std::filesystem;

fs::path variable_or(const char* name, const fs::path& fallback) {
  const std::string value = environment_value(name);
  return value.empty() ? fallback : fs::path(value);
}

// The versions that pyenv has selected: by its variable, the nearest .python-version, or its global file.
std::vector<std::string> pyenv_versions(const fs::path& root) {
  if (const std::string chosen = environment_value("PYENV_VERSION"); !chosen.empty())
    return split(chosen, ':');
  std::error_code error;
  fs::path folder = fs::current_path(error);
  while (folder.has_relative_path() && !is_present(folder / ".python-version")) folder = folder.parent_path();
  std::ifstream file(is_present(folder / ".python-version") ? folder / ".python-version" : root / "version");
  std::vector<std::string> versions;
  for (std::string version; file >> version;) versions.push_back(version);
  return versions;
}

Paths pyenv_prefixes(const fs::path& root) {
  Paths prefixes;
  for (const std::string& version : pyenv_versions(root)) {
    prefixes.push_back(root / "versions" / version);
    // "3.11" stands for any 3.11.x.
    for (const fs::path& release : entries_starting(root / "versions", version + "."))
      prefixes.push_back(release);
  }
  return prefixes;
}

// The installations behind the Python on PATH.
Paths interpreter_prefixes() {
  auto python = find_program("python3");
  if (!python) python = find_program("python");
  if (!python) return {};
  const fs::path prefix = python->parent_path().parent_path();
  if (python->parent_path().filename() == "shims") return pyenv_prefixes(prefix);

  // A virtual environment's program is a link to the one that it was made from.
  std::error_code error;
  const fs::path base = fs::canonical(*python, error).parent_path().parent_path();
  if (error) return {prefix};
  return {prefix, base / "local", base};  // Debian's pip installs under /usr/local
}

void add_site_folders(const fs::path& prefix, Paths& folders) {
  if (prefix.empty()) return;
  for (const char* library : {"lib", "lib64"}) {
    for (const fs::path& python : entries_starting(prefix / library, "python3")) {
      folders.push_back(python / "site-packages");
      folders.push_back(python / "dist-packages");
    }
  }
}

}  // namespace

Paths entries_starting(const fs::path& folder, std::string_view prefix) {
  Paths entries;
  std::error_code error;
  for (fs::directory_iterator entry(folder, error), end; !error && entry != end; entry.increment(error)) {
    if (entry->path().filename().string().starts_with(prefix)) entries.push_back(entry->path());
  }
  std::ranges::sort(entries);
  return entries;
}

Paths package_folders() {
  Paths folders;
  for (const std::string& entry : split(environment_value("PYTHONPATH"), ':')) {
    if (!entry.empty()) folders.emplace_back(entry);
  }
  add_site_folders(environment_value("VIRTUAL_ENV"), folders);
  add_site_folders(environment_value("CONDA_PREFIX"), folders);
  for (const fs::path& prefix : interpreter_prefixes()) add_site_folders(prefix, folders);
  if (environment_value("PYTHONNOUSERSITE").empty()) {
    add_site_folders(variable_or("PYTHONUSERBASE", expand_home("~/.local")), folders);
  }
  const fs::path cache = variable_or("XDG_CACHE_HOME", expand_home("~/.cache"));
  folders.push_back(variable_or("STRIDEWISE_PLUGINS", cache / "stridewise/plugins"));
  std::erase_if(folders, [](const fs::path& folder) { return !is_present(folder); });
  return folders;
}

}  // namespace stridewise::xla
