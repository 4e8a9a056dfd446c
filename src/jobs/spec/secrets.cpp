#include "jobs/spec/secrets.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cctype>

#include "base/files.h"
#include "base/shell.h"
#include "base/text.h"

namespace stridewise::jobs {
namespace {

// Hiding a shorter value would garble ordinary words. The environment has more that only sound secret.
constexpr size_t kShortestOwnSecret = 6;
constexpr size_t kShortestInheritedSecret = 12;

bool has_token_after(std::string_view text, std::string_view prefix) {
  constexpr std::ptrdiff_t kShortestToken = 20;
  for (size_t at = text.find(prefix); at != std::string_view::npos; at = text.find(prefix, at + 1)) {
    const std::string_view rest = text.substr(at + prefix.size());
    const auto* end = std::ranges::find_if(rest, [](unsigned char c) { return std::isalnum(c) == 0; });
    if (end - rest.begin() >= kShortestToken) return true;
  }
  return false;
}

// `scheme://user:password@host`, unless the password is a variable.
bool has_password_in_address(std::string_view text) {
  for (size_t at = text.find("://"); at != std::string_view::npos; at = text.find("://", at + 1)) {
    const std::string_view rest = text.substr(at + 3);
    const std::string_view authority = rest.substr(0, rest.find_first_of("/ \n"));
    const size_t colon = authority.find(':');
    const size_t sign = authority.rfind('@');
    if (sign != std::string_view::npos && colon < sign && authority.find('$', colon) > sign) return true;
  }
  return false;
}

void add_secret_lines(Words& lines, std::string_view value, size_t shortest) {
  for (std::string& line : split(value, '\n')) {
    if (line.size() >= shortest) lines.push_back(std::move(line));
  }
  std::ranges::sort(lines, std::greater{}, &std::string::size);
}

}  // namespace

bool looks_secret(std::string_view text) {
  return has_password_in_address(text) ||
         std::ranges::any_of(std::array{"hf_", "ghp_", "github_pat_"},
                             [&](const char* prefix) { return has_token_after(text, prefix); });
}

bool is_secret_variable(std::string_view name, std::string_view value) {
  constexpr std::array<std::string_view, 10> kWords = {
      "token", "secret", "password", "passwd", "pass", "credential", "credentials", "key", "apikey", "pat"};
  const auto is_telling = [&](const std::string& word) { return std::ranges::count(kWords, word) > 0; };
  const Words words = split(to_lower(name), '_');
  const bool names_a_file = words.back() == "path" || words.back() == "file";
  return looks_secret(value) || (!names_a_file && std::ranges::any_of(words, is_telling));
}

Secrets::Secrets(Environment variables) : variables_(std::move(variables)) {
  for (const auto& [name, value] : variables_) add_secret_lines(own_, value, kShortestOwnSecret);
  all_ = own_;
  for (const auto& [name, value] : process_environment()) {
    if (name.empty() || value.starts_with('/') || !is_secret_variable(name, value)) continue;
    add_secret_lines(all_, value, name == "HF_TOKEN" ? kShortestOwnSecret : kShortestInheritedSecret);
  }
}

std::string Secrets::hide(std::string text) const {
  for (const std::string& secret : all_) {
    for (size_t at = text.find(secret); at != std::string::npos; at = text.find(secret, at + 3))
      text.replace(at, secret.size(), "***");
  }
  return text;
}

void Secrets::hide_in_files(const fs::path& folder) const {
  if (all_.empty()) return;
  std::vector<fs::path> files;
  for (const auto& entry : fs::recursive_directory_iterator(folder)) {
    if (entry.is_regular_file() && !entry.is_symlink()) files.push_back(entry.path());
  }
  for (const fs::path& file : files) {
    const std::string text = read_bytes(file, SIZE_MAX);
    if (text.find('\0') != std::string::npos) continue;
    if (const std::string hidden = hide(text); hidden != text) write_file(file, hidden);
  }
}

Environment Secrets::for_worker(bool inherits_environment) const {
  Environment variables = variables_;
  variables["STRIDEWISE_HIDDEN"] = join(inherits_environment ? all_ : own_, "\n");
  return variables;
}

std::string Secrets::exports() const {
  std::string text;
  for (const auto& [name, value] : for_worker(false))
    text += fmt::format("export {}={}\n", name, quote_for_shell(value));
  return text;
}

}  // namespace stridewise::jobs
